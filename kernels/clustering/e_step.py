"""The E-step for a mixture of Gaussians, on rows that are known through their evidence.

A row's evidence is a curvature H, a point a, and the gradient g at that point. A component has the weight π, the mean
μ and the covariance Σ. Given that the row is in this component, its posterior has the covariance C = (H + Σ⁻¹)⁻¹ and
the mean μ + d. The responsibility r is the probability that the row is in the component.

The kernel's arrays hold one record for each component. A record has 18 vectors:

                   the matrix (16)    the vector    the scalar
    components     Σ⁻¹                μ             log π − ½ log|Σ|
    posteriors     C                  d             unused
    moments        Σ r (C + ddᵀ)      Σ r d         Σ r
"""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.arrays import aligned_zeros
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.row_evidence import EVIDENCE_SIZE, GRADIENT_ROW, POINT_ROW
from fastmc.kernels.simd.tiles import invert_sum, times_vector
from fastmc.kernels.simd.vector import LANES, add_to, flush_to_zero, load, product, splat, sqrt, store, total

_VECTOR_ROW = LANES
_SCALAR_ROW = LANES + 1
_RECORD_SHAPE = (LANES + 2, LANES)

# The same layout, in floats from the start of a record.
_VECTOR_OFFSET = _VECTOR_ROW * LANES
_SCALAR_OFFSET = _SCALAR_ROW * LANES
_RECORD_SIZE = math.prod(_RECORD_SHAPE)

_MIN_RESPONSIBILITY = 1e-4  # leaving smaller ones out of the moments saves most of the work
_MIN_LOG_RATIO = -40  # keeps the responsibilities far above the subnormal numbers, which are slow


def pack_components(precisions: Array, means: Array, log_scales: Array) -> Array:
    """The components for `e_step`. `precisions` may hold one matrix for all, and a log scale is log π − ½ log|Σ|."""
    return _fill_records(aligned_zeros(len(means), *_RECORD_SHAPE), precisions, means, log_scales)


def pack_moments(counts: Array, first_moments: Array, second_moments: Array) -> Array:
    """The moments as `e_step` returns them."""
    return _fill_records(np.zeros((len(counts), *_RECORD_SHAPE)), second_moments, first_moments, counts)


def unpack_moments(moments: Array) -> tuple[Array, Array, Array]:
    """Each component's count, first moment and second moment."""
    return moments[:, _SCALAR_ROW, 0], moments[:, _VECTOR_ROW], moments[:, :LANES]


def _fill_records(records: Array, matrices: Array, vectors: Array, scalars: Array) -> Array:
    records[:, :LANES] = matrices
    records[:, _VECTOR_ROW] = vectors
    records[:, _SCALAR_ROW, 0] = scalars
    return records


def e_step(evidence: Array, components: Array, shared_covariance: bool) -> tuple[Array, Array, Array, float]:
    """The rows' responsibilities and posterior means, the moments, and the log-likelihood up to a constant.

    With a `shared_covariance`, each row needs one matrix inverse, and not one for each component.
    """
    responsibilities = np.empty((len(evidence), len(components)), np.float32)
    means = aligned_zeros(len(evidence), LANES)
    moments = aligned_zeros(*components.shape)
    posteriors = aligned_zeros(*components.shape)
    log_likelihood = _e_step(evidence, components, shared_covariance, responsibilities, means, moments, posteriors)
    return responsibilities, means, moments.astype(np.float64), log_likelihood


@kernel
def _e_step(
    evidence: Array,
    components: Array,
    shared_covariance: bool,
    responsibilities: Array,
    means: Array,
    moments: Array,
    posteriors: Array,
) -> float:
    log_likelihood = 0.0
    for row in range(len(evidence)):
        _solve_in_each_component(evidence, row, components, shared_covariance, responsibilities, posteriors)
        log_likelihood += _softmax_in_place(responsibilities[row])
        _accumulate(row, components, shared_covariance, responsibilities, posteriors, means, moments)
    return log_likelihood


@inlined
def _solve_in_each_component(
    evidence: Array, row: int, components: Array, shared_covariance: bool, log_joints: Array, posteriors: Array
) -> None:
    """Fill the row's `posteriors`, and its `log_joints`: log r, up to a constant.

    All terms are taken relative to the point a, which keeps float32 precise enough.
    """
    point = load(evidence, row * EVIDENCE_SIZE + POINT_ROW * LANES)
    gradient = load(evidence, row * EVIDENCE_SIZE + GRADIENT_ROW * LANES)
    half_log_determinant = 0.0
    for component in range(len(components)):
        record = component * _RECORD_SIZE
        matrix = 0 if shared_covariance else record
        if component == 0 or not shared_covariance:
            pivots = invert_sum(evidence, row * EVIDENCE_SIZE, components, matrix, posteriors, matrix)
            # The fourth root and the factor keep the product in the range of float32. The factor adds a constant.
            half_log_determinant = 2 * math.log(product(0.2 * sqrt(sqrt(pivots))))
        offset = point - load(components, record + _VECTOR_OFFSET)
        weighted_offset = times_vector(components, matrix, offset)
        step = times_vector(posteriors, matrix, gradient - weighted_offset)
        store(posteriors, record + _VECTOR_OFFSET, flush_to_zero(offset + step))
        exponent = total((gradient - weighted_offset) * step - offset * weighted_offset) / 2
        log_joints[row, component] = components[component, _SCALAR_ROW, 0] - half_log_determinant + exponent


@inlined
def _softmax_in_place(values: Array) -> float:
    """Turn logarithms into probabilities, and return the logarithm of the sum of their exponentials."""
    largest = values[0]
    for component in range(len(values)):
        largest = max(largest, values[component])
    normaliser = np.float32(0)
    for component in range(len(values)):
        values[component] = math.exp(max(values[component] - largest, np.float32(_MIN_LOG_RATIO)))
        normaliser += values[component]
    for component in range(len(values)):
        values[component] /= normaliser
    return float(largest + math.log(normaliser))


@inlined
def _accumulate(
    row: int,
    components: Array,
    shared_covariance: bool,
    responsibilities: Array,
    posteriors: Array,
    means: Array,
    moments: Array,
) -> None:
    """Store the row's posterior mean, and add the row to the moments."""
    mean = splat(0)
    for component in range(len(components)):
        responsibility = responsibilities[row, component]
        record = component * _RECORD_SIZE
        matrix = 0 if shared_covariance else record
        deviation = load(posteriors, record + _VECTOR_OFFSET)
        mean += responsibility * (load(components, record + _VECTOR_OFFSET) + deviation)
        if responsibility > _MIN_RESPONSIBILITY:
            for k in range(LANES):
                second_moment = load(posteriors, matrix + k * LANES) + posteriors[component, _VECTOR_ROW, k] * deviation
                add_to(moments, record + k * LANES, responsibility * second_moment)
            add_to(moments, record + _VECTOR_OFFSET, responsibility * deviation)
            add_to(moments, record + _SCALAR_OFFSET, responsibility)
    store(means, row * LANES, flush_to_zero(mean))
