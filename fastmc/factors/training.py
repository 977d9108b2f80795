"""From ratings to a model: set the problem up, step a solver, and gather what it found."""

import itertools
import json
import logging
from dataclasses import dataclass, replace

import numpy as np

from fastmc.data.array_ops import histogram
from fastmc.data.attributes import GROUPS, Attributes, Encoding, aligned
from fastmc.data.conventions import Conventions
from fastmc.data.ids import IdMap
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.data.scale import Scale
from fastmc.errors import InputError
from fastmc.factors.fold_in import with_unrated
from fastmc.factors.history import Times
from fastmc.factors.model import Model, mismatch
from fastmc.factors.population import ACTIVITY, Population
from fastmc.factors.priors.regression import Covariates, count_edges, count_groups
from fastmc.factors.serialization.checkpoint import Checkpoint, digest
from fastmc.factors.side import Side
from fastmc.factors.solvers.map_solver import DEFAULT_PENALTY, DEFAULT_RANK, PenalisedSolver
from fastmc.factors.solvers.solver import Problem, Progress, Sweep, check_room
from fastmc.factors.solvers.variational import AUTOMATIC_RANKS, VariationalSolver
from fastmc.factors.warm_start import carried_over
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

_BASELINE_SWEEPS = 6


@dataclass(frozen=True)
class Settings:
    """The checked parameters of `GS1MC`."""

    solver: str
    rank: int | None
    penalty: float | None
    who_rated_what: bool
    max_iter: int
    seed: int
    allow_unknown: bool


@dataclass(frozen=True)
class Job:
    """What a fit is given, checked."""

    ratings: Ratings
    conventions: Conventions
    attributes: tuple[list[Attributes], list[Attributes]]
    settings: Settings
    older: Model | None
    progress: Progress | None
    checkpoint: FilePath | None

    @property
    def scale(self) -> Scale:
        return self.conventions.scale


class Cast:
    """The rated users, or items, with their covariates."""

    def __init__(self, ids: IdMap, rows: ReadableRows, tables: list[Attributes], allow_unknown: bool) -> None:
        self.ids, self.counts, self.edges = ids, rows.counts, count_edges(rows.counts)
        self.encoding = Encoding({}, {})
        self.attributes: dict[str, Covariates] = {}
        for table in tables:
            if not allow_unknown and (ids.rows_of(table.ids) < 0).all():
                raise mismatch(table.name, table.kind, table.ids, ids.ids)
        if tables:
            known = aligned(tables, ids, np.arange(len(ids)))
            self.encoding = Encoding.learned_from(known)
            self.attributes = self.encoding.covariates(known)

    @property
    def covariates(self) -> dict[str, Covariates]:
        return {ACTIVITY: count_groups(self.counts, self.edges), **self.attributes}

    @property
    def one_grouping(self) -> dict[str, SparseRows]:
        """The paper's model has one group a row: the caller's, or else its decile."""
        groups = self.attributes.get(GROUPS, count_groups(self.counts, self.edges))
        if self.attributes.keys() - {GROUPS} or not isinstance(groups, SparseRows) or groups.counts.max() > 1:
            raise InputError('solver="map" takes one group an id, and no features. Use the default solver.')
        return {GROUPS if self.attributes else ACTIVITY: groups}

    def population(self, side: Side, workers: Workers) -> Population:
        return Population.fitted(self.ids, self.counts, side, self.edges, self.encoding, self.attributes, workers)


def train(job: Job, workers: Workers) -> Model:
    """Fit a model, from the start or from an older one."""
    ratings, scale, attributes, settings, older = job.ratings, job.scale, job.attributes, job.settings, job.older
    check_room(ratings.by_user, settings.rank or (older.users.side.rank if older else AUTOMATIC_RANKS[0]))
    levels = scale.levels(ratings.values)
    by_user, by_item = ratings.by_user.recoded(levels), ratings.by_item.recoded(levels)
    level_counts = np.bincount(levels, ratings.value_counts, scale.n_levels)
    problem = Problem(by_user, by_item, scale.first_like, level_counts, settings.seed)
    users = Cast(ratings.users, by_user, attributes[0], settings.allow_unknown)
    items = Cast(ratings.items, by_item, attributes[1], settings.allow_unknown)
    if older is not None and older.solver != settings.solver:
        raise InputError(f'init was fitted with solver="{older.solver}", and this fit uses "{settings.solver}".')
    start = None if older is None else carried_over(older, ratings, problem, workers)
    checkpoint = None if job.checkpoint is None else Checkpoint(job.checkpoint, _identity(job, users, items))
    terms = (cast.one_grouping if settings.solver == "map" else cast.covariates for cast in (users, items))
    saved, sweeps = checkpoint.load(problem, settings.solver, terms, settings.max_iter) if checkpoint else (None, [])

    solver: VariationalSolver | PenalisedSolver
    if settings.solver == "map":
        rank = settings.rank or (older.users.side.rank if older else DEFAULT_RANK)
        if older and rank != older.users.side.rank:
            raise InputError(f'init has rank {older.users.side.rank}, and solver="map" cannot change that to {rank}.')
        groups, sides = (users.one_grouping, items.one_grouping), (start.users, start.items) if start else None
        solver = PenalisedSolver(problem, groups, rank, settings.penalty or DEFAULT_PENALTY, sides, saved, workers)
    else:
        covariates = users.covariates, items.covariates
        solver = VariationalSolver(problem, covariates, settings.rank, settings.who_rated_what, start, saved, workers)

    del start, saved
    _run(solver, sweeps, job, checkpoint)
    logger.info("fitted %d ratings (%s) at rank %d in %d sweeps", len(ratings), scale, solver.users.rank, len(sweeps))
    fitted = solver.snapshot()
    del solver  # and with it the prior's covariates, before the sides are copied

    model = Model(
        solver=settings.solver,
        conventions=job.conventions,
        users=users.population(fitted.users, workers),
        items=items.population(fitted.items, workers),
        likelihood=fitted.likelihood,
        history=by_user,
        seed=settings.seed,
        losses=[sweep.loss for sweep in sweeps],
        converged=sweeps[-1].converged,
        known_pattern=fitted.pattern,
        times=Times.of(ratings),
        fold_state=None,
        is_spoiled=False,
    )
    return with_unrated(model, attributes, workers)


def biases_only(model: Model, workers: Workers) -> Model:
    """The baseline for a model with a history: biases alone."""
    assert model.history is not None
    liked = (np.arange(model.scale.n_levels) >= model.scale.first_like).astype(np.uint8)
    by_user = model.history.recoded(liked)
    problem = Problem(by_user, by_user.transposed(workers), 1, histogram(by_user.codes, 2), model.seed)
    users, items = Cast(model.users.ids, by_user, [], False), Cast(model.items.ids, problem.by_item, [], False)
    # One group a side carries the overall like rate.
    users.edges = items.edges = np.empty(0, np.int64)
    solver = VariationalSolver(problem, (users.covariates, items.covariates), 0, False, None, None, workers)
    list(itertools.islice(solver.sweeps(), _BASELINE_SWEEPS))
    return replace(
        model,
        users=users.population(solver.users, workers),
        items=items.population(solver.items, workers),
        known_pattern=None,
        fold_state=None,
    )


def _run(
    solver: VariationalSolver | PenalisedSolver, sweeps: list[Sweep], job: Job, checkpoint: Checkpoint | None
) -> None:
    """Add to the sweeps so far, until the fit is done."""
    steps = solver.sweeps()
    while len(sweeps) < job.settings.max_iter and not (sweeps and sweeps[-1].converged):
        sweeps.append(sweep := Sweep(len(sweeps) + 1, *next(steps)))
        logger.debug("sweep %d: loss %.5f", sweep.number, sweep.loss)
        if checkpoint is not None:
            checkpoint.save(solver.snapshot(), sweeps)
        if job.progress is not None:
            job.progress(sweep)


def _identity(job: Job, users: Cast, items: Cast) -> dict[str, str]:
    """All that decides a fit's course, by the names that a refusal gives."""
    settings, older = job.settings, job.older
    return {
        "ratings": digest([job.ratings.by_user, job.ratings.values.astype(np.float64)]),
        "likes or grades": digest([job.scale.levels(job.ratings.values), np.array(job.scale.first_like)]),
        "settings": json.dumps(
            [settings.solver, settings.rank, settings.penalty and float(settings.penalty), settings.who_rated_what]
        ),
        "seed": str(settings.seed),
        "groups or features": digest([*users.attributes.values(), *items.attributes.values()]),
        "init": digest([] if older is None else [older.users.side.factors, older.items.side.factors]),
    }
