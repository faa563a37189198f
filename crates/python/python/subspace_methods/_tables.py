"""Data frames, of pandas or of any library whose frames have `columns` and convert to an array."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROLES = ("label", "sample", "group", "split", "time", "feature", "ignored")


def is_table(value: object) -> bool:
    """Whether this is a data frame whose columns have names."""
    columns = list(getattr(value, "columns", ()))
    return bool(columns) and all(isinstance(column, str) for column in columns)


def convert_table(table: Any) -> tuple[NDArray[np.float64], list[tuple[str, str]]]:
    """The values, with NaN for what is missing or is not a number, and each column's name and type.

    The type is "numbers", "timestamps", "text", or the error to raise if the column is a feature.
    """
    cells, names = np.asarray(table), list(table.columns)
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if cells.dtype.kind in "biuf":
        return np.require(cells, np.float64, "A"), [(name, "numbers") for name in names]
    values, columns = np.full(cells.shape, np.nan), []
    for index, name in enumerate(names):
        columns.append((name, _convert_column(cells[:, index], name, values[:, index])))
    return values, columns


def _convert_column(cells: NDArray[Any], name: str, out: NDArray[np.float64]) -> str:
    if cells.dtype.kind in "mM":
        return "timestamps"
    others = []
    for row, cell in enumerate(cells):
        if isinstance(cell, Real | np.bool_):
            out[row] = cell
        elif cell is not None and str(cell) not in ("<NA>", "NaT"):
            try:
                out[row] = float(cell)
            except (TypeError, ValueError):
                others.append(cell)
    if not others:
        return "numbers"
    if np.isnan(out).all():
        return "timestamps" if isinstance(others[0], date | time | timedelta) else "text"
    return f"column {name!r} has {others[0]!r}, expected a number"


def list_roles(columns: Mapping[str, str] | None) -> list[tuple[str, str]] | None:
    """The parameter `columns`, checked, as the engine takes it."""
    if columns is None:
        return None
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns is {columns!r}, expected a dict from a column's name to its role")
    for name, role in columns.items():
        if role not in ROLES:
            raise ValueError(f"columns[{name!r}] is {role!r}, expected one of {', '.join(ROLES)}")
    return list(columns.items())


def read_keys(table: Any, roles: Mapping[str, str], *selected: str) -> list[tuple[Any, ...]]:
    """For each row, its cells in the columns that have one of the `selected` roles."""
    names = [name for name in table.columns if roles.get(name) in selected]
    return list(zip(*(np.asarray(table[name]).tolist() for name in names), strict=True))


def group_rows(table: Any, roles: Mapping[str, str]) -> list[list[int]] | None:
    """The row indices of each sample, in order of first appearance, or `None` without a sample column."""
    if not is_table(table) or not any(roles.get(name) == "sample" for name in table.columns):
        return None
    splits = set(read_keys(table, roles, "split"))
    if len(splits) > 1:
        raise ValueError(f"X has rows of {len(splits)} splits, expected 1; select the rows of one split")
    samples: dict[tuple[Any, ...], list[int]] = {}
    for row, key in enumerate(read_keys(table, roles, "label", "group", "sample")):
        if any(cell is None or str(cell) in ("nan", "<NA>") for cell in key):
            raise ValueError(f"row {row} of X has a missing label, group or sample: {key!r}")
        samples.setdefault(key, []).append(row)
    return list(samples.values())


def read_sample_values(X: Any, roles: Mapping[str, str], role: str) -> list[Any] | None:
    """Each sample's cell in the column with this role, or `None` if `X` has no such column."""
    if is_table(X):
        keys, samples = read_keys(X, roles, role), group_rows(X, roles)
        if keys and samples is not None:
            keys = [keys[rows[0]] for rows in samples]
    elif isinstance(X, list | tuple) and all(map(is_table, X)):
        keys = []
        for index, table in enumerate(X):
            distinct = set(read_keys(table, roles, role))
            if len(distinct) != 1:
                raise ValueError(f"X[{index}] has {len(distinct)} values in its {role} column, expected 1")
            keys.append(distinct.pop())
    else:
        return None
    return [key[0] if len(key) == 1 else key for key in keys] or None
