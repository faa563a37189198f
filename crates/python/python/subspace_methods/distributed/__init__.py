"""Large jobs on Dask, which needs the extra `subspace-methods[distributed]`.

`X` is a Dask array or bag of samples. `y` is a sequence in memory, or a Dask collection that is partitioned
as `X` is. Work runs on the current Dask scheduler. Every task is a pure function of its inputs, so Dask
recovers from a lost worker by running tasks again.
"""

from ._fit import fit
from ._gallery import ShardedGallery
from ._transform import transform

__all__ = ["ShardedGallery", "fit", "transform"]
