"""Designs and errors of the kinds that real data have."""

from functools import cache

import numpy as np

from analysis_lib.core.arrays import Floats

NOISES = ("normal", "skewed", "heavy-tailed", "fanning", "AR(1) 0.4", "AR(1) 0.7")
DRIFTS = ("AR(1) 0.9", "AR(1) 0.9 plus noise", "random walk", "random walk plus noise")
SIZES = (20, 60, 200)
SPACINGS = ("even", "uneven")


def draw_x(rng: np.random.Generator, n: int, spacing: str) -> Floats:
    """Sorted x from 0 to 1: even; at random and thinning out; tied, four rows to a value; or
    logarithmic, over two decades."""
    x = np.arange(n) // 4 ** (spacing == "tied")
    if spacing == "uneven":
        x = np.sort(rng.beta(1, 2, n))
    elif spacing == "logarithmic":
        x = np.logspace(0, 2, n)
    return (x - x[0]) / (x[-1] - x[0])


@cache
def get_design(n: int, spacing: str) -> Floats:
    """One fixed x for each size and spacing, so that its runs can share null distributions."""
    return draw_x(np.random.default_rng([2027, n]), n, spacing)


def draw_errors(rng: np.random.Generator, x: Floats, noise: str) -> Floats:
    """Errors of mean 0. Their variance is 1 on average, or for a random walk, that of each step."""
    if noise == "skewed":
        return rng.exponential(size=len(x)) - 1
    if noise == "heavy-tailed":
        return rng.standard_t(3, len(x)) / np.sqrt(3)
    errors = rng.standard_normal(len(x))
    if noise in ("fanning", "proportional"):
        spread = 1 + (7 if noise == "fanning" else 99) * x
        return errors * spread / np.sqrt(np.mean(spread**2))
    if noise == "shared at each x":
        value = np.unique(x, return_inverse=True)[1]
        return (errors + rng.standard_normal(len(x))[value]) / np.sqrt(2)
    if noise.endswith(" plus noise"):
        return draw_errors(rng, x, noise.removesuffix(" plus noise")) + errors
    if noise == "random walk":
        return errors.cumsum()
    if noise.startswith("AR(1)"):
        rho = float(noise.split()[1])
        for i in range(1, len(x)):
            errors[i] = rho * errors[i - 1] + np.sqrt(1 - rho**2) * errors[i]
    return errors


def build_bend(x: Floats, knot: float, strength: float) -> tuple[Floats, float]:
    """A hinge that lies ``strength`` standard errors from any straight line, and its slope."""
    hinge = np.maximum(x - knot, 0)
    slope = strength / np.linalg.norm(hinge - np.polyval(np.polyfit(x, hinge, 1), x))
    return slope * hinge, float(slope)
