"""The half-sweep's two steps, apart, for a prior that is a mixture of Gaussians over the leading 16 columns.

Everything here comes in slabs of 18 vectors: a symmetric matrix, a vector and an extra.

                 matrix               vector               extra
    evidence     curvature H          the point a          the gradient g at a
    components   precision Σ⁻¹        mean μ               log π + ½ log|Σ⁻¹|, in lane 0
    moments      Σ r (C + ddᵀ)        Σ r d                Σ r

A row's posterior in a component has the covariance C = (H + Σ⁻¹)⁻¹ and the mean μ + d; r is the component's chance.
"""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.tiles import invert_sum, times_vector
from fastmc.kernels.simd.vector import LANES, add_to, flush_to_zero, load, product, splat, sqrt, store, total

PRECISION_ROWS = SECOND_MOMENT_ROWS = slice(0, LANES)
MEAN_ROW = FIRST_MOMENT_ROW = LANES
LOG_WEIGHT_ROW = COUNT_ROW = LANES + 1
SLAB = LANES + 2

_SIZE = SLAB * LANES
_VECTOR_AT, _EXTRA_AT = MEAN_ROW * LANES, COUNT_ROW * LANES
_NEGLIGIBLE = 1e-4


@kernel
def weigh_components(
    evidence: Array, components: Array, shared: bool, chances: Array, means: Array, moments: Array, scratch: Array
) -> float:
    """Fill each row's `chances` and its posterior `means`, and add to `moments`.

    Returns the log-likelihood of the evidence, but for a constant. Where all components have one `shared`
    covariance, a row needs only one inverse. `scratch` is shaped like `components`.
    """
    likelihood = 0.0
    for row in range(len(evidence)):
        _solve_in_each(evidence, row, components, shared, chances, scratch)
        likelihood += _normalise(chances[row])
        _sum_up(row, components, shared, chances, means, moments, scratch)
    return likelihood


@inlined
def _solve_in_each(evidence: Array, row: int, components: Array, shared: bool, chances: Array, scratch: Array) -> None:
    """C and d in the scratch, and log r but for a constant. Working from the point a keeps float32 exact enough."""
    point, gradient = load(evidence, row * _SIZE + _VECTOR_AT), load(evidence, row * _SIZE + _EXTRA_AT)
    half_log_determinant = 0.0
    for component in range(len(components)):
        at = 0 if shared else component * _SIZE
        if at or not component:
            pivots = invert_sum(evidence, row * _SIZE, components, at, scratch, at)
            half_log_determinant = 2 * math.log(product(0.2 * sqrt(sqrt(pivots))))  # scaled to stay in range
        offset = point - load(components, component * _SIZE + _VECTOR_AT)
        pull = times_vector(components, at, offset)
        step = times_vector(scratch, at, gradient - pull)
        store(scratch, component * _SIZE + _VECTOR_AT, flush_to_zero(offset + step))
        gain = total((gradient - pull) * step - offset * pull) / 2
        chances[row, component] = components[component, LOG_WEIGHT_ROW, 0] - half_log_determinant + gain


@inlined
def _normalise(logs: Array) -> float:
    """Turn logarithms into chances, and return the logarithm of their sum."""
    highest, whole = logs[0], np.float32(0)
    for component in range(len(logs)):
        highest = max(highest, logs[component])
    for component in range(len(logs)):
        logs[component] = math.exp(max(logs[component] - highest, np.float32(-40)))
        whole += logs[component]
    for component in range(len(logs)):
        logs[component] /= whole
    return float(highest + math.log(whole))


@inlined
def _sum_up(
    row: int, components: Array, shared: bool, chances: Array, means: Array, moments: Array, scratch: Array
) -> None:
    mean = splat(0)
    for component in range(len(components)):
        chance, at = chances[row, component], component * _SIZE
        deviation = load(scratch, at + _VECTOR_AT)
        mean += chance * (load(components, at + _VECTOR_AT) + deviation)
        if chance > _NEGLIGIBLE:
            for k in range(LANES):
                covariance = load(scratch, (0 if shared else at) + k * LANES)
                add_to(moments, at + k * LANES, chance * (covariance + scratch[component, MEAN_ROW, k] * deviation))
            add_to(moments, at + _VECTOR_AT, chance * deviation)
            add_to(moments, at + _EXTRA_AT, chance)
    store(means, row * LANES, flush_to_zero(mean))
