"""The default solver: a mean and a variance for every factor, under a prior that is learned with them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.pattern import PATTERN_RANK, WHO_RATED_WHAT, Pattern, pattern_covariates
from fastmc.factors.priors.covariates import Covariates, n_covariates
from fastmc.factors.priors.prior import Prior
from fastmc.factors.priors.regression import RegressionPrior
from fastmc.factors.side import FIRST_FACTOR, START_PRECISION, Side
from fastmc.factors.solvers.initialization import spectral_start
from fastmc.factors.solvers.monitor import Monitor, sample_size
from fastmc.factors.solvers.reseeding import seed_from_pattern, seed_from_residuals
from fastmc.factors.solvers.solver import Setup, Snapshot, Solver, SweepResult, WarmStart, check_memory_for_fit
from fastmc.runtime import schema
from fastmc.runtime.workers import Workers

AUTOMATIC_RANKS = 14, 30, 62  # with the two biases, each fills whole vectors

# The schedule goes by the age of the newest factors, in sweeps. A warm start enters at _AGE_TO_REVISE.
_AGE_FOR_PATTERN = 3  # a fit that is cut shorter does not pay for the SVD
_AGE_FOR_PRECISIONS = 4  # weak factors get the pattern's help before they can be switched off
_AGE_TO_REVISE = 9  # factors are added or revived
_AGE_TO_STOP = 12

_SEED_PRECISION = 4.5  # for factors that have just been seeded, and are still rough
_STEP_SIZE = 1.55  # over-relaxation: the sides move in turn, so each does well to go past its own optimum
_STEP_DECAY = 0.8  # each time that rows begin to oscillate
_MIN_STEP_SIZE = 0.5

# These are in nats for each rating.
_TOLERANCE = 3e-5  # how much a sweep may change the predictions of a finished fit
_CLOSE_START_TOLERANCE = 4e-3  # after a close warm start, only the revived factors still move
_GAIN_TO_GROW = 2.5e-3  # the rank grows if even the weakest factor saves this much
_GAIN_WHEN_OFF = 2e-4  # a factor that saves less is switched off

_STORED_SCHEDULE: schema.Schema = {
    "age": schema.whole(1),
    "tolerance": schema.number(1e-9, 0.1),
    "stride": schema.number(0.1, 2),  # the step size; from 2 on, the steps diverge
    "last_move": schema.number(0, 1e30),
}


@dataclass
class _Schedule:
    age: int
    tolerance: float
    step_size: float = _STEP_SIZE
    last_change: float = math.inf

    @classmethod
    def from_stored(cls, stored: Mapping[str, float]) -> "_Schedule":
        return cls(int(stored["age"]), stored["tolerance"], stored["stride"], stored["last_move"])

    def stored(self) -> dict[str, float]:
        return {"age": self.age, "tolerance": self.tolerance, "stride": self.step_size, "last_move": self.last_change}


class VariationalSolver(Solver):
    """Alternates half-sweeps with refits of the priors. For another prior, override `make_prior`."""

    name = "variational"

    def __init__(self, setup: Setup, workers: Workers) -> None:
        self._problem = setup.problem
        self._workers = workers
        self._is_warm = setup.warm_start is not None
        self._may_grow = setup.rank is None
        self._wants_pattern = setup.who_rated_what
        self._monitor = Monitor(setup.problem, workers)
        self._priors = {kind: self.make_prior(setup.covariates[kind], workers) for kind in KINDS}
        self._likelihood = setup.problem.initial_likelihood()
        self._pattern: Pattern | None = None
        self._pattern_covariates: dict[Kind, Array] = {}
        if setup.resumed is not None:
            self._resume(setup.resumed)
        elif setup.warm_start is not None:
            self._start_warm(setup.warm_start, setup)
        else:
            self._start_cold(AUTOMATIC_RANKS[0] if setup.rank is None else setup.rank)

    def make_prior(self, covariates: Mapping[str, Covariates], workers: Workers) -> Prior:
        """The prior of one side, whose rows have these covariates."""
        return RegressionPrior(covariates, workers)

    def sweeps(self) -> Iterator[SweepResult]:
        schedule = self._schedule
        while True:
            if schedule.age == _AGE_FOR_PATTERN:
                self._add_pattern(None)
            if schedule.age == _AGE_TO_REVISE:
                self._revise_factors()
            self._sweep()
            schedule.age += 1
            loss, change = self._monitor.update(self._users, self._items, self._likelihood)
            may_stop = schedule.age >= _AGE_TO_STOP
            if may_stop and change > schedule.last_change:  # some rows have begun to oscillate
                schedule.step_size = max(_MIN_STEP_SIZE, _STEP_DECAY * schedule.step_size)
            schedule.last_change = change
            yield SweepResult(loss, may_stop and change < schedule.tolerance)

    def snapshot(self) -> Snapshot:
        schedule = self._schedule.stored()
        return Snapshot(self._users, self._items, self._likelihood, self._pattern, schedule, self._monitor.margins)

    @classmethod
    def check_snapshot(cls, snapshot: Snapshot, setup: Setup) -> None:
        schema.check_document(snapshot.schedule, _STORED_SCHEDULE, "schedule")
        schema.require(len(snapshot.margins) == sample_size(setup.problem.by_user.n_cells), "margins has another size")
        for side in snapshot.users, snapshot.items:
            sizes = {name: n_covariates(values) for name, values in setup.covariates[side.kind].items()}
            if snapshot.pattern is not None:
                sizes[WHO_RATED_WHAT] = PATTERN_RANK
            fits = all(len(effect.coefficients) == sizes.get(name) for name, effect in side.effects.items())
            schema.require(fits, f"the {side.kind}s' effects are not those of this fit")

    def _start_cold(self, rank: int) -> None:
        self._users = Side.blank("user", self._problem.by_user.n_rows, rank)
        self._items = Side.blank("item", self._problem.by_item.n_rows, rank)
        spectral_start(self._users, self._items, self._problem, self._workers)
        self._schedule = _Schedule(0, _TOLERANCE)

    def _start_warm(self, start: WarmStart, setup: Setup) -> None:
        is_close = start.is_close and _has_same_structure(start, setup)
        self._schedule = _Schedule(_AGE_TO_REVISE, _CLOSE_START_TOLERANCE if is_close else _TOLERANCE)
        rank = start.users.rank if setup.rank is None else setup.rank
        self._users = start.users.with_rank(rank)
        self._items = start.items.with_rank(rank)
        if start.likelihood is not None:
            self._likelihood.table[:] = start.likelihood.table
        self._add_pattern(start.pattern)
        for side in self._users, self._items:
            self._priors[side.kind].start_from(side)
        self._monitor.update(self._users, self._items, self._likelihood)

    def _resume(self, snapshot: Snapshot) -> None:
        self._users = snapshot.users
        self._items = snapshot.items
        self._likelihood = snapshot.likelihood
        self._schedule = _Schedule.from_stored(snapshot.schedule)
        self._monitor.margins[:] = snapshot.margins
        if snapshot.pattern is not None:
            self._use_pattern(snapshot.pattern)

    def _sweep(self) -> None:
        age = self._schedule.age
        step_size = self._schedule.step_size if age else 1.0
        for side, other in (self._users, self._items), (self._items, self._users):
            if age <= 1:
                side.precision[side.factor_columns] = START_PRECISION if age else _SEED_PRECISION
            ratings = self._problem.ratings_of(side.kind)
            prior = self._priors[side.kind]
            prior.update_rows(HalfSweep(side, other, ratings, self._likelihood, self._workers, step_size))
            prior.refit(side, other, learns_precisions=age >= _AGE_FOR_PRECISIONS)

    def _add_pattern(self, start: Pattern | None) -> None:
        if self._wants_pattern and self._pattern is None:
            problem = self._problem
            self._use_pattern(Pattern.of(problem.by_user, problem.by_item, problem.seed, self._workers, start))

    def _use_pattern(self, pattern: Pattern) -> None:
        self._pattern = pattern
        for kind, vectors in zip(KINDS, (pattern.users, pattern.items), strict=True):
            covariates = pattern_covariates(vectors, self._problem.ratings_of(kind).counts)
            self._pattern_covariates[kind] = covariates
            self._priors[kind].add_covariates(WHO_RATED_WHAT, covariates)

    def _revise_factors(self) -> None:
        """Add factors if even the weakest is useful. Otherwise, revive those that are switched off."""
        gains = self._monitor.gains(self._users, self._items)
        higher_rank = next((rank for rank in AUTOMATIC_RANKS if rank > self._users.rank), None)
        if self._may_grow and higher_rank and gains.min() > _GAIN_TO_GROW:
            self._grow(higher_rank)
        else:
            self._revive(FIRST_FACTOR + np.flatnonzero(gains < _GAIN_WHEN_OFF))

    def _grow(self, rank: int) -> None:
        check_memory_for_fit(self._problem.by_user, rank)
        new_columns = FIRST_FACTOR + np.arange(self._users.rank, rank)
        self._users = self._users.with_rank(rank)
        self._items = self._items.with_rank(rank)
        seed_from_residuals(self._users, self._items, new_columns, self._problem, self._workers)
        self._schedule.age = _AGE_FOR_PATTERN
        self._schedule.tolerance = _TOLERANCE

    def _revive(self, columns: Array) -> None:
        users = self._users
        items = self._items
        uses_pattern = self._pattern is not None and all(WHO_RATED_WHAT in side.effects for side in (users, items))
        if not len(columns) or not (self._is_warm or uses_pattern):
            return
        for side in users, items:
            side.clear(columns, _SEED_PRECISION)
        if self._is_warm:  # a cold fit has only just tried these directions
            seed_from_residuals(users, items, columns, self._problem, self._workers)
        if uses_pattern:
            weight = self._monitor.mean_weight
            seed_from_pattern(users, items, columns, self._pattern_covariates, weight, self._problem, self._workers)


def _has_same_structure(start: WarmStart, setup: Setup) -> bool:
    """Whether the start has this fit's rank and terms of the prior, so that nothing must be learned anew."""
    pattern_term = {WHO_RATED_WHAT} if setup.who_rated_what else set()
    has_same_terms = all(
        side.effects.keys() == setup.covariates[side.kind].keys() | pattern_term for side in (start.users, start.items)
    )
    return has_same_terms and setup.rank in (None, start.users.rank)
