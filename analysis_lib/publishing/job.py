"""Resolve every parameter of a run, and record the provenance of its results."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import analysis_lib as al

from ..core.errors import InputError, format_values
from ..core.paths import DATA, list_dataset_names
from ..core.version import __version__
from ..data.columns import find_column
from ..data.reading.source import open_file
from .chapters import Chapter

Sources = Mapping[str, Mapping[str, Any]]
"""The record (``table.attrs["source"]``) of each file that was read, by resolved path."""

_CASE_STUDY_NEUTRAL_PARAMETERS = {"seed", "n_resamples"}
_PACKAGES = ("numpy", "scipy", "pandas", "formulaic", "statsmodels", "matplotlib")


@dataclass(frozen=True)
class Job:
    """A chapter, with a value for each of its parameters."""

    chapter: Chapter
    values: dict[str, Any]

    @property
    def is_case_study(self) -> bool:
        """Whether the cells tagged ``case-study`` hold for these values."""
        return _find_changed_parameters(self.chapter, self.values) <= _CASE_STUDY_NEUTRAL_PARAMETERS

    @property
    def files(self) -> dict[str, Path]:
        """The user's own files, by the parameter that names each."""
        named = {name: self.values[name] for name in self.chapter.files}
        return {name: Path(value) for name, value in named.items() if _is_user_file(value)}

    @property
    def inputs(self) -> dict[str, Path]:
        """The user's files and the bundled data sets, by the parameter that names each."""
        bundled = {n: DATA / f"{self.values[n]}.csv" for n in self.chapter.files if self.values[n]}
        return bundled | self.files

    def get_provenance(self, sources: Sources) -> dict[str, Any]:
        """The reader's record of each input, the parameters, the seed and the versions."""
        return {
            # An input that the chapter did not read has no record yet.
            "inputs": [
                dict(sources.get(str(path.resolve())) or _read_record(path))
                for path in self.inputs.values()
            ],
            "parameters": self.values | {name: path.name for name, path in self.files.items()},
            "seed": self.values["seed"],
            "versions": get_versions(),
        }


def plan_job(chapter: Chapter, given: Mapping[str, Any]) -> Job:
    """Complete ``given`` with defaults, using ``chapter.other_data`` if the data differ."""
    changed = _find_changed_parameters(chapter, given)
    is_other_data = changed & {"data", *(set(chapter.columns) - set(chapter.other_data))}
    values = chapter.defaults | (chapter.other_data if is_other_data else {}) | dict(given)
    for name in changed.intersection(chapter.files):
        if values[name] is not None:
            values[name] = _resolve_input(values[name])
    unspecified = [name for name in chapter.columns if values[name] and name not in given]
    if "data" in changed and unspecified:
        columns = list(al.load_data(values["data"], **values["reading"]).columns)
        values |= _choose_columns({name: values[name] for name in unspecified}, columns)
    return Job(chapter, values)


def get_versions() -> dict[str, str]:
    """Of Python, and of each package that can change a result."""
    own = {"python": platform.python_version(), "analysis-book": __version__}
    return own | {name: version(name) for name in _PACKAGES}


def _find_changed_parameters(chapter: Chapter, values: Mapping[str, Any]) -> set[str]:
    return {name for name, value in values.items() if value != chapter.parameters[name].default}


def _read_record(path: Path) -> Mapping[str, Any]:
    with open_file(path) as (_, record):
        return record


def _is_user_file(value: str | None) -> bool:
    return value is not None and Path(value).is_absolute()


def _resolve_input(data: str) -> str:
    """The name of a bundled data set as it is, and the path of a file in full."""
    bundled = list_dataset_names()
    path = Path(data).expanduser()
    if data in bundled:
        return data
    if path.is_file():
        return str(path.parent.resolve() / path.name)
    raise InputError(
        f"There is no file {data!r}. The bundled data sets are {format_values(bundled)}."
    )


def _choose_columns(defaults: Mapping[str, Any], columns: list[Any]) -> dict[str, Any]:
    """Keep a default that the file has; failing that, take the column named like the parameter."""

    def has_column(name: str) -> bool:
        try:
            find_column(name, columns)
        except InputError:
            return False
        return True

    chosen = {}
    for name, default in defaults.items():
        is_list = isinstance(default, list)
        if all(map(has_column, default if is_list else [default])):
            chosen[name] = default
        elif has_column(name):
            chosen[name] = [name] if is_list else name
    if missing := [f"-p {name} COLUMN" for name in defaults if name not in chosen]:
        raise InputError(
            f"Say which columns to use, with {' '.join(missing)}. "
            f"The columns are {format_values(columns)}."
        )
    return chosen
