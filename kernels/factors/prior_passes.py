"""Passes over the rows that learn the prior.

A row has the means a and the variances v. Its prior has the means μ and the precisions λ. γ = 1 − λv is the share of
a mean that the data determine, and ω is γ with a floor.

`derivatives` has the shape (rows, 2, width). It holds the gradient λ(a − μ) of each row's marginal likelihood with
respect to μ, and then its curvature λω.
"""

import math

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.factors.logits import load_factors, means_offset
from fastmc.kernels.simd.vector import LANES, Vector, add_to, larger, load, splat, store, total

# The rows of a prior's table, whose shape is (3, width).
PRECISION = 0  # λ of each column
FREE = 1  # 1 if the column is fitted
FACTOR = 2  # 1 if the column is a factor, and not a bias or padding

MIN_DETERMINED = 0.25  # the floor of ω; without one, the prior mean of rows with few ratings overshoots
DEGREES_OF_FREEDOM = 4.0  # each row's tightness makes the prior a Student's t; fewer degrees give heavier tails


@inlined
def load_table(table: Array, table_row: int, column: int) -> Vector:
    return load(table, table_row * table.shape[1] + column)


@inlined
def row_precision(table: Array, column: int, tightness: float) -> Vector:
    """16 precisions of one row. Its tightness scales those of the factors, but not those of the biases."""
    is_factor = load_table(table, FACTOR, column)
    return load_table(table, PRECISION, column) * (1 + is_factor * (tightness - 1))


@kernel
def measure_deviations(
    factors: Array,
    prior_means: Array,
    table: Array,
    tightness: Array,
    update_tightness: bool,
    derivatives: Array,
    sums: Array,
) -> None:
    """Fill `derivatives`, and add each column's Σγ and Σλ(a − μ)² to the two rows of `sums`."""
    width = factors.shape[2]
    for row in range(len(factors)):
        row_determined = row_squares = splat(0)
        for column in range(0, width, LANES):
            mean, variance = load_factors(factors, row, column)
            precision = row_precision(table, column, tightness[row])
            deviation = mean - load(prior_means, row * width + column)
            determined = load_table(table, FREE, column) * larger(1 - precision * variance, 0)

            offset = means_offset(factors, row) + column
            store(derivatives, offset, precision * deviation)
            store(derivatives, offset + width, precision * larger(determined, MIN_DETERMINED))
            add_to(sums, column, determined)
            add_to(sums, width + column, precision * deviation * deviation)

            is_factor = load_table(table, FACTOR, column)
            row_determined += is_factor * determined
            row_squares += is_factor * load_table(table, PRECISION, column) * deviation * deviation
        if update_tightness:
            learned = (total(row_determined) + DEGREES_OF_FREEDOM) / (total(row_squares) + DEGREES_OF_FREEDOM)
            tightness[row] = math.sqrt(tightness[row] * learned)  # half a step in logarithms, as for the precisions


@kernel
def add_curvature(moves: Array, derivatives: Array, sums: Array) -> None:
    """Add each column's Σ λω × move² to `sums`. That is the curvature along a move of the prior means."""
    width = moves.shape[1]
    for column in range(0, width, LANES):
        curvature = splat(0)
        for row in range(len(moves)):
            move = load(moves, row * width + column)
            curvature += load(derivatives, (2 * row + 1) * width + column) * move * move
        add_to(sums, column, curvature)


@kernel
def move_prior(moves: Array, step_sizes: Array, prior_means: Array, derivatives: Array) -> None:
    """Add `moves`, times the step size of each column, to the prior means. Update the gradients to match."""
    width = moves.shape[1]
    for row in range(len(moves)):
        for column in range(0, width, LANES):
            move = load(step_sizes, column) * load(moves, row * width + column)
            add_to(prior_means, row * width + column, move)
            offset = 2 * row * width + column
            store(derivatives, offset, load(derivatives, offset) - load(derivatives, offset + width) * move)


@kernel
def follow_prior(factors: Array, prior_means: Array, table: Array, tightness: Array, derivatives: Array) -> None:
    """Set each row's means from its updated gradient. If μ has moved by Δμ, then a moves by (1 − ω)Δμ."""
    width = factors.shape[2]
    for row in range(len(factors)):
        for column in range(0, width, LANES):
            offset = means_offset(factors, row) + column
            deviation = load(derivatives, offset) / row_precision(table, column, tightness[row])
            store(factors, offset, load(prior_means, row * width + column) + deviation)
