"""The coverage of the 95% sets in 300 random models, as in Adams's vignette for lm.br."""

import numpy as np
import pandas as pd

import analysis_lib as al
from analysis_lib.core.parallel import show_progress
from analysis_lib.reproduction.coverage import MODELS, SIZES, generate_random_model

DATA_SETS = 1_000_000


def study(workers: int) -> pd.DataFrame:
    rows = []
    with show_progress(len(SIZES) * MODELS, "Models") as bar:
        for n in SIZES:
            for number in range(MODELS):
                rng = np.random.default_rng([n, number, DATA_SETS])
                model = generate_random_model(n, number)
                found = al.simulate_coverage(
                    **model, n_resamples=DATA_SETS, rng=rng, workers=workers
                )
                rows.append((n, number, DATA_SETS, found.clr, found.af))
                bar.update()
    return pd.DataFrame(rows, columns=["n", "model", "data_sets", "clr", "af"])
