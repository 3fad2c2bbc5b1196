import os
import shutil
import subprocess
import sys

import pandas as pd

from analysis_lib.core.paths import BOOK, DATA, PACKAGE


def test_nbval_detects_changed_data_value(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "analysis_lib")
    shutil.copytree(DATA, tmp_path / "data")
    shutil.copy(BOOK / "indy500.ipynb", tmp_path)
    races = pd.read_csv(DATA / "indy500.csv")
    races.loc[races.year == 1930, "speed"] += 1
    races.to_csv(tmp_path / "data/indy500.csv", index=False)

    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "--exitfirst"]
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [*nbval, "indy500.ipynb"], cwd=tmp_path, env=env, capture_output=True, text=True
    )

    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout
