"""Row-by-row passes that learn the prior.

A prior's table has the shape (3, width). `forces` has the shape (rows, 2, width): how hard a row pulls on its
prior mean, λ(a − μ), then how fast that pull fades as the mean gives way, λω.
"""

import math

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.vector import LANES, Vector, add_to, larger, load, splat, store, total

# The table's rows: each column's precision λ; 1 if it is fitted at all; 1 if it is a factor, not a bias.
PRECISION, FREE, FACTOR = range(3)

MIN_DETERMINED = 0.25  # the floor of ω; without one, the prior mean of barely rated rows overshoots
DEGREES_OF_FREEDOM = 4.0  # of the Student's t that a row's tightness makes of the prior


@inlined
def row_precision(table: Array, lane: int, tightness: float) -> Vector:
    """The precisions of one row, whose tightness scales those of its factors."""
    factor = load(table, FACTOR * table.shape[1] + lane)
    return load(table, PRECISION * table.shape[1] + lane) * (1 + factor * (tightness - 1))


@kernel
def measure_deviations(
    factors: Array, prior_means: Array, table: Array, tightness: Array, retighten: bool, forces: Array, sums: Array
) -> None:
    """Fill `forces`, and add each column's Σγ and Σλ(a − μ)² to `sums`, where γ = 1 − λv."""
    width = factors.shape[2]
    for row in range(len(factors)):
        row_determined = row_spread = splat(0)
        for lane in range(0, width, LANES):
            at, precision = 2 * row * width + lane, row_precision(table, lane, tightness[row])
            free, factor = load(table, FREE * width + lane), load(table, FACTOR * width + lane)
            deviation = load(factors, at) - load(prior_means, row * width + lane)
            determined = free * larger(1 - precision * load(factors, at + width), 0)
            store(forces, at, precision * deviation)
            store(forces, at + width, precision * larger(determined, MIN_DETERMINED))
            add_to(sums, lane, determined)
            add_to(sums, width + lane, precision * deviation * deviation)
            row_determined += factor * determined
            row_spread += factor * load(table, PRECISION * width + lane) * deviation * deviation
        if retighten:
            learned = (total(row_determined) + DEGREES_OF_FREEDOM) / (total(row_spread) + DEGREES_OF_FREEDOM)
            tightness[row] = math.sqrt(tightness[row] * learned)  # half a step, as for the precisions


@kernel
def add_curvature(moves: Array, forces: Array, sums: Array) -> None:
    """Add each column's Σ λω × move² to `sums`."""
    width = moves.shape[1]
    for lane in range(0, width, LANES):
        stiffness = splat(0)
        for row in range(len(moves)):
            move = load(moves, row * width + lane)
            stiffness += load(forces, (2 * row + 1) * width + lane) * move * move
        add_to(sums, lane, stiffness)


@kernel
def move_prior(moves: Array, shares: Array, prior_means: Array, forces: Array) -> None:
    """Move the prior means by `shares` of `moves`, a share a column, and relax the pulls to match."""
    width = moves.shape[1]
    for row in range(len(moves)):
        for lane in range(0, width, LANES):
            move, at = load(shares, lane) * load(moves, row * width + lane), 2 * row * width + lane
            add_to(prior_means, row * width + lane, move)
            store(forces, at, load(forces, at) - load(forces, at + width) * move)


@kernel
def follow_prior(factors: Array, prior_means: Array, table: Array, tightness: Array, forces: Array) -> None:
    """Put each row where its relaxed pull says it is: it has moved by (1 − ω)Δμ."""
    width = factors.shape[2]
    for row in range(len(factors)):
        for lane in range(0, width, LANES):
            deviation = load(forces, 2 * row * width + lane) / row_precision(table, lane, tightness[row])
            store(factors, 2 * row * width + lane, load(prior_means, row * width + lane) + deviation)
