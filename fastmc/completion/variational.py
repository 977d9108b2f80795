"""The default solver: a mean and a variance for every factor, under a prior that is learned as it goes."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastmc.completion import pattern as patterns
from fastmc.completion.grades import level_table
from fastmc.completion.pattern import Pattern
from fastmc.completion.prior import Covariates, PriorLearner
from fastmc.completion.problem import Problem, Sweep
from fastmc.completion.sample import Sample
from fastmc.completion.seeding import reseed, spectral_start
from fastmc.completion.side import FIRST_FACTOR, START_PRECISION, Side, half_sweep
from fastmc.kernels.compiler import Array
from fastmc.runtime.workers import Workers

AUTOMATIC_RANKS = 14, 30, 62  # each fills whole vectors
WHO_RATED_WHAT = "who rated what"

# The schedule of a cold fit, in sweeps done.
PATTERN_JOINS = 3  # a fit that is cut shorter does not pay for the SVD
PRECISIONS_HELD = 5  # weak factors get to meet the pattern before they can be switched off
RANK_SETTLES = 8

STRIDE = 1.55  # the sides move in turn, so each does well to go past its own optimum
SHORTEST_STRIDE = 0.5
FIRST_PRECISION = 4.5  # the first sweep meets rough factors, and does better with a firmer prior
TOLERANCE = 3e-5  # in nats a rating: how far a sweep may move the predictions of a finished fit
WARM_TOLERANCE = 1e-4
WORTH_GROWING = 2.5e-3  # log-loss that the weakest factor saves
SWITCHED_OFF = 1e-5
REVIVAL_SIZE = 0.2


@dataclass
class Start:
    """An older model's state, in the rows of this problem."""

    users: Side
    items: Side
    level_table: Array | None
    pattern: Pattern | None


class VariationalSolver:
    """Steps through a fit. After any sweep, `users`, `items`, `level_table` and `pattern` are a whole model."""

    def __init__(
        self,
        problem: Problem,
        covariates: tuple[Mapping[str, Covariates], Mapping[str, Covariates]],
        rank: int | None,
        who_rated_what: bool,
        start: Start | None,
        workers: Workers,
    ) -> None:
        self._problem, self._start, self._workers = problem, start, workers
        self._may_grow, self._wants_pattern = rank is None, who_rated_what
        self._learners = PriorLearner(covariates[0], workers), PriorLearner(covariates[1], workers)
        self.pattern: Pattern | None = None
        self.level_table = level_table(problem.level_counts, problem.first_like)
        if start is None:
            rank = AUTOMATIC_RANKS[0] if rank is None else rank
            self.users = Side.blank("user", problem.by_user.n_rows, rank)
            self.items = Side.blank("item", problem.by_item.n_rows, rank)
            spectral_start(self.users, self.items, problem, workers)
            for side in self.users, self.items:
                side.precision[side.factor_columns] = FIRST_PRECISION
        else:
            rank = start.users.rank if rank is None else rank
            self.users, self.items = start.users.with_rank(rank), start.items.with_rank(rank)
            self._resume(start)

    def sweeps(self) -> Iterator[Sweep]:
        """Improve each side in turn, given the other."""
        cold = self._start is None
        age = 0 if cold else RANK_SETTLES  # the sweeps that the newest factors have had
        stride, tolerance, last_move = (STRIDE, TOLERANCE, np.inf) if cold else (1.0, WARM_TOLERANCE, np.inf)
        for number in itertools.count(1):
            if age == PATTERN_JOINS:
                self._add_pattern(None)
            if age == RANK_SETTLES and self._grow():
                age, stride, tolerance = PATTERN_JOINS, STRIDE, TOLERANCE
            sides = (
                (self.users, self.items, self._problem.by_user),
                (self.items, self.users, self._problem.by_item),
            )
            for (side, other, rows), learner in zip(sides, self._learners, strict=True):
                half_sweep(side, other, rows, self.level_table, self._workers, stride=stride if age else 1.0)
                learner.refit(side, learn_factors=age >= PRECISIONS_HELD)
                if age == 0:
                    side.precision[side.factor_columns] = START_PRECISION
            age += 1
            loss, move = self._sample.review(self.users, self.items, self.level_table)
            if age > RANK_SETTLES and move > last_move:  # some rows have begun to swing
                stride = max(SHORTEST_STRIDE, 0.8 * stride)
            last_move = move
            yield Sweep(number, loss, age > RANK_SETTLES and move < tolerance)

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self._problem)

    def _add_pattern(self, start: Pattern | None) -> None:
        if self._wants_pattern and self.pattern is None:
            by_user, by_item = self._problem.by_user, self._problem.by_item
            self.pattern = Pattern.of(by_user, by_item, self._problem.seed, self._workers, start)
            self._learners[0].add(WHO_RATED_WHAT, patterns.covariates(self.pattern.users, by_user.counts))
            self._learners[1].add(WHO_RATED_WHAT, patterns.covariates(self.pattern.items, by_item.counts))

    def _resume(self, start: Start) -> None:
        if start.level_table is not None:
            self.level_table[:] = start.level_table
        self._add_pattern(start.pattern)
        for side, learner in zip((self.users, self.items), self._learners, strict=True):
            learner.adopt(side)
        off = self._sample.gains(self.users, self.items) < SWITCHED_OFF
        if off.any():
            for side in self.users, self.items:
                precisions = side.precision[side.factor_columns]
                precisions[off] = np.minimum(precisions[off], precisions[~off].max(initial=precisions.min()))
            columns = FIRST_FACTOR + np.flatnonzero(off)
            reseed(self.users, self.items, columns, REVIVAL_SIZE, self._problem, self._workers)

    def _grow(self) -> bool:
        """Add factors if even the weakest earns its place."""
        old = self.users.rank
        new = next((rank for rank in AUTOMATIC_RANKS if rank > old), None)
        if (
            not self._may_grow
            or new is None
            or self._sample.gains(self.users, self.items).min() < WORTH_GROWING
        ):
            return False
        self.users, self.items = self.users.with_rank(new), self.items.with_rank(new)
        reseed(self.users, self.items, FIRST_FACTOR + np.arange(old, new), 1.0, self._problem, self._workers)
        return True
