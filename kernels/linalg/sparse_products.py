"""Sparse rows times a dense matrix, whose width is a multiple of 16."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.kernels.simd.tiles import half_totals
from fastmc.kernels.simd.vector import (
    LANES,
    Vector,
    add_to,
    exp,
    first_lanes,
    larger,
    load,
    magnitude,
    prefetch,
    product,
    splat,
    store,
    total,
)

_AHEAD = 16


@kernel
def sum_partners(indptr: Array, columns: Array, x: Array, out: Array) -> None:
    """out[row] = Σ x[column], over the row's cells."""
    width, last = x.shape[1], len(columns) - 1
    for row in range(len(out)):
        lane = 0
        while lane + 4 * LANES <= width:  # four vectors a visit: the cells are walked a quarter as often
            first = second = third = fourth = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                at = width * np.intp(columns[np.uintp(cell)]) + lane
                first, second = first + load(x, at), second + load(x, at + LANES)
                third, fourth = third + load(x, at + 2 * LANES), fourth + load(x, at + 3 * LANES)
                upcoming = width * np.intp(columns[np.uintp(min(cell + _AHEAD, last))]) + lane
                prefetch(x, upcoming)
                prefetch(x, upcoming + 2 * LANES)
            for part in first, second, third, fourth:
                store(out, row * width + lane, part)
                lane += LANES
        for rest in range(lane, width, LANES):
            part = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                part += load(x, width * np.intp(columns[np.uintp(cell)]) + rest)
            store(out, row * width + rest, part)


@kernel
def add_sparse_product(indptr: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    """Add Σ value × x[column] to each out[row]. It goes 64 columns of x at a time, so that those stay in cache."""
    width = x.shape[1]
    whole = width - width % (4 * LANES)
    for lane in range(0, whole, 4 * LANES):
        for row in range(len(out)):
            first = second = third = fourth = splat(0)
            for cell in range(indptr[row], indptr[row + 1]):
                at, value = width * np.intp(columns[np.uintp(cell)]) + lane, splat(values[np.uintp(cell)])
                first, second = first + value * load(x, at), second + value * load(x, at + LANES)
                third, fourth = third + value * load(x, at + 2 * LANES), fourth + value * load(x, at + 3 * LANES)
            for k, part in enumerate((first, second, third, fourth)):
                add_to(out, row * width + lane + k * LANES, part)
    for lane in range(whole, width, LANES):
        for row in range(len(out)):
            add_to(out, row * width + lane, weighted_sum(indptr, columns, values, row, x, lane))


@inlined
def weighted_sum(indptr: Array, columns: Array, weights: Array, row: int, x: Array, lane: int) -> Vector:
    """One row of `add_sparse_product`, for the 16 columns from `lane` on."""
    part = splat(0)
    for cell in range(indptr[row], indptr[row + 1]):
        part += weights[np.uintp(cell)] * load(x, x.shape[1] * np.intp(columns[np.uintp(cell)]) + lane)
    return part


@kernel
def centred_sums(indptr: Array, columns: Array, levels: Array, worth: Array, rates: Array, out: Array) -> None:
    """out[row] = Σ (worth[level] − rates[column])."""
    for row in range(len(out)):
        even = odd = splat(0)  # two sums take turns, so that one addition need not wait for the last
        for cell in range(indptr[row], indptr[row + 1]):
            even, odd = odd, even + (worth[levels[np.uintp(cell)]] - rates[columns[np.uintp(cell)]])
        out[row] = total(even + odd) / LANES


@kernel
def centred_product(
    indptr: Array,
    columns: Array,
    levels: Array,
    worth: Array,
    row_rates: Array,
    rates: Array,
    x: Array,
    scales: Array,
    out: Array,
) -> None:
    """out[row] = scales[row] Σ (worth[level] − row_rates[row] − rates[column]) x[column], for x of width 16."""
    for row in range(len(out)):
        rate, scale = row_rates[row], scales[row]
        even = odd = splat(0)
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            weight = worth[levels[np.uintp(cell)]] - rate - rates[column]
            even, odd = odd, even + weight * load(x, LANES * np.intp(column))
        store(out, row * LANES, scale * (even + odd))


@kernel
def add_centred_rows(
    indptr: Array,
    columns: Array,
    levels: Array,
    worth: Array,
    row_rates: Array,
    rates: Array,
    weights: Array,
    out: Array,
) -> None:
    """Add each centred row, times the columns' `weights`, to one column of `out` after another."""
    for row in range(len(row_rates)):
        lane = np.uintp(row % out.shape[1])
        for cell in range(indptr[row], indptr[row + 1]):
            column = columns[np.uintp(cell)]
            out[column, lane] += (worth[levels[np.uintp(cell)]] - row_rates[row] - rates[column]) * weights[column]


@kernel
def residual_product(
    indptr: Array,
    columns: Array,
    levels: Array,
    liked: Array,
    own: Array,
    other: Array,
    x: Array,
    out: Array,
    scratch: Array,
) -> float:
    """Add Σ (y − σ(a·b)) x[column] to each out[row], and return the logistic loss of all the cells.

    Of the factors `own` and `other`, only the means count. `scratch` has the shape (17, 16).
    """
    width, x_width, loss = own.shape[2], x.shape[1], 0.0
    for row in range(len(out)):
        for first in range(indptr[row], indptr[row + 1], LANES):
            count = min(LANES, indptr[row + 1] - first)
            for j in range(count):
                terms, partner = splat(0), 2 * width * np.intp(columns[np.uintp(first + j)])
                for lane in range(0, width, LANES):
                    terms += load(own, 2 * row * width + lane) * load(other, partner + lane)
                store(scratch, j * LANES, terms)
                scratch[LANES, np.uintp(j)] = liked[levels[np.uintp(first + j)]]
            low, high = half_totals(scratch, 0)
            z, y = low + high, load(scratch, LANES * LANES)
            # log(1 + e^z) − yz, with one logarithm for all the lanes.
            loss += total(first_lanes(larger(z, 0) - y * z, count))
            loss += math.log(product(1 + first_lanes(exp(0 - magnitude(z)), count)))
            store(scratch, LANES * LANES, y - sigmoid(z))
            for lane in range(0, x_width, LANES):
                part = load(out, row * x_width + lane)
                for j in range(count):
                    partner = x_width * np.intp(columns[np.uintp(first + j)])
                    part += scratch[LANES, np.uintp(j)] * load(x, partner + lane)
                store(out, row * x_width + lane, part)
    return loss
