"""The half-sweep: an update of each row of one side, while the other side stays fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side
from fastmc.kernels.arrays import BLOCK_SIZE
from fastmc.kernels.factors.evidence import RowParameters, SweepScratch
from fastmc.kernels.factors.newton import LONGEST_STEP, RowPriors, update_rows
from fastmc.kernels.factors.row_evidence import POINT_ROW, gather_evidence, zero_evidence
from fastmc.runtime.workers import Pass, Workers

_ROWS_IN_CACHE = 1024  # the evidence of so many rows stays in the processor's cache

Posterior = Callable[[Array, slice], Array]  # from the evidence of a block of rows, and that block, to their means


@dataclass(frozen=True)
class HalfSweep:
    """The rows to update, and what is known of them apart from their prior. A `Prior` calls one of the two updates."""

    side: Side
    other: Side
    ratings: ReadableRows  # a row for each row of `side`
    likelihood: Likelihood
    workers: Workers
    step_size: float = 1.0  # multiplies the Newton steps
    updates_variances: bool = True

    def newton_step(self) -> None:
        """Update the rows under the Gaussian prior that the side holds."""
        side = self.side
        other = RowParameters(self.other.factors, self.other.shifts)
        shared = other, side.prior_table, self.likelihood, self.step_size, self.updates_variances
        work = Pass(_newton_step, (side.prior_means, side.tightness), (side.factors, side.shifts), shared=shared)
        self.workers.over(self.ratings, work)

    def move_to_posterior(self, posterior: Posterior) -> None:
        """Update the first block of columns under any other prior. `posterior` is called on several threads."""

        def move(block: slice) -> None:
            evidence = self.evidence(block)
            steps = posterior(evidence, block) - evidence[:, POINT_ROW]
            steps *= self.side.free[:BLOCK_SIZE] & (self.ratings.counts[block, None] > 0)
            lengths = np.sqrt(np.einsum("ij,ij->i", steps, steps))
            self.side.means[block, :BLOCK_SIZE] += steps / np.maximum(1, lengths / LONGEST_STEP)[:, None]

        for_small_blocks(move, self.ratings, self.workers)

    def evidence(self, block: slice) -> Array:
        """What the ratings of these rows say of their first block of columns."""
        return opinion_evidence(self.side, self.other, self.ratings, block, self.likelihood)


def for_small_blocks(function: Callable[[slice], None], rows: ReadableRows, workers: Workers) -> None:
    """Call `function` on threads, for blocks of rows whose evidence fits in the cache."""

    def run(block: slice) -> None:
        for start in range(block.start, block.stop, _ROWS_IN_CACHE):
            function(slice(start, min(start + _ROWS_IN_CACHE, block.stop)))

    workers.map(run, rows.blocks)


def opinion_evidence(side: Side, other: Side, ratings: ReadableRows, block: slice, likelihood: Likelihood) -> Array:
    """The first step of the half-sweep: the curvature and the gradient of these rows' log-likelihood."""
    evidence = zero_evidence(block.stop - block.start)
    gather_evidence(
        likelihood.rating_block(ratings.part(block)),
        RowParameters(side.factors[block], side.shifts[block]),
        RowParameters(other.factors, other.shifts),
        side.free[:BLOCK_SIZE].astype(np.float32),
        SweepScratch.for_rows(int(ratings.counts[block].max())),
        evidence,
    )
    return evidence


def _newton_step(
    ratings: SparseRows,
    prior_means: Array,
    tightness: Array,
    factors: Array,
    shifts: Array,
    other: RowParameters,
    prior_table: Array,
    likelihood: Likelihood,
    step_size: float,
    updates_variances: bool,
) -> None:
    update_rows(
        likelihood.rating_block(ratings),
        RowParameters(factors, shifts),
        other,
        RowPriors(prior_means, prior_table, tightness),
        step_size,
        updates_variances,
        SweepScratch.for_rows(int(ratings.counts.max())),
    )
