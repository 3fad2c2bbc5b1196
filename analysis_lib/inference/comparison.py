"""Put fitted models side by side, with a test only where one is valid."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from ..core.arrays import Floats, sum_squares
from ..core.errors import InputError
from ..models.families import get_family
from ..models.least_squares import factorise_matrix
from ..models.linear import PiecewiseFit
from ..models.mixed.fit import MixedFit
from ..models.mixed.nesting import contains_span, is_random_part_nested
from ..models.results import FitResult

BaseFit = PiecewiseFit | MixedFit
TestRow = dict[str, float | str]


def compare(*fits: FitResult) -> pd.DataFrame:
    """Tabulate fits of the same rows, and test each against the one before it.

    Each F test uses the dispersion of the larger model of its own pair, and assumes independent
    errors. For counts and proportions it tests the drop in deviance, and allows for overdispersion;
    AIC and BIC do not, so ``qaic`` and ``qbic`` are added, which divide the log-likelihood by the
    dispersion of the largest model. Mixed fits get the likelihood-ratio statistic, ``chi2``, with a
    p-value that needs many groups. A pair that is not nested, has a searched knot, or differs in a
    variance or in its loss gets no p-value, and ``note`` says why. REML fits must share their fixed
    effects. AIC and BIC count any error variance and each searched knot, as R does.

    >>> import analysis_lib as al
    >>> races = al.load_dataset("indy500").query("year <= 1971")
    >>> line = al.fit_piecewise("speed ~ year", races, knots=[])
    >>> bent = al.fit_piecewise("speed ~ year", races, knots=[1917.5, 1943.5])
    >>> round(float(al.compare(line, bent)["F"].iloc[1]), 4)
    8.0668
    """
    bases = [get_base_fit(fit, "compare") for fit in fits or [None]]
    for base in bases[1:]:
        _require_same_rows(bases[0], base)
        _require_same_criterion(bases[0], base)
    measures, results = ["nobs", "n_params", "df_resid", "rss", "sigma"], ["df", "F", "pvalue"]
    if any(isinstance(base, MixedFit) for base in bases):
        measures, results = ["nobs", "n_params", "sigma"], ["df", "F", "chi2", "pvalue"]
    elif _get_family(bases[0]) != "gaussian":
        measures[3:] = ["deviance", "dispersion"]
    table = {
        name: [getattr(fit, name) for fit in fits] for name in [*measures, "loglik", "aic", "bic"]
    }
    if "dispersion" in measures:
        largest = max(bases, key=lambda base: base.n_params)
        # A likelihood with a free dispersion has allowed for it already.
        is_free = get_family(_get_family(largest)).min_dispersion == 0
        dispersion = 1.0 if is_free else largest.sigma**2
        correction = 2 * np.array(table["loglik"]) * (1 - 1 / dispersion)
        table |= {f"q{name}": list(table[name] + correction) for name in ("aic", "bic")}
    tests: list[TestRow] = [{"note": ""}, *map(_test_pair, fits, fits[1:])]
    table |= {name: [test.get(name, math.nan) for test in tests] for name in [*results, "note"]}
    return pd.DataFrame(table, pd.Index([describe_model(fit) for fit in fits], name="model"))


def get_base_fit(fit: object, caller: str) -> BaseFit:
    """The fit itself, or the one that it wraps and exposes as ``base_fit``."""
    base = getattr(fit, "base_fit", fit)
    if not isinstance(base, BaseFit):
        hint = " Pass its .fit." if isinstance(getattr(fit, "fit", None), FitResult) else ""
        raise InputError(
            f"{caller} takes fitted models from fit_piecewise, find_knots, fit_broken_line or "
            f"fit_mixed, not {type(fit).__name__}.{hint}"
        )
    return base


def describe_model(fit: FitResult) -> str:
    """A few words for a fit's shape and formula."""
    base = get_base_fit(fit, "describe_model")
    if isinstance(base, MixedFit):
        criterion = "REML" if base.reml else "ML"
        return f"{getattr(fit, 'formula', '')}: {criterion}" + ("" if fit is base else ", searched")
    suffix = ", searched" if base.searched and len(base.knots) else ""
    if base.family != "gaussian":
        suffix += f", {base.family}"
    if base.loss == "huber":
        suffix += ", Huber loss"
    return f"{base.design.formula}: {base.basis.describe_shape()}{suffix}"


def is_nested(smaller: BaseFit, larger: BaseFit) -> bool:
    """Whether the larger model can reproduce every mean that the smaller can."""
    return contains_span(*_align_rows(larger, smaller, _get_column_space))


def _get_column_space(fit: BaseFit) -> Floats:
    """An orthonormal basis of the columns, whitened by the given weights only."""
    if isinstance(fit, MixedFit) or fit.family == "gaussian":
        return fit.projection.basis
    matrix = fit.basis.build_model_matrix(fit.design.x, fit.design.covariates)
    return factorise_matrix(matrix, fit.params.index.tolist()).basis


def _align_rows(
    first: BaseFit, second: BaseFit, get_values: Callable[[BaseFit], Floats]
) -> tuple[Floats, Floats]:
    """Each fit's (n, ...) values, with their rows in the same order."""
    a, b = first.design, second.design
    if np.array_equal(a.rows, b.rows):
        return get_values(first), get_values(second)
    return a.restore_row_order(get_values(first)), b.restore_row_order(get_values(second))


def _get_family(fit: BaseFit) -> str:
    return "gaussian" if isinstance(fit, MixedFit) else fit.family


def _get_loss(fit: BaseFit) -> str:
    return "squared" if isinstance(fit, MixedFit) else fit.loss


def _get_row_scales(fit: BaseFit) -> Floats:
    """The roots of the weights; or the exposures or trials."""
    if isinstance(fit, MixedFit):
        return np.ones(fit.nobs)
    return fit.design.weighting.whiten(fit.design.denominators)


def _require_same_rows(first: BaseFit, second: BaseFit) -> None:
    """Refuse fits whose likelihoods are not of the same observations."""
    a, b = first.design, second.design
    if not np.array_equal(*_align_rows(first, second, lambda fit: fit.design.y)):
        raise InputError(
            f"These fits are of different rows or responses ({a.response!r} with {a.n} rows, and "
            f"{b.response!r} with {b.n}), so they cannot be compared. Drop incomplete rows first, "
            "and fit each model to that one table."
        )
    if (family := _get_family(first)) != _get_family(second):
        raise InputError(
            f"These fits have different families ({family!r} and {_get_family(second)!r}), so "
            "their deviances cannot be compared. Use one family for both."
        )
    if not np.allclose(*_align_rows(first, second, _get_row_scales), rtol=1e-12, atol=0):
        argument = "weights" if family == "gaussian" else "exposures or trials"
        raise InputError(f"These fits have different {argument}, so they cannot be compared.")


def _require_same_criterion(first: BaseFit, second: BaseFit) -> None:
    """A restricted likelihood is that of the residuals from one set of fixed effects."""
    restricted = [fit for fit in (first, second) if isinstance(fit, MixedFit) and fit.reml]
    if len(restricted) == 1:
        raise InputError(
            f"{restricted[0].formula!r} was fitted by REML and another model by maximum "
            "likelihood, so they cannot be compared. Refit it with reml=False."
        )
    if restricted:
        a, b = restricted
        same_scale = math.isclose(
            a.design.log_gram_determinant, b.design.log_gram_determinant, abs_tol=1e-7
        )
        if not (same_scale and is_nested(a, b) and is_nested(b, a)):
            raise InputError(
                f"{a.formula!r} and {b.formula!r} have different fixed effects, so their REML "
                "likelihoods cannot be compared. Refit both with reml=False."
            )


def _test_pair(first: FitResult, second: FitResult) -> TestRow:
    # A fit that wraps another has searched for that one's knots.
    if not (isinstance(first, BaseFit) and isinstance(second, BaseFit)) or any(
        isinstance(fit, PiecewiseFit) and fit.searched for fit in (first, second)
    ):
        return {"note": "searched knot: use calibrate_breakpoint"}
    smaller, larger = sorted((first, second), key=lambda fit: fit.n_params)
    df = larger.n_params - smaller.n_params
    if _get_loss(smaller) != _get_loss(larger):
        return {"note": "different losses"}
    if not (is_nested(smaller, larger) and _has_nested_variances(smaller, larger)):
        return {"note": "not nested"}
    if df == 0:
        return {"note": "same model"}
    if larger.loglik == math.inf:
        return {"note": "perfect fit"}
    ratio = max(2 * (larger.loglik - smaller.loglik), 0)
    if not _has_groups(larger):
        f, df_resid = _compute_f(smaller, larger, ratio)
        f /= df
        pvalue = special.fdtrc(df, df_resid, f) if df_resid else special.chdtrc(df, ratio)
        return {"df": df, "F": f, "pvalue": pvalue, "note": ""}
    if not _has_nested_variances(larger, smaller):
        return {"df": df, "chi2": ratio, "note": "variances differ: use bootstrap_test"}
    note = "needs many groups: else use bootstrap_test"
    return {"df": df, "chi2": ratio, "pvalue": special.chdtrc(df, ratio), "note": note}


def _compute_f(smaller: BaseFit, larger: BaseFit, ratio: float) -> tuple[float, int | None]:
    """The drop in deviance over the dispersion, and the degrees of freedom of the dispersion,
    which are None if it is known."""
    if isinstance(larger, PiecewiseFit) and larger.family != "gaussian":
        is_estimated = larger.distribution.has_dispersion(larger.design)
        drop = max(getattr(smaller, "deviance", math.nan) - larger.deviance, 0)
        return drop / larger.sigma**2, larger.df_resid if is_estimated else None
    if isinstance(larger, PiecewiseFit) and larger.loss == "huber":
        # The F test on the larger fit's pseudo-observations is the M-estimator's Wald test.
        space, y = _align_rows(
            smaller,
            larger,
            lambda fit: larger.linearize().whitened_y if fit is larger else fit.projection.basis,
        )
        rss = float(sum_squares(y - space @ (y @ space)))
        return max(rss / larger.dispersion - larger.df_resid, 0), larger.df_resid
    df_resid = larger.nobs - larger.n_params + 1
    return math.expm1(ratio / larger.nobs) * df_resid, df_resid


def _has_groups(fit: BaseFit) -> bool:
    return isinstance(fit, MixedFit) and bool(fit.design.terms)


def _has_nested_variances(smaller: BaseFit, larger: BaseFit) -> bool:
    if isinstance(smaller, MixedFit) and isinstance(larger, MixedFit):
        return is_random_part_nested(smaller.design, larger.design)
    return not _has_groups(smaller)
