"""Where the half-sweep keeps its working values. They share one float32 array, so that one register addresses all.

The rows are updated in batches of up to 16. The ratings of a batch are read in chunks of up to 128.
"""

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined
from fastmc.kernels.factors.curvature import RIDGE, SYSTEM_VECTORS, TARGET
from fastmc.kernels.simd.vector import LANES

CHUNK = 128  # ratings; a longer chunk has less overhead, but its partners' factors leave the first cache
# A batch takes no more rows once it has so many ratings. With more, the partners' factors would leave the cache
# before the next block of columns needs them.
FULL_BATCH = 4096

# The sums of one row, by their offsets from `sums_offset`. Each is one vector, but for the nine of the curvature.
# A rating has the residual r and the weight w, and its partner has the means b and the variances c.
CURVATURE = 0  # Σ w b bᵀ, as bands; the first band is the diagonal
VARIANCE_SUM = RIDGE * LANES  # Σ w c
GRADIENT = TARGET * LANES  # Σ r b
# The next four are sums of the grades' own r and w. Their lanes still have to be added up.
GRADE_RESIDUAL = GRADIENT + LANES
GRADE_WEIGHT = GRADE_RESIDUAL + LANES
LIKE_GRADE_RESIDUAL = GRADE_WEIGHT + LANES  # over the likes only
LIKE_GRADE_WEIGHT = LIKE_GRADE_RESIDUAL + LANES
N_GRADE_SUMS = 4
STEP = LIKE_GRADE_WEIGHT + LANES  # the step that the row took in the last block of columns
ROW_SIZE = STEP + LANES

# The parts of the array, by their offsets. First come those with a number for each rating of the chunk.
CHUNK_LIKED = 0
CHUNK_RESIDUALS = CHUNK_LIKED + CHUNK
CHUNK_WEIGHTS = CHUNK_RESIDUALS + CHUNK
CHUNK_SHIFTS = CHUNK_WEIGHTS + CHUNK
CHUNK_GRADE_TERMS = CHUNK_SHIFTS + CHUNK  # one such part for each of the grades' sums
CHUNK_LOGIT_TERMS = CHUNK_GRADE_TERMS + N_GRADE_SUMS * CHUNK  # a vector for each rating
BATCH_SUMS = CHUNK_LOGIT_TERMS + CHUNK * LANES
BATCH_SYSTEMS = BATCH_SUMS + LANES * ROW_SIZE  # the rows' systems, transposed, so that each lane holds one
BATCH_LOGITS = BATCH_SYSTEMS + SYSTEM_VECTORS * LANES * LANES  # 16 means, then their 16 variances, and so on


def scratch_size(longest_row: int) -> int:
    """The floats that suffice for rows of up to this many ratings."""
    return BATCH_LOGITS + 2 * (FULL_BATCH + longest_row + LANES)


@inlined
def end_of_batch(indptr: Array, first_row: int) -> int:
    """The row after the batch that starts with `first_row`."""
    limit = min(first_row + LANES, len(indptr) - 1)
    end_row = first_row + 1
    while end_row < limit and indptr[end_row] - indptr[first_row] < FULL_BATCH:
        end_row += 1
    return end_row


@inlined
def sums_offset(row_in_batch: int) -> int:
    return BATCH_SUMS + row_in_batch * ROW_SIZE
