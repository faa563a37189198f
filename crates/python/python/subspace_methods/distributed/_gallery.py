"""A gallery in shards."""

import os
import pathlib
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from dask.base import compute, is_dask_collection, persist
from dask.delayed import Delayed, delayed
from dask.sizeof import sizeof
from numpy.typing import NDArray

from .._files import load
from .._input import Array, Path, Samples, check_count
from .._labels import Labels, concatenate_labels, format_labels
from .._sets import SetClassifier
from ._parts import Collection, partition_labels, reduce_tree, share_value, split_partitions

SearchResult: TypeAlias = tuple[Array, NDArray[np.float32]]


class ShardedGallery:
    """`SetClassifier.gallery` for more references than one machine holds.

    Each shard is an ordinary `SetClassifier` that stays on a worker. Queries go to every shard, and only
    their best matches come back. A class may have sets in several shards.
    """

    def __init__(self, shards: Iterable[Delayed]) -> None:
        """Keep these delayed classifiers on the workers. They must share their features and transforms."""
        self.shards: tuple[Delayed, ...] = persist(*shards)
        if not self.shards:
            raise ValueError("a gallery needs at least one shard")

    @classmethod
    def enroll(cls, classifier: SetClassifier, X: Collection, y: Collection | Labels) -> "ShardedGallery":
        """A shard for each partition, with the features and transforms of a fitted classifier."""
        if not isinstance(classifier, SetClassifier):
            raise TypeError(f"the classifier is {classifier!r}, expected a SetClassifier")
        empty = share_value(classifier._empty_gallery())
        return cls(map(partial(delayed(_enroll), empty), split_partitions(X), partition_labels(X, y)))

    @classmethod
    def load(cls, paths: Iterable[Path]) -> "ShardedGallery":
        """Open the files that `save` wrote. Every worker must see them."""
        if isinstance(paths, str | os.PathLike):
            raise TypeError(f"paths is {paths!r}, expected a sequence with the path of each shard")
        return cls(delayed(_load)(os.path.abspath(path)) for path in paths)

    def save(self, directory: Path) -> list[pathlib.Path]:
        """Write a model file for each shard to a new or empty directory that every worker sees."""
        directory = pathlib.Path(directory).absolute()
        directory.mkdir(parents=True, exist_ok=True)
        # Shards of an earlier gallery would be loaded with this one's.
        if any(directory.iterdir()):
            raise FileExistsError(f"{directory} is not empty")
        paths = [directory / f"shard-{index:05}.model" for index in range(len(self.shards))]
        compute(*map(delayed(SetClassifier.save), self.shards, paths))
        return paths

    def search(self, X: Samples, k: int = 5) -> SearchResult:
        """As `SetClassifier.search`, over all shards. `X` is in memory."""
        if is_dask_collection(X):
            raise TypeError("the queries must be in memory; compute them first")
        k, queries = check_count(k, "k"), share_value(X if hasattr(X, "__array__") else _materialize(X))
        found = [delayed(_search)(shard, queries, k) for shard in self.shards]
        best: SearchResult = reduce_tree(partial(_merge, k=k), found).compute()
        if best[1].shape[1] == 0:
            raise ValueError("the gallery has no sets")
        return best

    def predict(self, X: Samples) -> Array:
        """The best label for each set."""
        return self.search(X, 1)[0][:, 0]


def _materialize(X: Any) -> Any:
    """An iterator can be read only once, but every shard reads the queries."""
    return list(X) if hasattr(X, "__next__") else X


def _search(shard: SetClassifier, X: Samples, k: int) -> SearchResult:
    """As `SetClassifier.search`, but the shard may be empty."""
    if len(shard.classes_):
        return shard.search(X, k)
    shape = (shard._build_query_batch(X).size, 0)
    return np.empty(shape, shard.classes_.dtype), np.empty(shape, np.float32)


def _enroll(empty: SetClassifier, X: Samples, y: Array) -> SetClassifier:
    """As `gallery`, but a partition may be empty."""
    return empty._empty_gallery().enroll(X, y)


def _load(path: str) -> SetClassifier:
    shard = load(path)
    if not isinstance(shard, SetClassifier):
        raise ValueError(f"{path}: this model is for images, not sets")
    return shard


def _merge(first: SearchResult, second: SearchResult, k: int) -> SearchResult:
    """The `k` best distinct classes of both. Ties go to the lower name, as in a shard."""
    labels, scores = concatenate_labels([first[0], second[0]], axis=1), np.hstack([first[1], second[1]])
    classes = np.unique(np.array(format_labels(labels.ravel()), dtype=str), return_inverse=True)[1].reshape(
        scores.shape
    )
    order = np.lexsort((-scores, classes))
    repeated = np.zeros(scores.shape, bool)
    np.put_along_axis(repeated, order[:, 1:], np.diff(np.take_along_axis(classes, order, 1)) == 0, 1)
    column_count = min(k, np.sum(~repeated, axis=1).min(initial=scores.shape[1]))
    best = np.lexsort((classes, -scores, repeated))[:, :column_count]
    return np.take_along_axis(labels, best, 1), np.take_along_axis(scores, best, 1)


def _estimate_size(classifier: SetClassifier) -> int:
    """Dask schedules a task where its largest input is, so it must know the size of a shard."""
    return classifier._fitted.reference_bytes if classifier.__sklearn_is_fitted__() else 0


sizeof.register(SetClassifier, _estimate_size)
