"""Share arrays between analyses of one design, such as groups that have the same x."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

Arrays = TypeVar("Arrays", bound=np.ndarray | tuple[np.ndarray, ...])

_ENTRY_OVERHEAD_BYTES = 1_000


class ArrayCache:
    """The most recently used arrays, up to ``max_bytes``. They are read-only.

    >>> cache = ArrayCache(10_000)
    >>> ones = cache.get_or_compute("key", lambda: np.ones(2))
    >>> cache.get_or_compute("key", lambda: np.zeros(2)) is ones
    True
    """

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[Hashable, Any] = LRUCache(max_bytes, _count_bytes)
        self._lock = threading.Lock()

    def get_or_compute(self, key: Hashable, compute: Callable[[], Arrays]) -> Arrays:
        with self._lock:
            value = self._entries.get(key)
        if value is None:
            value = compute()
            for array in _get_arrays(value):
                array.flags.writeable = False
            with self._lock, suppress(ValueError):  # larger than max_bytes
                self._entries[key] = value
        return value


def hash_arrays(*arrays: np.ndarray) -> Hashable:
    """A key that is equal only for arrays with the same shapes, types and values."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest(), *((array.shape, array.dtype.char) for array in arrays)


def _get_arrays(value: np.ndarray | tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    return value if isinstance(value, tuple) else (value,)


def _count_bytes(value: np.ndarray | tuple[np.ndarray, ...]) -> int:
    return _ENTRY_OVERHEAD_BYTES + sum(array.nbytes for array in _get_arrays(value))


FACTORIZATIONS = ArrayCache(64_000_000)
NULL_STATISTICS = ArrayCache(32_000_000)
"""Kept apart, since they are small and costly, and the factorisations would evict them."""
