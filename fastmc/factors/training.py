"""From ratings to a model: set up the problem, run a solver, and gather what it found."""

import itertools
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import Kind
from fastmc.data.attributes import Attributes
from fastmc.data.conventions import Conventions
from fastmc.data.ratings import Ratings
from fastmc.data.scale import Scale
from fastmc.errors import InputError
from fastmc.factors.core import Core, find_core
from fastmc.factors.history import Times, in_memory
from fastmc.factors.model import Model
from fastmc.factors.neighbour_correction import suits_neighbours
from fastmc.factors.pattern import CorePattern, Counts
from fastmc.factors.population import RatedIds
from fastmc.factors.serialization.checkpoint import Checkpoint, digest
from fastmc.factors.solvers.rank_policy import DEFAULT_RANK
from fastmc.factors.solvers.solver import Problem, Progress, Setup, Snapshot, Solver, Sweep, check_memory_for_fit
from fastmc.factors.solvers.variational import VariationalSolver
from fastmc.factors.tail import add_tail
from fastmc.factors.warm_start import warm_start_from
from fastmc.io.store.stored_rows import check_copies_agree
from fastmc.picks.holder import Picks
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

_BASELINE_SWEEPS = 6


@dataclass(frozen=True)
class Settings:
    """The checked parameters of an estimator."""

    solver: type[Solver]
    rank: int | None
    penalty: float | None
    who_rated_what: bool
    max_iter: int
    seed: int
    allow_unknown: bool
    needs_exact_pattern: bool = False  # the SVD of who rated what must be accurate, and cover every row


@dataclass(frozen=True)
class Job:
    """The checked arguments of a fit."""

    ratings: Ratings
    conventions: Conventions
    attributes: Mapping[Kind, list[Attributes]]
    settings: Settings
    older: Model | None
    progress: Progress | None
    checkpoint: FilePath | None

    @property
    def scale(self) -> Scale:
        return self.conventions.scale

    def problem(self) -> Problem:
        """The ratings as levels."""
        levels = self.scale.levels(self.ratings.values)
        return Problem(
            by_user=self.ratings.by_user.recoded(levels),
            by_item=self.ratings.by_item.recoded(levels),
            first_like=self.scale.first_like,
            level_counts=np.bincount(levels, self.ratings.value_counts, self.scale.n_levels),
            seed=self.settings.seed,
            counts=Counts(self.ratings.by_user.counts, self.ratings.by_item.counts),
        )


class _Solution(NamedTuple):
    fitted: Snapshot
    sweeps: list[Sweep]
    changed_share: float  # of the ratings, since the last thorough fit


def train(job: Job, workers: Workers) -> Model:
    """Fit a model, from the start or from an older one."""
    ratings = job.ratings
    settings = job.settings
    problem = job.problem()
    users = RatedIds.of(ratings.users, problem.by_user.counts, job.attributes["user"], settings.allow_unknown)
    items = RatedIds.of(ratings.items, problem.by_item.counts, job.attributes["item"], settings.allow_unknown)
    for use in [*users.encoding.feature_uses("user"), *items.encoding.feature_uses("item")]:
        logger.info("%s", use)
    checkpoint = None if job.checkpoint is None else Checkpoint(job.checkpoint, _identity(job, users, items))
    core = _core_to_fit(settings, problem, checkpoint)
    history = problem.by_user
    if settings.solver.takes_shards():
        problem = problem.sharded(workers)
    check_memory_for_fit(problem, settings.rank or _older_rank(job) or DEFAULT_RANK, core)
    ids: dict[Kind, RatedIds] = {"user": users, "item": items}
    fitted, sweeps, changed_share = _solve(job, problem, ids, core, checkpoint, workers)
    if core is None:
        _add_unknown_rows(fitted)
    else:
        add_tail(fitted, ids, core, problem, workers)
    fitted.pattern = fitted.pattern and fitted.pattern.fetched_rounded()
    if settings.rank is not None:
        fitted.users = fitted.users.padded(settings.rank)
        fitted.items = fitted.items.padded(settings.rank)
    logger.info(
        "fitted %d ratings (%s) at rank %d in %d sweeps", len(ratings), job.scale, fitted.users.rank, len(sweeps)
    )
    model = Model(
        solver=settings.solver.name,
        conventions=job.conventions,
        users=users.population(fitted.users, workers),
        items=items.population(fitted.items, workers),
        likelihood=fitted.likelihood,
        history=history,
        seed=settings.seed,
        losses=[sweep.loss for sweep in sweeps],
        converged=sweeps[-1].converged,
        known_pattern=CorePattern(fitted.pattern, core) if fitted.pattern and core else fitted.pattern,
        times=Times.of(ratings),
        picks=Picks.none(),
        fold_state=None,
        is_spoiled=False,
        changed_since_thorough_fit=changed_share,
        uses_neighbours=bool(fitted.users.variances[0].any()) and suits_neighbours(history, sweeps[-1].loss),
    )
    if model.uses_neighbours:  # its predictions read the history, and must not need a store
        check_copies_agree(ratings.by_user, ratings.by_item, workers)
        model.history, model.times = in_memory(history, model.times)
    model = _with_unrated_ids(model, job.attributes, workers)
    assert model.events is not None
    model.picks = Picks.of(model.events, settings.seed, model.pick_features(job.attributes))
    return model


def biases_only(model: Model, workers: Workers) -> Model:
    """The baseline for a model with a history: biases alone."""
    assert model.history is not None
    is_like = (np.arange(model.scale.n_levels) >= model.scale.first_like).astype(np.uint8)
    by_user = model.history.recoded(is_like)
    by_item = by_user.transposed(workers)
    counts = Counts(by_user.counts, by_item.counts)
    problem = Problem(by_user, by_item, 1, by_user.code_counts(2), model.seed, counts)
    # Without edges, each side is one group, which carries the overall like rate.
    users = RatedIds(model.users.ids, by_user.counts, count_edges=np.empty(0, np.int64))
    items = RatedIds(model.items.ids, problem.by_item.counts, count_edges=np.empty(0, np.int64))
    setup = Setup(problem, {"user": users.covariates, "item": items.covariates}, rank=0, who_rated_what=False)
    solver = VariationalSolver(setup, workers)
    list(itertools.islice(solver.sweeps(), _BASELINE_SWEEPS))
    fitted = solver.snapshot()
    _add_unknown_rows(fitted)
    return replace(
        model,
        users=users.population(fitted.users, workers),
        items=items.population(fitted.items, workers),
        known_pattern=None,
        fold_state=None,
        uses_neighbours=False,
    )


def _core_to_fit(settings: Settings, problem: Problem, checkpoint: Checkpoint | None) -> Core | None:
    """None stands for the whole table."""
    if not settings.solver.fits_core() or settings.needs_exact_pattern or (checkpoint and checkpoint.holds_all_rows()):
        return None
    return find_core(*problem.counts)


def _add_unknown_rows(fitted: Snapshot) -> None:
    fitted.users = fitted.users.grown(len(fitted.users) + 1)
    fitted.items = fitted.items.grown(len(fitted.items) + 1)


def _solve(
    job: Job,
    problem: Problem,
    ids: Mapping[Kind, RatedIds],
    core: Core | None,
    checkpoint: Checkpoint | None,
    workers: Workers,
) -> _Solution:
    """The solver's working memory is freed on return, before the sides are copied into the model."""
    settings = job.settings
    if core is not None:
        problem = problem.of_core(core, workers)
    setup = Setup(
        problem=problem,
        covariates={kind: ids[kind].covariates_of(core.rows(kind)) if core else ids[kind].covariates for kind in ids},
        rank=settings.rank,
        penalty=settings.penalty,
        who_rated_what=settings.who_rated_what,
        needs_exact_pattern=settings.needs_exact_pattern,
        older_rank=_older_rank(job),
    )
    start = None if job.older is None else warm_start_from(job.older, job.ratings, core, setup, workers)
    changed_share = (start and start.changed_share) or 0.0
    setup = replace(setup, warm_start=start)
    resumed, sweeps = (None, []) if checkpoint is None else checkpoint.load(settings.solver, setup, settings.max_iter)
    solver = settings.solver(replace(setup, resumed=resumed), workers)
    del setup, start, resumed  # they hold a copy of the factors

    results = solver.sweeps()
    while len(sweeps) < settings.max_iter and not (sweeps and sweeps[-1].converged):
        sweep = Sweep(len(sweeps) + 1, *next(results))
        sweeps.append(sweep)
        logger.debug("sweep %d: loss %.5f", sweep.number, sweep.loss)
        if checkpoint is not None:
            checkpoint.save(solver.snapshot(), sweeps, is_core=core is not None)
        if job.progress is not None:
            job.progress(sweep)
    return _Solution(solver.snapshot(), sweeps, changed_share)


def _older_rank(job: Job) -> int | None:
    if job.older is None:
        return None
    if job.older.solver != job.settings.solver.name:
        raise InputError(
            f'init was fitted with solver="{job.older.solver}", and this fit uses "{job.settings.solver.name}".'
        )
    return job.older.users.side.rank


def _with_unrated_ids(model: Model, attributes: Mapping[Kind, list[Attributes]], workers: Workers) -> Model:
    """The model, and the ids that only its tables of attributes name."""
    if not any(attributes.values()):
        return model
    grown = model.with_ids({kind: [table.ids for table in tables] for kind, tables in attributes.items()})
    for kind, tables in attributes.items():
        new_rows = np.arange(len(model.population(kind)), len(grown.population(kind)))
        if len(new_rows):
            grown.population(kind).set_attributes(tables, new_rows, workers)
    return grown


def _identity(job: Job, users: RatedIds, items: RatedIds) -> dict[str, str]:
    """All that decides the course of a fit. The keys are stored, and a refusal names them."""
    settings = job.settings
    older = job.older
    penalty = settings.penalty and float(settings.penalty)
    return {
        "ratings": digest([job.ratings.by_user, job.ratings.values.astype(np.float64)]),
        "likes or grades": digest([job.scale.levels(job.ratings.values), np.array(job.scale.first_like)]),
        "settings": json.dumps([settings.solver.name, settings.rank, penalty, settings.who_rated_what]),
        "seed": str(settings.seed),
        "groups or features": digest([*users.attributes.values(), *items.attributes.values()]),
        "init": digest([] if older is None else [older.users.side.factors, older.items.side.factors]),
    }
