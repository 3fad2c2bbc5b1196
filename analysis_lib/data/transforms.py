"""The functions that a formula may call, and the rules for the expressions that call them.

An expression must compute each row from that row and from state stored at the fit, such as a
spline's knots. Otherwise a prediction would depend on the other rows that are passed with it.
"""

import ast
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, basis_spline, poly, stateful_transform

from ..core.errors import InputError
from ..core.limits import MAX_MODEL_MATRIX_ELEMENTS

_UNARY_FUNCTIONS = ("abs", "cos", "exp", "log10", "log1p", "log2", "sin", "sqrt", "tanh")
_FUNCTIONS_WITH_OPTIONS = ("C", "bs", "center", "poly", "scale")
_ROW_WISE_NODES = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.Name, ast.Constant)


def check_matrix_size(row_count: int, column_count: int) -> None:
    """Refuse a model matrix that exceeds the limit, before it is allocated."""
    if row_count * column_count > MAX_MODEL_MATRIX_ELEMENTS:
        raise InputError(
            f"The formula needs a matrix of {row_count:,} rows by about {column_count:,} columns, "
            f"and the limit is {MAX_MODEL_MATRIX_ELEMENTS:,} elements. Each category takes a "
            "column: merge categories, use fewer rows, or fit a factor with many levels as a "
            "random term, (1 | group)."
        )


def _restrict_to_one_argument(ufunc: np.ufunc) -> Callable[[Any], Any]:
    """A ufunc would take a second argument as ``out``, and overwrite that column."""
    return lambda x: ufunc(x)


def _evaluate_spline_basis(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    *,
    _state: Any,
    **options: Any,
) -> Any:
    """As R's ``bs``: ``knots`` may be in any order, and the basis extrapolates."""
    knots = None if knots is None else np.sort(np.ravel(knots))
    check_matrix_size(len(x), df or degree + np.size(knots))
    options = {"extrapolation": "extend"} | options
    basis = basis_spline(x, df, knots, degree, _state=_state, **options)
    low, high = _state["lower_bound"], _state["upper_bound"]
    if knots is not None and not ((low < knots) & (knots < high)).all():
        raise InputError(f"The knots of bs() must lie strictly between {low:g} and {high:g}.")
    return basis


def _evaluate_polynomial_basis(x: Any, degree: int = 1, raw: bool = False, *, _state: Any) -> Any:
    check_matrix_size(len(x), degree)
    return poly(x, degree, raw, _state=_state)


def _convert_to_factor(values: Any) -> pd.Series:
    """A logical vector as a factor that has both levels, whichever of them occur."""
    if not np.isin(values, (0, 1)).all():
        raise InputError("It must hold True or False, as it did in the fit.")
    return pd.Series(pd.Categorical(np.asarray(values, dtype=bool), [False, True]))


FUNCTIONS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in ("C", "I", "Treatment", "center", "scale")},
    **{name: _restrict_to_one_argument(getattr(np, name)) for name in _UNARY_FUNCTIONS},
    "bs": stateful_transform(_evaluate_spline_basis),
    "hinge": lambda x, knot: np.maximum(x - knot, 0.0),
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
    "maximum": lambda a, b: np.maximum(a, b),
    "minimum": lambda a, b: np.minimum(a, b),
    "poly": stateful_transform(_evaluate_polynomial_basis),
}
"""The functions that a user may write."""
EVALUATION_CONTEXT = FUNCTIONS | {"_factor": _convert_to_factor}
"""Those, and the one that :func:`rewrite_logicals` inserts."""


@lru_cache(maxsize=256)
def is_row_wise(expression: str) -> bool:
    """Whether ``expression`` has no subscript, and passes no column as a function's option."""
    return _is_row_wise_node(ast.parse(expression, mode="eval").body)


def _is_row_wise_node(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call):
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        return isinstance(node, _ROW_WISE_NODES) and all(map(_is_row_wise_node, children))
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    operand_count = 1 if _get_function_name(node) in _FUNCTIONS_WITH_OPTIONS else len(arguments)
    option_names = {
        name.id
        for option in arguments[operand_count:]
        for name in ast.walk(option)
        if isinstance(name, ast.Name)
    }
    return (
        _get_function_name(node) in FUNCTIONS
        and option_names <= FUNCTIONS.keys()
        and all(map(_is_row_wise_node, arguments[:operand_count]))
    )


@lru_cache(maxsize=256)
def rewrite_logicals(expression: str, boolean_names: Collection[str], as_factor: bool) -> str:
    """Give logical values R's meaning: 0 and 1 in arithmetic, and otherwise a two-level factor.

    NumPy would add two comparisons as a logical OR. With ``as_factor=False``, a logical
    ``expression`` stays one numeric column, as a response must.

    >>> rewrite_logicals("I((z > 2) + (z > 3))", (), True)
    'I(1.0 * (z > 2) + 1.0 * (z > 3))'
    >>> rewrite_logicals("wet", ("wet",), True)
    '_factor(wet)'
    """
    root = ast.parse(expression, mode="eval").body
    is_factor = as_factor and _is_logical(root, boolean_names)
    for node in list(ast.walk(root)):
        if isinstance(node, ast.BinOp) and not _is_logical(node, ()):
            node.left, node.right = _cast_to_float(node.left), _cast_to_float(node.right)
        elif isinstance(node, ast.UnaryOp):
            node.operand = _cast_to_float(node.operand)
        elif isinstance(node, ast.Call) and _get_function_name(node) not in ("C", "I"):
            node.args = [_cast_to_float(argument) for argument in node.args]
    return f"_factor({ast.unparse(root)})" if is_factor else ast.unparse(root)


def _is_logical(node: ast.expr, boolean_names: Collection[str]) -> bool:
    match node:
        case ast.Compare() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return True
        case ast.Call(func=ast.Name(id="I"), args=[argument]):
            return _is_logical(argument, boolean_names)
    return isinstance(node, ast.Name) and node.id in boolean_names


def _cast_to_float(node: ast.expr) -> ast.expr:
    return ast.BinOp(ast.Constant(1.0), ast.Mult(), node) if _is_logical(node, ()) else node


def _get_function_name(call: ast.Call) -> str | None:
    return call.func.id if isinstance(call.func, ast.Name) else None
