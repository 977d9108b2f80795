"""Sums over the answers of each row, for the model σ(α + βx). The kernels take 16 answers at a time.

A user has the mean and the standard deviation of x. An item has α, β and their covariance: αα, αβ and ββ.
Expectations over x use the three-point Gauss–Hermite rule. The item's variance moderates the logit.
"""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.likelihood_terms import like_evidence
from fastmc.kernels.simd.vector import LANES, Vector, first_lanes, load, splat, total

# The columns of an item's sums: by α and β, and then by αα, αβ and ββ.
GRADIENT = slice(0, 2)
CURVATURE = slice(2, 5)
MISSING = slice(5, 8)  # the variance of the gradient, over the users' posteriors
N_SUMS = 8

_ANSWER_ROW = 5  # the rows above it hold the partners' parameters
SCRATCH = _ANSWER_ROW + 1, LANES

_NODES = np.float32(-math.sqrt(3)), np.float32(0), np.float32(math.sqrt(3))
_NODE_WEIGHTS = np.float32(1 / 6), np.float32(2 / 3), np.float32(1 / 6)


@kernel
def add_user_sums(
    indptr: Array, columns: Array, answers: Array, users: Array, items: Array, out: Array, scratch: Array
) -> None:
    """Add the gradient and the curvature of each user's expected log-likelihood to `out`."""
    for user in range(len(out)):
        for start in range(indptr[user], indptr[user + 1], LANES):
            count = min(LANES, indptr[user + 1] - start)
            liked = _gather(columns, answers, start, count, items, scratch)
            alpha, beta = load(scratch, 0), load(scratch, LANES)
            covariance = load(scratch, 2 * LANES), load(scratch, 3 * LANES), load(scratch, 4 * LANES)
            gradient = curvature = splat(0)
            for node in range(len(_NODES)):
                x = splat(users[user, 0] + _NODES[node] * users[user, 1])
                r, w = _evidence(x, alpha, beta, covariance, liked)
                gradient += _NODE_WEIGHTS[node] * (r * beta - w * (covariance[1] + x * covariance[2]))
                curvature += _NODE_WEIGHTS[node] * w * beta * beta
            out[user, 0] += total(first_lanes(gradient, count))
            out[user, 1] += total(first_lanes(curvature, count))


@kernel
def add_item_sums(
    indptr: Array, columns: Array, answers: Array, items: Array, users: Array, out: Array, scratch: Array
) -> None:
    """Add each item's sums to `out`."""
    for item in range(len(out)):
        alpha, beta = splat(items[item, 0]), splat(items[item, 1])
        covariance = splat(items[item, 2]), splat(items[item, 3]), splat(items[item, 4])
        for start in range(indptr[item], indptr[item + 1], LANES):
            count = min(LANES, indptr[item + 1] - start)
            liked = _gather(columns, answers, start, count, users, scratch)
            r0 = r1 = w0 = w1 = w2 = rr0 = rr1 = rr2 = splat(0)  # the digit is the power of x
            for node in range(len(_NODES)):
                x = load(scratch, 0) + _NODES[node] * load(scratch, LANES)
                r, w = _evidence(x, alpha, beta, covariance, liked)
                weight = first_lanes(splat(_NODE_WEIGHTS[node]), count)
                r0 += weight * r
                r1 += weight * r * x
                w0 += weight * w
                w1 += weight * w * x
                w2 += weight * w * x * x
                rr0 += weight * r * r
                rr1 += weight * r * r * x
                rr2 += weight * r * r * x * x
            sums = r0, r1, w0, w1, w2, rr0 - r0 * r0, rr1 - r0 * r1, rr2 - r1 * r1
            for column in range(N_SUMS):
                out[item, column] += total(sums[column])


@kernel
def add_products(indptr: Array, columns: Array, answers: Array, values: Array, out: Array) -> None:
    """Add each row's sum of values[column] to out[row, 0], and that over its likes to out[row, 1]."""
    for row in range(len(out)):
        over_all = over_likes = 0.0
        for cell in range(indptr[row], indptr[row + 1]):
            value = values[columns[np.uintp(cell)]]
            over_all += value
            over_likes += value * answers[np.uintp(cell)]
        out[row, 0] += over_all
        out[row, 1] += over_likes


@inlined
def _gather(columns: Array, answers: Array, start: int, count: int, partners: Array, scratch: Array) -> Vector:
    """Copy the partners of some cells to the scratch, one to each lane. Returns the answers."""
    for lane in range(count):
        cell = np.uintp(start + lane)
        for k in range(partners.shape[1]):
            scratch[np.uintp(k), np.uintp(lane)] = partners[columns[cell], np.uintp(k)]
        scratch[_ANSWER_ROW, np.uintp(lane)] = answers[cell]
    return load(scratch, _ANSWER_ROW * LANES)


@inlined
def _evidence(
    x: Vector, alpha: Vector, beta: Vector, covariance: tuple[Vector, Vector, Vector], liked: Vector
) -> tuple[Vector, Vector]:
    variance = covariance[0] + x * (2 * covariance[1] + x * covariance[2])
    return like_evidence(alpha + beta * x, abs(variance), liked)
