"""Feature extraction by partition."""

import dask.array
import numpy as np
from dask.delayed import delayed

from .._images import HSNet
from ._parts import Collection, get_known_sizes, share_value, split_partitions


def transform(network: HSNet, X: Collection) -> dask.array.Array:
    """A fitted network's features of each image, as a lazy array with a chunk for each partition."""
    if not isinstance(network, HSNet):
        raise TypeError(f"the network is {network!r}, expected an HSNet")
    feature_count, node, parts = network._n_features_out, share_value(network), split_partitions(X)
    chunks = [
        dask.array.from_delayed(delayed(HSNet.transform)(node, part), (size, feature_count), np.float32)
        for part, size in zip(parts, get_known_sizes(X) or [np.nan] * len(parts), strict=True)
    ]
    features: dask.array.Array = dask.array.concatenate(chunks)
    return features
