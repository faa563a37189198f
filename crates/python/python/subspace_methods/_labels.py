"""Labels of any type. The engine and the model file identify a class by its label's string form."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from ._input import Array
from ._native import Model

Labels: TypeAlias = ArrayLike | Iterable[Any]


def as_labels(y: Labels, size: int | None = None, parameter: str = "y") -> Array:
    """A one-dimensional array of the labels, with their types kept. There must be `size` of them."""
    if hasattr(y, "__array__"):
        labels = np.asarray(y)
    elif isinstance(y, str | bytes) or not isinstance(y, Iterable):
        raise TypeError(f"{parameter} is {y!r}, expected one label per sample")
    else:
        values = list(y)
        types = set(map(type, values))
        # NumPy would turn mixed labels into text, and tuples into rows.
        if len(types) == 1 and issubclass(types.pop(), np.generic) or _have_one_builtin_type(values):
            labels = np.asarray(values)
        else:
            labels = np.fromiter(values, object, len(values))
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if size is not None and len(labels) != size:
        raise ValueError(f"X has {size} samples, but {parameter} has the shape {labels.shape}")
    return labels


def _have_one_builtin_type(values: list[Any]) -> bool:
    types = set(map(type, values))
    return types in ({str}, {bool}, {float}, {list}) or types == {int} and max(map(abs, values)) < 2**63


def concatenate_labels(parts: Sequence[Array], axis: int = 0) -> Array:
    """Concatenate labels without turning numbers into text."""
    non_empty = [part for part in parts if part.size] or parts
    kinds = {part.dtype.kind for part in non_empty}
    return np.concatenate(non_empty, axis, dtype=None if len(kinds) == 1 or kinds == {"i", "f"} else object)


def format_labels(labels: Array) -> list[str | None]:
    """The name of each label; `None` for a sample without one."""
    if labels.dtype.kind in "biuU":
        return list(map(str, labels.tolist()))
    values = labels.tolist()
    label_names = [_format_label(label) for label in values]
    first: dict[str | None, Any] = {}
    for name, label in zip(label_names, values, strict=True):
        if first.setdefault(name, label) != label:
            raise ValueError(f"the labels {first[name]!r} and {label!r} differ, but have the same name")
    return label_names


def _format_label(label: object) -> str | None:
    if isinstance(label, Real) and not isinstance(label, int):
        if not float(label).is_integer():
            raise ValueError(
                f"Unknown label type: {label} is continuous, NaN or infinity, and names no class"
            )
        return str(int(float(label)))
    return None if label is None else str(label)


def _infer_label_type(labels: Array) -> Literal["text", "integer", "boolean"]:
    kind = labels.dtype.kind
    if kind in "iuf" or kind == "O" and all(type(label) in (int, float) for label in labels):
        return "integer"
    return "boolean" if kind == "b" else "text"


class Classes:
    """The label of each of a model's classes. They are computed lazily, so that loading is fast."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @classmethod
    def from_labels(cls, model: Model, labels: Array) -> "Classes":
        """Find the model's classes among `labels`, and record their type in the model."""
        if labels.dtype.kind in "biuf":
            labels = np.unique(labels)
        indices = dict(zip(format_labels(labels), range(len(labels)), strict=True))
        classes = cls(model)
        classes.values = labels[[indices[name] for name in model.names()]]
        if labels.dtype == object:
            classes.values = as_labels(classes.values.tolist())
        model.label_type = _infer_label_type(classes.values)
        return classes

    @cached_property
    def values(self) -> Array:
        """The labels in the model's class order."""
        label_names = self._model.names()
        # The command line may have enrolled other names since the type was recorded.
        if self._model.label_type == "boolean" and set(label_names) <= {"False", "True"}:
            return np.array(label_names) == "True"
        if self._model.label_type == "integer":
            with suppress(ValueError):
                numbers = list(map(int, label_names))
                if list(map(str, numbers)) == label_names:
                    return as_labels(numbers)
        return np.array(label_names, dtype=str)

    @cached_property
    def order(self) -> Array:
        """The indices that sort the labels, or their names if the labels cannot be compared."""
        try:
            return np.argsort(self.values, kind="stable")
        except TypeError:
            return np.argsort(self._model.names())

    @cached_property
    def sorted(self) -> Array:
        """The labels in scikit-learn's sorted order."""
        return self.values.take(self.order)
