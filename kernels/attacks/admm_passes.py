"""UMA's passes over the observed cells. Factors are float32, and their width is a multiple of 16."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import LANES, load, splat, total


class Weights(NamedTuple):
    """The paper's parameters."""

    tau: float
    alpha: float
    kappa: float
    beta: float
    delta: float


@kernel
def sampled_product(indptr: Array, columns: Array, left: Array, right: Array, rank: int, out: Array) -> None:
    """out[cell] = left[row]·right[column], where `left` is 0 from column `rank` on."""
    width = left.shape[1]
    for row in range(len(left)):
        stop = indptr[row + 1]
        for cell in range(indptr[row], stop, 2):  # two at a time share the loads of the row
            following = min(cell + 1, stop - 1)
            one, other = width * np.intp(columns[np.uintp(cell)]), width * np.intp(columns[np.uintp(following)])
            first = second = splat(0)
            for lane in range(0, rank, LANES):
                own = load(left, row * width + lane)
                first, second = first + own * load(right, one + lane), second + own * load(right, other + lane)
            out[np.uintp(cell)], out[np.uintp(following)] = total(first), total(second)


@kernel
def step_cells(
    observed: Array, low_rank: Array, kept: float, weights: Weights, attack: Array, pull: Array, rest: Array
) -> tuple[float, float, float]:
    """Given the new X: the new Y (`attack`), Λ/β (`pull`), and the next N (`rest`). Z is `kept` times the old N.

    Returns Y's terms of the objective, ‖X + Y + Z − M‖², and ‖N‖².
    """
    tau, alpha, kappa, beta, _ = weights
    cost = violation = rest_norm = 0.0
    for cell in range(len(observed)):
        m, x, z = observed[cell], low_rank[cell], kept * rest[cell]
        drive = alpha * m + beta * (m + pull[cell] - z - x)
        y = (max(drive - tau, 0.0) + min(drive + tau, 0.0)) / (beta + kappa)
        excess = x + y + z - m
        multiplier = pull[cell] - excess
        n = multiplier + m - x - y
        attack[cell], pull[cell], rest[cell] = y, multiplier, n
        cost += tau * abs(y) + y * (kappa / 2 * y - alpha * m)
        violation += excess * excess
        rest_norm += n * n
    return cost, violation, rest_norm
