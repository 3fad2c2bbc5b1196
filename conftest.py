"""The environment of every test, and of the kernels that nbval starts for the chapters."""

import os
from pathlib import Path

import pytest

os.environ["TQDM_DISABLE"] = "1"  # a progress bar would be an output that the chapter lacks
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the cores go to pytest's workers

SLOW_PATHS = (
    "book",
    "tests/book",
    "tests/inference",
    "tests/models/mixed",
    "tests/reproduction",
    "tests/search",
    "tests/workflows",
)
"""Notebooks, browsers, simulations and brute-force searches: their tests are marked ``slow``.

Elsewhere, mark each test that takes over a second.
"""
FAST_PATHS = (
    "tests/inference/conditional_lr/test_reference.py",
    "tests/inference/test_comparison.py",
    "tests/inference/test_monte_carlo.py",
    "tests/search/test_hinge_scan.py",
    "tests/search/test_stepwise.py",
)
"""The exceptions within ``SLOW_PATHS``."""


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Do not import the files whose tests would all be deselected."""
    is_deselected = config.option.markexpr == "not slow" and is_slow(collection_path)
    return True if is_deselected and collection_path.is_file() else None


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if is_slow(item.path):
            item.add_marker(pytest.mark.slow)


def is_slow(path: Path) -> bool:
    root = Path(__file__).parent
    is_in_slow_path = any(path.is_relative_to(root / name) for name in SLOW_PATHS)
    return is_in_slow_path and path not in [root / name for name in FAST_PATHS]
