"""UMA's passes over the observed cells. Factors are float32, and padded to whole vectors."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import kernel
from fastmc.kernels.simd.vector import LANES, load, splat, total


class UmaWeights(NamedTuple):
    """The parameters of the UMA paper."""

    tau: float  # of the attack's L1 norm
    alpha: float  # of the attack's agreement with the ratings
    kappa: float  # of the attack's squared norm
    beta: float  # of the constraint, in the augmented Lagrangian
    delta: float  # the bound on the norm of the noise


@kernel
def sampled_product(indptr: Array, columns: Array, left: Array, right: Array, rank: int, out: Array) -> None:
    """out[cell] = left[row]·right[column], where `left` is 0 from column `rank` on."""
    width = left.shape[1]
    for row in range(len(left)):
        stop = indptr[row + 1]
        for cell in range(indptr[row], stop, 2):  # two cells share the loads of the row
            next_cell = min(cell + 1, stop - 1)
            offset = width * np.intp(columns[np.uintp(cell)])
            next_offset = width * np.intp(columns[np.uintp(next_cell)])
            products = next_products = splat(0)
            for lane in range(0, rank, LANES):
                row_factors = load(left, row * width + lane)
                products = products + row_factors * load(right, offset + lane)
                next_products = next_products + row_factors * load(right, next_offset + lane)
            out[np.uintp(cell)] = total(products)
            out[np.uintp(next_cell)] = total(next_products)


@kernel
def update_cells(
    observed: Array,
    low_rank: Array,
    noise_scale: float,
    weights: UmaWeights,
    attack: Array,
    multipliers: Array,
    raw_noise: Array,
) -> tuple[float, float, float]:
    """Given M (`observed`) and the new X (`low_rank`), update Y (`attack`), Λ/β (`multipliers`) and N (`raw_noise`).

    N is the noise before its projection on the ball of radius δ. So the noise Z is `noise_scale` times the old N.
    Returns Y's terms of the objective, ‖X + Y + Z − M‖², and ‖N‖².
    """
    tau, alpha, kappa, beta, _ = weights
    attack_cost = squared_residual = squared_noise = 0.0
    for cell in range(len(observed)):
        m = observed[cell]
        x = low_rank[cell]
        z = noise_scale * raw_noise[cell]
        unshrunk = alpha * m + beta * (m + multipliers[cell] - z - x)
        y = (max(unshrunk - tau, 0.0) + min(unshrunk + tau, 0.0)) / (beta + kappa)  # soft thresholding
        residual = x + y + z - m
        multiplier = multipliers[cell] - residual
        n = multiplier + m - x - y

        attack[cell] = y
        multipliers[cell] = multiplier
        raw_noise[cell] = n
        attack_cost += tau * abs(y) + y * (kappa / 2 * y - alpha * m)
        squared_residual += residual * residual
        squared_noise += n * n
    return attack_cost, squared_residual, squared_noise
