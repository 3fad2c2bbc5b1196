"""The registry of families. To add one, subclass ``Family`` in a new module and list it here."""

from dataclasses import replace
from typing import Any

from ...core.errors import InputError, check_choice
from ...data.design import Design, build_design
from .base import Family as Family
from .binomial import Binomial
from .gaussian import Gaussian
from .poisson import Poisson
from .proportion import Proportion

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Gaussian(), Poisson(), Binomial(), Proportion())
}


def get_family(name: str) -> Family:
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]


def select_denominator(
    family: str, exposure: Any, trials: Any, weights: Any
) -> tuple[str, Any] | None:
    """The name and value of the denominator argument, after checking that it suits ``family``."""
    expected, arguments = get_family(family).denominator_argument, {}
    for argument, value in (("exposure", exposure), ("trials", trials)):
        if value is not None and argument != expected:
            owner = next(f.name for f in FAMILIES.values() if f.denominator_argument == argument)
            raise InputError(f"{argument}= needs family={owner!r}, not {family!r}.")
        if value is not None:
            arguments[argument] = value
    if weights is not None and family != "gaussian":
        remedy = f"Give each row's size as {expected}=." if expected else "Leave out weights=."
        raise InputError(f"family={family!r} cannot take weights. {remedy}")
    return next(iter(arguments.items()), None)


def build_family_design(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    exposure: Any = None,
    trials: Any = None,
    weights: Any = None,
    time: str | None = None,
    groups: str | None = None,
) -> Design:
    """``build_design`` for any family, with the response checked against the family's support."""
    denominator = select_denominator(family, exposure, trials, weights)
    design = build_design(
        formula, data, weights=weights, denominator=denominator, time=time, groups=groups
    )
    design = replace(design, family=family)
    get_family(family).check_response(design)
    return design
