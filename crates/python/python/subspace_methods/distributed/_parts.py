"""Dask collections as partitions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import dask.array
import dask.bag
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from .._input import Array, Item, as_list, convert_samples
from .._labels import Labels, as_labels

Collection: TypeAlias = dask.array.Array | dask.bag.Bag


def split_partitions(X: object) -> list[Delayed]:
    """The partitions, each with whole samples."""
    if isinstance(X, dask.array.Array):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    if isinstance(X, dask.bag.Bag):
        return list(X.to_delayed())
    raise TypeError(f"expected a Dask array or bag, not a {type(X).__name__}")


def get_known_sizes(X: Collection) -> tuple[int, ...] | None:
    """The number of samples in each partition, if that is known without computing."""
    return X.chunks[0] if isinstance(X, dask.array.Array) and not np.isnan(X.shape[0]) else None


def partition_labels(X: Collection, y: Collection | Labels) -> list[Delayed]:
    """The labels of each of `X`'s partitions."""
    parts, sizes = split_partitions(X), get_known_sizes(X)
    if not isinstance(y, Collection):
        sizes = sizes or compute(*map(delayed(len), parts))
        return [share_value(part) for part in np.split(as_labels(y, sum(sizes)), np.cumsum(sizes)[:-1])]
    if sizes and isinstance(y, dask.array.Array) and get_known_sizes(y):
        if len(y) != sum(sizes):
            raise ValueError(f"X has {sum(sizes)} samples, but y has the shape {y.shape}")
        y = y.rechunk({0: sizes})
    labels = split_partitions(y)
    if len(labels) != len(parts):
        raise ValueError(f"X has {len(parts)} partitions, but y has {len(labels)}")
    return [delayed(as_labels)(part) for part in labels]


def share_value(value: object) -> Delayed:
    """A value that enters the graph once, however many tasks use it."""
    node: Delayed = delayed(value, traverse=False)
    return node


def reduce_tree(merge: Callable[[Any, Any], Any], parts: Sequence[Delayed]) -> Delayed:
    """Merge in a fixed tree, so that the result does not depend on timing."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    node: Delayed = delayed(merge)(reduce_tree(merge, parts[:half]), reduce_tree(merge, parts[half:]))
    return node


class Partitioned:
    """Samples that stay on their workers, and can be selected by index."""

    def __init__(self, parts: list[Delayed], sizes: Sequence[int]) -> None:
        self.parts = parts
        self.starts = np.cumsum([0, *sizes])

    def select(self, indices: Array) -> Iterator[tuple[Array, Delayed]]:
        """For each partition that has some of these samples: their sorted indices, and the samples."""
        indices = np.sort(indices).astype(np.intp)
        partition_ids = np.searchsorted(self.starts, indices, side="right") - 1
        found, first_positions = np.unique(partition_ids, return_index=True)
        for partition, local_indices in zip(found, np.split(indices, first_positions[1:]), strict=True):
            start, end = self.starts[partition : partition + 2]
            yield (
                local_indices,
                delayed(_select)(self.parts[partition], local_indices - start, int(end - start)),
            )

    def fetch(self, indices: Array, out: list[Item | None]) -> None:
        """Copy these samples to this machine."""
        index_groups, pieces = zip(*self.select(indices), strict=True)
        for local_indices, piece in zip(index_groups, compute(*pieces), strict=True):
            for index, item in zip(local_indices, flatten_samples([piece]), strict=True):
                out[index] = item


def _select(part: Any, indices: Array, size: int) -> Any:
    if len(part) != size:
        raise ValueError(f"a partition of X has {len(part)} samples, but that of y has {size} labels")
    return part[indices] if isinstance(part, np.ndarray) else [part[index] for index in indices]


def flatten_samples(pieces: Sequence[Any]) -> list[Item]:
    """The samples of several pieces, in order."""
    return [item for piece in pieces for item in as_list(convert_samples(piece))]
