"""Belief propagation on the graph of users and items, to find rings."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel

# Messages are multiplied, and a logarithm is taken only when their product leaves this range.
_MIN_PRODUCT = 1e-200
_MAX_PRODUCT = 1e200


@kernel
def sum_log_messages(
    indptr: Array,
    columns: Array,
    row_ratios: Array,
    column_ratios: Array,
    step: int,
    member_share: float,
    outsider_share: float,
    out: Array,
) -> None:
    """One step of belief propagation: out[row] = Σ log(the message from each of its columns).

    `member_share` of a member's ratings lie in a ring, and `outsider_share` of any other node's. The rows and the
    columns are updated in turn. row_ratios[row, t] or column_ratios[column, t], whichever was updated at step t, is
    the node's likelihood ratio for being in a ring.

    Messages are not stored, which saves memory. Each is computed again from these ratios, and the message that the
    receiver had sent before is divided out.
    """
    for row in range(len(out)):
        log_sum = 0.0
        product = 1.0
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            message = 1.0
            for earlier_step in range(step):
                is_from_column = (step - earlier_step) % 2
                ratio = column_ratios[column, earlier_step] if is_from_column else row_ratios[row, earlier_step]
                if_member = ratio * member_share + message * (1 - member_share)
                if_outsider = ratio * outsider_share + message * (1 - outsider_share)
                message = if_member / if_outsider
            product *= message
            if not _MIN_PRODUCT < product < _MAX_PRODUCT:
                log_sum += math.log(product)
                product = 1.0
        out[row] = log_sum + math.log(product)
