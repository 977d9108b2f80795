"""From a fit of the core to a fit of the whole table. The other rows start at their prior, and all get a few sweeps."""

from collections.abc import Mapping

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.rows import SparseRows
from fastmc.factors.core import Core, kept_cells, renumbering
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import PATTERN, PATTERN_RANK, Pattern, damping, pattern_covariates
from fastmc.factors.population import RatedIds, sum_of_effects
from fastmc.factors.priors.regression import RegressionPrior
from fastmc.factors.side import Side
from fastmc.factors.solvers.solver import Problem, Snapshot
from fastmc.kernels.arrays import aligned_copy, aligned_empty
from fastmc.kernels.linalg import dense_products, sparse_products
from fastmc.linalg import inverse_root, row_spans, scaled
from fastmc.runtime.workers import Pass, Workers, spans

_ROWS_IN_CACHE = 1024  # the singular vectors of so many rows stay in the processor's cache
_HALF_SWEEPS = 2  # thin rows hardly depend on each other, so more gain under 0.0001 in log-loss
_HALF_SWEEPS_WITH_ATTRIBUTES = 16


def add_tail(fitted: Snapshot, ids: Mapping[Kind, RatedIds], core: Core, problem: Problem, workers: Workers) -> None:
    """Replace the core's sides by those of the whole `problem`. Each has a spare row at the end, for unknown ids."""
    fitted.users = _with_tail(fitted.users, ids["user"], core, fitted.pattern, problem, workers)
    fitted.items = _with_tail(fitted.items, ids["item"], core, fitted.pattern, problem, workers)
    _sweep({"user": fitted.users, "item": fitted.items}, ids, fitted.likelihood, problem, workers)


def _with_tail(
    fitted: Side, ids: RatedIds, core: Core, pattern: Pattern | None, problem: Problem, workers: Workers
) -> Side:
    """The core's rows as they were fitted, and the others at their prior."""
    kind = fitted.kind
    core_rows = core.rows(kind)
    side = fitted.empty_like(len(ids.counts) + 1)
    if pattern is not None and PATTERN in fitted.effects:
        _predict_from_pattern(side, core, pattern, problem, workers)

    tightness = np.median(fitted.tightness)
    variances = fitted.prior_variances(tightness)
    fixed_means = fitted.prior_means[0] * ~fitted.free

    def start_at_prior(span: slice) -> None:
        prior_means = side.prior_means[span]
        prior_means += sum_of_effects(side.effects, ids.covariates_of(span), prior_means.shape, workers)
        prior_means += fixed_means
        side.means[span] = prior_means
        side.variances[span] = variances
        side.tightness[span] = tightness

    workers.map(start_at_prior, row_spans(len(ids.counts)))
    workers.map(lambda span: side.put(core_rows[span], fitted.view(span)), row_spans(len(fitted)))
    return side


def _sweep(
    sides: Mapping[Kind, Side], ids: Mapping[Kind, RatedIds], likelihood: Likelihood, problem: Problem, workers: Workers
) -> None:
    """Sweep over all ratings, in place.

    The prior stays as the core left it, unless there are groups or features. A small group may lie wholly in the tail.
    """
    rated = {kind: sides[kind].without_last_row() for kind in KINDS}
    priors = {kind: RegressionPrior(ids[kind].attributes, workers) for kind in KINDS if ids[kind].attributes}
    # The side with more rows goes first. While those are at their prior, they would shrink their partners' factors.
    order = sorted(KINDS, key=lambda kind: -len(rated[kind]))
    for number in range(_HALF_SWEEPS_WITH_ATTRIBUTES if priors else _HALF_SWEEPS):
        side = rated[order[number % 2]]
        other = rated[order[1 - number % 2]]
        HalfSweep(side, other, problem.ratings_of(side.kind), likelihood, workers).newton_step()
        if side.kind in priors:
            priors[side.kind].refit(side, other, learns_precisions=False)


def _predict_from_pattern(side: Side, core: Core, pattern: Pattern, problem: Problem, workers: Workers) -> None:
    """Set the prior means of the tail to the pattern's effect. A row's singular vector comes from its core partners."""
    partner_kind: Kind = "item" if side.kind == "user" else "user"
    ratings = problem.ratings_of(side.kind)
    partners = core.rows(partner_kind)
    partner_counts = problem.ratings_of(partner_kind).counts[partners]
    partner_vectors = scaled(pattern.vectors(partner_kind), damping(partner_counts), workers)
    partner_vectors *= inverse_root(pattern.strengths**2).astype(np.float32)

    is_in_tail = np.ones(ratings.n_rows, bool)
    is_in_tail[core.rows(side.kind)] = False
    shared = renumbering(partners, ratings.n_columns), partner_vectors, aligned_copy(side.effects[PATTERN].coefficients)
    workers.over(ratings, Pass(_predict_block, (is_in_tail,), filled=(side.prior_means[:-1],), shared=shared))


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
