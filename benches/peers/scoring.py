"""S[t] of all pairs in batched NumPy. Usage: scoring.py ANGLES [TOP]"""

import sys

import numpy as np
from common import Array, read_array, write_array
from threaded import measure_parallel_map

queries, references = read_array("queries"), read_array("references")
angles = int(sys.argv[1])
top = int(sys.argv[2]) if len(sys.argv) > 2 else None
count, rank, dimension = queries.shape


def score_block(block: Array) -> Array:
    """One product for a block of references, then one batched call for its eigenproblems."""
    product = queries.reshape(-1, dimension) @ block.reshape(-1, dimension).T
    if angles == rank:
        bands = product.reshape(count, rank, -1)
        sums = np.einsum("qir,qir->qr", bands, bands).reshape(-1, rank) @ np.ones(rank, product.dtype)
    else:
        cosines = np.ascontiguousarray(product.reshape(count, rank, -1, rank).transpose(0, 2, 1, 3))
        sums = np.linalg.eigvalsh(cosines @ cosines.swapaxes(2, 3))[..., -angles:].sum(axis=-1)
    scores: Array = sums.reshape(count, -1) / angles
    return scores if top is None else np.partition(scores, -top, axis=1)[:, -top:]


# An even number of blocks, each with a product of about a million values.
blocks = max(2, 2 * round(count * len(references) * rank**2 / 2e6))
parts, seconds = measure_parallel_map(score_block, np.array_split(references, blocks))
scores = np.concatenate(parts, axis=1)
write_array("scores", scores if top is None else np.sort(scores, axis=1)[:, ::-1][:, :top])
print(seconds)
