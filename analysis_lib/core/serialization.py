"""Convert results to values that strict JSON can hold."""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd


def to_json(value: Any) -> Any:
    """Dates become ISO text, and NaN and infinities become null.

    A Series becomes an object, and a DataFrame a list of records, which include a named index.
    """
    if value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, pd.DataFrame):
        value = value.reset_index(drop=value.index.names == [None]).to_dict("records")
    elif hasattr(value, "to_dict"):
        value = value.to_dict()
    elif isinstance(value, np.generic | np.ndarray | pd.Index):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    return None if isinstance(value, float) and not math.isfinite(value) else value
