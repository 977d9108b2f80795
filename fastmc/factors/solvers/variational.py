"""The default solver: a mean and a variance for every factor, under a prior that is learned as it goes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.factors import pattern as patterns
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import WHO_RATED_WHAT, Pattern
from fastmc.factors.priors.regression import Covariates, PriorLearner, faintness_of
from fastmc.factors.serialization.checkpoint import Snapshot
from fastmc.factors.side import FIRST_FACTOR, START_PRECISION, Side, half_sweep
from fastmc.factors.solvers import initialization
from fastmc.factors.solvers.monitor import Sample
from fastmc.factors.solvers.solver import Problem, Step, check_room
from fastmc.factors.warm_start import Start
from fastmc.runtime.workers import Workers

AUTOMATIC_RANKS = 14, 30, 62  # each fills whole vectors

# The schedule, by the age of the newest factors in sweeps. A warm start enters at GROWN_UP.
PATTERN_JOINS = 3  # a fit that is cut shorter does not pay for the SVD
PRECISIONS_LEARNED = 4  # so weak factors meet the pattern before they can be switched off
GROWN_UP = 9  # factors are added or revived
MAY_STOP = 12

FIRM_PRECISION = 4.5  # for factors that have just been seeded, and are rough
STRIDE = 1.55  # the sides move in turn, so each does well to go past its own optimum
SHORTEST_STRIDE = 0.5

# In nats a rating.
TOLERANCE = 3e-5  # how far a sweep may move the predictions of a finished fit
WARM_TOLERANCE = 4e-3  # of a start that is nearly there: what still moves is the revived factors
WORTH_GROWING = 2.5e-3  # what the weakest factor must save
SWITCHED_OFF = 2e-4


@dataclass
class Schedule:
    age: int  # of the newest factors, in sweeps
    tolerance: float
    stride: float
    last_move: float


class VariationalSolver:
    """Steps through a fit. After any sweep, `users`, `items`, `likelihood` and `pattern` are a whole model."""

    def __init__(
        self,
        problem: Problem,
        covariates: tuple[Mapping[str, Covariates], Mapping[str, Covariates]],
        rank: int | None,
        who_rated_what: bool,
        start: Start | None,
        saved: Snapshot | None,
        workers: Workers,
    ) -> None:
        self._problem, self._workers, self._sample = problem, workers, Sample(problem, workers)
        self._is_warm, self._may_grow, self._wants_pattern = start is not None, rank is None, who_rated_what
        self._learners = PriorLearner(covariates[0], workers), PriorLearner(covariates[1], workers)
        is_close = start is not None and start.is_close and _has_same_shape(start, covariates, rank, who_rated_what)
        tolerance = WARM_TOLERANCE if is_close else TOLERANCE
        self._schedule = Schedule(GROWN_UP if self._is_warm else 0, tolerance, STRIDE, math.inf)
        self._pattern_covariates: list[Array] = []
        self.pattern: Pattern | None = None
        self.likelihood = Likelihood.from_counts(problem.level_counts, problem.first_like)
        if saved is not None:
            self._restore(saved)
        elif start is None:
            rank = AUTOMATIC_RANKS[0] if rank is None else rank
            self.users = Side.blank("user", problem.by_user.n_rows, rank)
            self.items = Side.blank("item", problem.by_item.n_rows, rank)
            initialization.spectral_start(self.users, self.items, problem, workers)
        else:
            rank = start.users.rank if rank is None else rank
            self.users, self.items = start.users.with_rank(rank), start.items.with_rank(rank)
            self._warm_up(start)

    def sweeps(self) -> Iterator[Step]:
        """Improve each side in turn, given the other, on the schedule."""
        now = self._schedule
        while True:
            if now.age == PATTERN_JOINS:
                self._add_pattern(None)
            if now.age == GROWN_UP and self._revise_factors():
                now.age, now.tolerance = PATTERN_JOINS, TOLERANCE
            self._sweep(now.age, now.stride)
            now.age += 1
            loss, move = self._sample.review(self.users, self.items, self.likelihood)
            if now.age >= MAY_STOP and move > now.last_move:  # some rows have begun to swing
                now.stride = max(SHORTEST_STRIDE, 0.8 * now.stride)
            now.last_move = move
            yield Step(loss, now.age >= MAY_STOP and move < now.tolerance)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.users, self.items, self.likelihood, self.pattern, vars(self._schedule).copy(), self._sample.margins
        )

    def _sweep(self, age: int, stride: float) -> None:
        turns = ((self.users, self.items, self._problem.by_user), (self.items, self.users, self._problem.by_item))
        for (side, other, rows), learner in zip(turns, self._learners, strict=True):
            if age <= 1:
                side.precision[side.factor_columns] = START_PRECISION if age else FIRM_PRECISION
            half_sweep(side, other, rows, self.likelihood, self._workers, stride=stride if age else 1.0)
            learner.refit(side, age >= PRECISIONS_LEARNED, faintness_of(self.users, self.items))

    def _add_pattern(self, start: Pattern | None) -> None:
        if not self._wants_pattern or self.pattern is not None:
            return
        self._use_pattern(
            Pattern.of(self._problem.by_user, self._problem.by_item, self._problem.seed, self._workers, start)
        )

    def _use_pattern(self, pattern: Pattern) -> None:
        self.pattern, rows = pattern, (self._problem.by_user, self._problem.by_item)
        for learner, vectors, its in zip(self._learners, (pattern.users, pattern.items), rows, strict=True):
            self._pattern_covariates.append(patterns.covariates(vectors, its.counts))
            learner.add(WHO_RATED_WHAT, self._pattern_covariates[-1])

    def _warm_up(self, start: Start) -> None:
        if start.likelihood is not None:
            self.likelihood.table[:] = start.likelihood.table
        self._add_pattern(start.pattern)
        for side, learner in zip((self.users, self.items), self._learners, strict=True):
            learner.adopt(side)
        self._sample.review(self.users, self.items, self.likelihood)

    def _restore(self, saved: Snapshot) -> None:
        self.users, self.items, self.likelihood = saved.users, saved.items, saved.likelihood
        self._schedule = Schedule(
            int(saved.schedule["age"]), *(saved.schedule[name] for name in ("tolerance", "stride", "last_move"))
        )
        self._sample.margins[:] = saved.margins
        if saved.pattern is not None:
            self._use_pattern(saved.pattern)

    def _revise_factors(self) -> bool:
        """Add factors if even the weakest earns its place, and say so. Else revive those that are switched off."""
        problem, workers, rank = self._problem, self._workers, self.users.rank
        gains = self._sample.gains(self.users, self.items)
        higher = next((option for option in AUTOMATIC_RANKS if option > rank), None)
        if self._may_grow and higher and gains.min() > WORTH_GROWING:
            check_room(problem.by_user, higher)
            self.users, self.items = self.users.with_rank(higher), self.items.with_rank(higher)
            initialization.seed_from_residuals(
                self.users, self.items, FIRST_FACTOR + np.arange(rank, higher), problem, workers
            )
            return True

        off = FIRST_FACTOR + np.flatnonzero(gains < SWITCHED_OFF)
        if len(off) and (self._is_warm or self._pattern_covariates):
            for side in self.users, self.items:
                side.clear(off, FIRM_PRECISION)
            if self._is_warm:  # a cold fit has only just tried these
                initialization.seed_from_residuals(self.users, self.items, off, problem, workers)
            if self._pattern_covariates:
                covariates, weight = self._pattern_covariates, self._sample.mean_weight
                initialization.seed_from_pattern(self.users, self.items, off, covariates, weight, problem, workers)
        return False


def _has_same_shape(
    start: Start, covariates: tuple[Mapping[str, Covariates], ...], rank: int | None, who_rated_what: bool
) -> bool:
    """Whether the start has this fit's rank and terms of the prior, so that nothing must be learned anew."""
    pattern_term = {WHO_RATED_WHAT} if who_rated_what else set()
    sides = zip((start.users, start.items), covariates, strict=True)
    return rank in (None, start.users.rank) and all(
        side.effects.keys() == terms.keys() | pattern_term for side, terms in sides
    )
