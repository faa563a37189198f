"""Subspaces by the smaller Gram matrix and `eigh`, in batched NumPy. Usage: fit.py DIMENSION"""

import sys

import numpy as np
from common import Array, read_array, write_array
from threaded import measure_parallel_map

sets = read_array("sets")
dimension = int(sys.argv[1])


def fit_subspaces(batch: Array) -> Array:
    """The bases of a batch of sets, one vector per row."""
    normalized = batch / np.sqrt(np.einsum("sfd,sfd->sf", batch, batch))[..., None]
    if normalized.shape[1] >= normalized.shape[2]:
        bases: Array = np.linalg.eigh(normalized.swapaxes(1, 2) @ normalized)[1][..., -dimension:].swapaxes(
            1, 2
        )
        return bases
    values, vectors = np.linalg.eigh(normalized @ normalized.swapaxes(1, 2))
    bases = (vectors[..., -dimension:] / np.sqrt(values[:, None, -dimension:])).swapaxes(1, 2) @ normalized
    return bases


# Batches of about a million values stay in the cache.
batches = min(len(sets), max(2, 2 * round(sets.size / 2e6)))
parts, seconds = measure_parallel_map(fit_subspaces, np.array_split(sets, batches))
write_array("bases", np.concatenate(parts))
print(seconds)
