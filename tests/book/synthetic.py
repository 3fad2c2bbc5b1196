"""Synthetic data for the first three chapters, and a search for terms of their case studies."""

import re

import numpy as np
import pandas as pd

COLUMNS = {"x": "depth (m)", "y": "flow $*"}
_CASE_STUDY_TERMS = re.compile(
    r"\b(indianapolis|wars?|rac(e|es|ing)|speeds?|mph|years?|1917\.5|1943\.5|1971|massey|lecture"
    r"|lungs?|girls?|boys?|litres?|ages?|sex|israel|america|grammar|onset|language|gjt|aoa)\b",
    re.IGNORECASE,
)


def simulate_series(*, bend=0.0, step=0.0, square=0.0, n=80):
    """A line of slope 2 and noise of sd 1, with the given changes at a depth of 30."""
    depth = np.linspace(0, 50, n)
    mean = 2 * depth + bend * np.maximum(depth - 30, 0) + step * (depth > 30) + square * depth**2
    flow = mean + np.random.default_rng(0).standard_normal(n)
    return pd.DataFrame({COLUMNS["x"]: depth, COLUMNS["y"]: flow})


def find_case_study_terms(report):
    return set(_CASE_STUDY_TERMS.findall(report.text))


def simulate_counts(*, bend=0.0):
    """Poisson counts whose log rate rises by 0.06 a unit, and by ``bend`` more beyond 30."""
    depth, volume = np.linspace(0, 50, 40), np.resize([1.0, 2.0, 3.0], 40)
    rate = np.exp(2 + 0.06 * depth + bend * np.maximum(depth - 30, 0))
    counts = np.random.default_rng(0).poisson(volume * rate)
    return pd.DataFrame({COLUMNS["x"]: depth, COLUMNS["y"]: counts, "volume": volume})
