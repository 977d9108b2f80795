"""From a fit of the core to a fit of the whole table. The other rows start at their prior, and all get a few sweeps."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.rows import SparseRows
from fastmc.factors.core import Core, core_mask, kept_cells, renumbering
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import PATTERN, PATTERN_RANK, Pattern, damping, pattern_covariates
from fastmc.factors.population import RatedIds, sum_of_effects
from fastmc.factors.priors.covariates import Covariates, covariates_beside, covariates_of_rows
from fastmc.factors.priors.regression import RegressionPrior
from fastmc.factors.side import Side
from fastmc.factors.solvers.solver import Problem, Snapshot
from fastmc.kernels.arrays import aligned_copy, aligned_empty
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.linalg import inverse_root, row_spans, scaled, sum_partners, times
from fastmc.runtime.workers import Pass, Workers, spans
from fastmc.sharding.placement import fetched, fetched_rows, is_sharded, on_shards, row_counts, zero_rows

_ROWS_IN_CACHE = 1024  # the singular vectors of so many rows stay in the processor's cache
_HALF_SWEEPS = 2  # thin rows hardly depend on each other, so more gain under 0.0001 in log-loss
_HALF_SWEEPS_WITH_ATTRIBUTES = 16


class _TailStart(NamedTuple):
    """What the rows of the tail start from."""

    counts: Array
    count_edges: Array
    attributes: Mapping[str, Covariates]
    tightness: float
    fixed_means: Array  # in the columns that are not fitted


def add_tail(fitted: Snapshot, ids: Mapping[Kind, RatedIds], core: Core, problem: Problem, workers: Workers) -> None:
    """Replace the core's sides by those of the whole `problem`. Each has a spare row at the end, for unknown ids."""
    ids = {
        kind: replace(ids[kind], attributes=covariates_beside(problem.ratings_of(kind), ids[kind].attributes))
        for kind in KINDS
    }
    fitted.users = _with_tail(fitted.users, ids["user"], core, fitted.pattern, problem, workers)
    fitted.items = _with_tail(fitted.items, ids["item"], core, fitted.pattern, problem, workers)
    _sweep({"user": _rated(fitted.users), "item": _rated(fitted.items)}, ids, fitted.likelihood, problem, workers)
    fitted.users = _with_spare_row(fitted.users)
    fitted.items = _with_spare_row(fitted.items)


def _with_tail(
    fitted: Side, ids: RatedIds, core: Core, pattern: Pattern | None, problem: Problem, workers: Workers
) -> Side:
    """A side in this process has its spare row from the start, which saves a copy. A sharded one gets it later."""
    ratings = problem.ratings_of(fitted.kind)
    side = fitted.empty_like(ratings if is_sharded(ratings) else ratings.n_rows + 1)
    if pattern is not None and PATTERN in fitted.effects:
        _predict_from_pattern(_rated(side), core, pattern, problem, workers)
    (first_prior_means,) = fetched_rows(np.zeros(1, np.intp), fitted.prior_means)
    start = _TailStart(
        counts=row_counts(ratings),
        count_edges=ids.count_edges,
        attributes=ids.attributes,
        tightness=float(np.median(fetched(fitted.tightness))),
        fixed_means=first_prior_means[0] * ~fitted.free,
    )
    _start_rows(_rated(side), fitted, core_mask(ratings, core.rows(fitted.kind)), start, workers)
    return side


def _rated(side: Side) -> Side:
    return side if is_sharded(side) else side.without_last_row()


def _with_spare_row(side: Side) -> Side:
    return side.grown(len(side) + 1) if is_sharded(side) else side


@on_shards
def _start_rows(side: Side, fitted: Side, is_in_core: Array, start: _TailStart, workers: Workers) -> None:
    """The core's rows as they were fitted, and the others at their prior."""
    variances = fitted.prior_variances(start.tightness)
    core_rows = np.flatnonzero(is_in_core)

    def start_at_prior(span: slice) -> None:
        covariates = covariates_of_rows(start.counts, start.count_edges, start.attributes, span)
        prior_means = side.prior_means[span]
        prior_means += sum_of_effects(side.effects, covariates, prior_means.shape, workers)
        prior_means += start.fixed_means
        side.means[span] = prior_means
        side.variances[span] = variances
        side.tightness[span] = start.tightness

    workers.map(start_at_prior, row_spans(len(side)))
    workers.map(lambda span: side.put(core_rows[span], fitted.view(span)), row_spans(len(fitted)))


def _sweep(
    sides: Mapping[Kind, Side], ids: Mapping[Kind, RatedIds], likelihood: Likelihood, problem: Problem, workers: Workers
) -> None:
    """Sweep over all ratings, in place.

    The prior stays as the core left it, unless there are groups or features. A small group may lie wholly in the tail.
    """
    priors = {kind: RegressionPrior(ids[kind].attributes, workers) for kind in KINDS if ids[kind].attributes}
    # The side with more rows goes first. While those are at their prior, they would shrink their partners' factors.
    order = sorted(KINDS, key=lambda kind: -len(sides[kind]))
    for number in range(_HALF_SWEEPS_WITH_ATTRIBUTES if priors else _HALF_SWEEPS):
        side = sides[order[number % 2]]
        other = sides[order[1 - number % 2]]
        HalfSweep(side, other, problem.ratings_of(side.kind), likelihood, workers).newton_step()
        if side.kind in priors:
            priors[side.kind].refit(side, other, learns_precisions=False)


def _predict_from_pattern(side: Side, core: Core, pattern: Pattern, problem: Problem, workers: Workers) -> None:
    """Set the prior means of the tail to the pattern's effect. A row's singular vector comes from its core partners."""
    partner_kind: Kind = "item" if side.kind == "user" else "user"
    ratings = problem.ratings_of(side.kind)
    partner_ratings = problem.ratings_of(partner_kind)
    partners = core.rows(partner_kind)
    partner_vectors = scaled(pattern.vectors(partner_kind), damping(partner_ratings.counts[partners]), workers)
    partner_vectors *= inverse_root(pattern.strengths**2).astype(np.float32)
    coefficients = aligned_copy(side.effects[PATTERN].coefficients)

    if is_sharded(partner_ratings):  # no shard has a whole row, so the vectors must be added up first
        all_vectors = zero_rows(partner_ratings, PATTERN_RANK)
        all_vectors[core_mask(partner_ratings, partners)] = partner_vectors
        vectors = sum_partners(ratings, all_vectors, workers, damping(ratings.counts))
        times(pattern_covariates(vectors, out=vectors), coefficients, workers, out=side.prior_means)
        return
    work = Pass(
        _predict_block,
        given=(~core_mask(ratings, core.rows(side.kind)),),
        filled=(side.prior_means,),
        partners=(renumbering(partners, ratings.n_columns),),
        shared=(partner_vectors, coefficients),
    )
    workers.apply(ratings, work)


def _predict_block(
    block: SparseRows, is_in_tail: Array, out: Array, new_columns: Array, partner_vectors: Array, coefficients: Array
) -> None:
    """The vectors are never stored, since they would take more memory than all the rest of the model."""
    rows = np.flatnonzero(is_in_tail)
    indptr, columns, _ = kept_cells(block, rows, new_columns)
    scales = damping(block.counts[rows]).reshape(-1)
    buffer = aligned_empty(_ROWS_IN_CACHE, PATTERN_RANK)
    means = aligned_empty(len(rows), out.shape[1])
    for span in spans(len(rows), _ROWS_IN_CACHE):
        vectors = buffer[: span.stop - span.start]
        sparse_products.sum_partners(indptr[span.start : span.stop + 1], columns, partner_vectors, vectors)
        dense_products.scale_rows(vectors, scales[span], vectors)
        dense_products.tall_times_small(pattern_covariates(vectors, out=vectors), coefficients, means[span])
    out[rows] = means
