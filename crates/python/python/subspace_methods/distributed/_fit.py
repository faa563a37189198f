"""Fitting from statistics that are gathered by partition and merged."""

from typing import Any, TypeVar

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from .. import _native
from .._images import HSNet
from .._input import Array, Batch, Item
from .._labels import Labels, concatenate_labels, format_labels
from .._sets import SetClassifier
from ._parts import (
    Collection,
    Partitioned,
    flatten_samples,
    partition_labels,
    reduce_tree,
    share_value,
    split_partitions,
)

E = TypeVar("E", SetClassifier, HSNet)

#: The number of sets fetched first, to fit features and select hyperparameters. More follow if they are short.
_INITIAL_FETCH_COUNT = 256
#: The network and the working size are selected on at most this many images.
_MAX_SELECTION_IMAGES = 4096


def fit(estimator: E, X: Collection, y: Collection | Labels | None = None) -> E:
    """Fit a `SetClassifier` or an `HSNet` in place, and return it.

    The labels and a bounded subsample are copied to this machine. `X` is read several times, so persist
    it if it is costly to compute.

    A `SetClassifier` gets the same model as from its own `fit`. An `HSNet` gets the same filters to within
    rounding, but an automatic network and size are selected on a subsample of at most 4,096 images.
    """
    if not isinstance(estimator, SetClassifier | HSNet):
        raise TypeError(f"the estimator is {estimator!r}, expected a SetClassifier or an HSNet")
    recipe, parts = estimator._build_recipe(), split_partitions(X)
    if y is None:
        label_parts = [np.full(size, None) for size in compute(*map(delayed(len), parts))]
    else:
        label_parts = list(compute(*partition_labels(X, y)))
    data, labels = Partitioned(parts, [len(part) for part in label_parts]), concatenate_labels(label_parts)
    if len(labels) == 0:
        raise ValueError("X has 0 samples, expected at least 1")
    fit_model = _fit_classes if isinstance(estimator, SetClassifier) else _fit_filters
    return estimator._set_model(fit_model(recipe, data, labels), labels)


def _fit_classes(recipe: _native.Recipe, data: Partitioned, labels: Array) -> _native.Model:
    local_items: list[Item | None] = [None] * len(labels)
    batch = Batch(local_items, format_labels(labels))
    order = _native.order_sets(recipe, batch)
    trainer, start, end = None, 0, _INITIAL_FETCH_COUNT
    while trainer is None:
        data.fetch(order[start:end], local_items)
        trainer, start, end = _native.start_sets(recipe, batch), end, 8 * end

    node, summaries = share_value(trainer), []
    for indices in _split_by_class(batch.labels or [], len(data.parts)):
        pieces = [piece for _, piece in data.select(indices)]
        summaries.append(delayed(_summarize)(node, pieces, labels[indices], indices))
    return _native.finish_sets(trainer, list(compute(*summaries)))


def _split_by_class(labels: list[str | None], count: int) -> list[Array]:
    """Split the indices into about `count` equal groups, keeping each class in one group.

    Classes keep the order in which they first appear, so data that is grouped by class hardly moves.
    """
    numbers: dict[str | None, int] = {}
    classes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    sizes = np.bincount(classes)
    groups = ((np.cumsum(sizes) - sizes) * count // len(labels))[classes]
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def _summarize(trainer: bytes, pieces: list[Any], labels: Array, indices: Array) -> bytes:
    return _native.summarize_sets(
        trainer, Batch(flatten_samples(pieces), format_labels(labels), positions=indices.tolist())
    )


def _fit_filters(recipe: _native.Recipe, data: Partitioned, labels: Array) -> _native.Model:
    local_items: list[Item | None] = [None] * len(labels)
    subset = np.random.default_rng(0).choice(
        len(labels), min(len(labels), _MAX_SELECTION_IMAGES), replace=False
    )
    data.fetch(subset, local_items)
    start, pass_count, indices = _native.start_filters(
        recipe, Batch(local_items, format_labels(labels)), sorted(subset.tolist())
    )

    trainer, pieces = share_value(start), list(data.select(indices))
    for _ in range(pass_count):
        statistics = [
            delayed(_observe)(trainer, piece, labels[local_indices], local_indices)
            for local_indices, piece in pieces
        ]
        trainer = delayed(_advance)(trainer, reduce_tree(_merge, statistics))
    return _native.finish_filters(trainer.compute())


def _observe(trainer: bytes, piece: Any, labels: Array, indices: Array) -> bytes:
    return _native.observe_images(
        trainer, Batch(flatten_samples([piece]), format_labels(labels), positions=indices.tolist())
    )


def _merge(first: bytes, second: bytes) -> bytes:
    return _native.merge_statistics(first, second)


def _advance(trainer: bytes, statistics: bytes) -> bytes:
    return _native.advance_filters(trainer, statistics)
