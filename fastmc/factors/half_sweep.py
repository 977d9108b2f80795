"""The half-sweep: an update of each row of one side, while the other side stays fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side
from fastmc.kernels.arrays import BLOCK_SIZE, aligned_copy, aligned_empty
from fastmc.kernels.factors.evidence import RowParameters, SweepScratch
from fastmc.kernels.factors.newton import LONGEST_STEP, RowPriors, StepRule, update_rows
from fastmc.kernels.factors.partial_sums import SUMS_SIZE, sum_rows, update_rows_from_sums
from fastmc.kernels.factors.row_evidence import POINT_ROW, gather_evidence, zero_evidence
from fastmc.linalg import row_spans
from fastmc.runtime.workers import Pass, Workers
from fastmc.sharding.sharded_rows import ShardedColumns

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
        if isinstance(self.ratings, ShardedColumns):
            self.newton_step_from_sums()
            return
        work = Pass(
            _newton_step,
            given=(side.prior_means, side.tightness),
            updated=(side.factors, side.shifts),
            partners=(self.other.factors, self.other.shifts),
            shared=(side.prior_table, self.likelihood, self.step_size, self.updates_variances),
        )
        self.workers.apply(self.ratings, work)

    def newton_step_from_sums(self) -> None:
        """The same update, for ratings that lie on many shards. Each sums its own, and this machine solves."""
        side = self.side
        sums = aligned_empty(len(side), SUMS_SIZE)
        first_factors = side.factors if side.width == BLOCK_SIZE else aligned_copy(side.factors)
        likelihood = self.likelihood

        def solve(column: int, span: slice) -> None:
            update_rows_from_sums(
                sums[span],
                RowParameters(side.factors[span], side.shifts[span]),
                column,
                RowPriors(side.prior_means[span], side.prior_table, side.tightness[span]),
                StepRule(self.step_size, self.updates_variances, likelihood.is_graded, likelihood.table),
                SweepScratch.for_rows(0),
            )

        for column in range(0, side.width, BLOCK_SIZE):
            work = Pass(
                _partial_sums,
                given=(side.factors, side.shifts, first_factors),
                filled=(sums,),
                partners=(self.other.factors, self.other.shifts),
                shared=(likelihood, column),
            )
            self.workers.apply(self.ratings, work)
            self.workers.map(partial(solve, column), row_spans(len(side)))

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
    other_factors: Array,
    other_shifts: Array,
    prior_table: Array,
    likelihood: Likelihood,
    step_size: float,
    updates_variances: bool,
) -> None:
    update_rows(
        likelihood.rating_block(ratings),
        RowParameters(factors, shifts),
        RowParameters(other_factors, other_shifts),
        RowPriors(prior_means, prior_table, tightness),
        StepRule(step_size, updates_variances, likelihood.is_graded, likelihood.table),
        SweepScratch.for_rows(int(ratings.counts.max())),
    )


def _partial_sums(
    ratings: SparseRows,
    factors: Array,
    shifts: Array,
    first_factors: Array,
    out: Array,
    other_factors: Array,
    other_shifts: Array,
    likelihood: Likelihood,
    column: int,
) -> None:
    sum_rows(
        likelihood.rating_block(ratings),
        RowParameters(factors, shifts),
        first_factors,
        RowParameters(other_factors, other_shifts),
        column,
        SweepScratch.for_rows(int(ratings.counts.max())),
        out,
    )
