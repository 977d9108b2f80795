"""The default solver: a mean and a variance for every factor, under a prior that is learned with them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.pattern import (
    DAMPED_PATTERN,
    EXACT_STEPS,
    PATTERN,
    PATTERN_RANK,
    Pattern,
    pattern_covariates,
    steps_for_covariates,
)
from fastmc.factors.priors.covariates import Covariates, covariates_beside, n_covariates
from fastmc.factors.priors.prior import Prior
from fastmc.factors.priors.regression import RegressionPrior
from fastmc.factors.side import FIRST_FACTOR, Side
from fastmc.factors.solvers.initialization import spectral_start
from fastmc.factors.solvers.monitor import Monitor, sample_size
from fastmc.factors.solvers.rank_policy import RankPolicy, spare_factors
from fastmc.factors.solvers.reseeding import PatternProducts, seed_from_residuals
from fastmc.factors.solvers.schedule import AGE_FOR_PATTERN, Schedule
from fastmc.factors.solvers.solver import Setup, Snapshot, Solver, SweepResult, WarmStart, check_memory_for_fit
from fastmc.runtime import schema
from fastmc.runtime.workers import Workers
from fastmc.sharding.placement import copied_rows

_FIRST_PRECISIONS = 3.0, 3.3  # of the factors, in the first two sweeps
_REVIVED_PRECISION = 75.0  # a factor that is seeded from the pattern starts as its prior mean alone
_RESEEDED_PRECISION = 4.5  # one that is seeded from the residuals is still rough
_RESEEDED_BESIDE_PATTERN = 4  # columns; the pattern gets the others
_FEWEST_TO_REVIVE = 3  # in a cold fit; reviving costs more than a sweep


class VariationalSolver(Solver):
    """Alternates half-sweeps with refits of the priors. For another prior, override `make_prior`."""

    name = "variational"

    def __init__(self, setup: Setup, workers: Workers) -> None:
        self._problem = setup.problem
        self._workers = workers
        self._is_warm = setup.warm_start is not None
        self._ranks = RankPolicy(setup.rank)
        self._wants_pattern = setup.who_rated_what
        self._pattern_steps = EXACT_STEPS if setup.needs_exact_pattern else steps_for_covariates(setup.problem.by_user)
        self._monitor = Monitor(setup.problem, workers)
        self._priors = {
            kind: self.make_prior(covariates_beside(setup.problem.ratings_of(kind), setup.covariates[kind]), workers)
            for kind in KINDS
        }
        self._likelihood = setup.problem.initial_likelihood()
        self._pattern: Pattern | None = None
        self._pattern_covariates: dict[Kind, Array] = {}
        if setup.resumed is not None:
            self._resume(setup.resumed, setup)
        elif setup.warm_start is not None:
            self._start_warm(setup.warm_start, setup)
        else:
            self._start_cold(setup)

    @classmethod
    def fits_core(cls) -> bool:
        """The tail's rows start from the effects of the default prior, which another prior does not have."""
        return cls.make_prior is VariationalSolver.make_prior

    @classmethod
    def takes_shards(cls) -> bool:
        """Another prior may treat a side's arrays as NumPy's."""
        return cls.make_prior is VariationalSolver.make_prior

    def make_prior(self, covariates: Mapping[str, Covariates], workers: Workers) -> Prior:
        """The prior of one side, whose rows have these covariates."""
        return RegressionPrior(covariates, workers)

    def sweeps(self) -> Iterator[SweepResult]:
        schedule = self._schedule
        while True:
            if schedule.age >= AGE_FOR_PATTERN:
                self._add_pattern(None)
            if schedule.age == schedule.pace.revival:
                self._revive()
            self._sweep()
            loss, change = self._monitor.update(self._users, self._items, self._likelihood)
            has_settled = schedule.record_sweep(loss, self._monitor.entropy, change)
            has_grown = self._grow(has_settled)
            yield SweepResult(loss, converged=has_settled and not has_grown)

    def snapshot(self) -> Snapshot:
        schedule = self._schedule.stored()
        return Snapshot(self._users, self._items, self._likelihood, self._pattern, schedule, self._monitor.margins)

    @classmethod
    def check_snapshot(cls, snapshot: Snapshot, setup: Setup) -> None:
        Schedule.from_stored(snapshot.schedule, setup)
        schema.require(len(snapshot.margins) == sample_size(setup.problem.by_user.n_cells), "margins has another size")
        for side in snapshot.users, snapshot.items:
            sizes = {name: n_covariates(values) for name, values in setup.covariates[side.kind].items()}
            if snapshot.pattern is not None:
                sizes[PATTERN] = sizes[DAMPED_PATTERN] = PATTERN_RANK
            fits = all(len(effect.coefficients) == sizes.get(name) for name, effect in side.effects.items())
            schema.require(fits, f"the {side.kind}s' effects are not those of this fit")

    def _start_cold(self, setup: Setup) -> None:
        rank = self._ranks.first_rank()
        self._users = Side.blank("user", self._problem.by_user, rank)
        self._items = Side.blank("item", self._problem.by_item, rank)
        spectral_start(self._users, self._items, self._problem, self._workers)
        self._schedule = Schedule.cold(setup)

    def _start_warm(self, start: WarmStart, setup: Setup) -> None:
        self._schedule = Schedule.warm(setup, start.is_close)
        rank = self._ranks.first_rank(start.users.rank_in_use)
        self._users = start.users.beside(self._problem.by_user).with_rank(rank)
        self._items = start.items.beside(self._problem.by_item).with_rank(rank)
        if start.likelihood is not None:
            self._likelihood.table[:] = start.likelihood.table
        self._add_pattern(start.pattern)
        for side in self._users, self._items:
            self._priors[side.kind].start_from(side)
        self._monitor.update(self._users, self._items, self._likelihood)

    def _resume(self, snapshot: Snapshot, setup: Setup) -> None:
        self._users = snapshot.users.beside(self._problem.by_user)
        self._items = snapshot.items.beside(self._problem.by_item)
        self._likelihood = snapshot.likelihood
        self._schedule = Schedule.from_stored(snapshot.schedule, setup)
        self._monitor.margins[:] = snapshot.margins
        if snapshot.pattern is not None:
            self._use_pattern(snapshot.pattern.beside(self._problem.by_user, self._problem.by_item))
        for side in self._users, self._items:
            if DAMPED_PATTERN in side.effects:
                self._priors[side.kind].start_from(side)

    def _sweep(self) -> None:
        age = self._schedule.age
        step_size = self._schedule.step_size if age else 1.0
        for side, other in (self._users, self._items), (self._items, self._users):
            if age < len(_FIRST_PRECISIONS):
                side.precision[side.factor_columns] = _FIRST_PRECISIONS[age]
            ratings = self._problem.ratings_of(side.kind)
            prior = self._priors[side.kind]
            prior.update_rows(HalfSweep(side, other, ratings, self._likelihood, self._workers, step_size))
            prior.refit(side, other, learns_precisions=age >= self._schedule.pace.precisions)

    def _add_pattern(self, start: Pattern | None) -> None:
        if not self._wants_pattern or self._pattern is not None:
            return
        problem = self._problem
        n_steps = self._pattern_steps if start is None else max(1, self._pattern_steps // 2)
        self._use_pattern(
            Pattern.of(problem.by_user, problem.by_item, problem.seed, self._workers, start, n_steps, problem.counts)
        )

    def _use_pattern(self, pattern: Pattern) -> None:
        self._pattern = pattern
        for kind in KINDS:
            self._pattern_covariates[kind] = pattern_covariates(pattern.vectors(kind))
            self._priors[kind].add_covariates(PATTERN, self._pattern_covariates[kind])

    def _grow(self, has_settled: bool) -> bool:
        """Add factors if even the weakest is useful. Returns whether it did."""
        if not (self._schedule.can_judge_factors and self._ranks.may_grow(self._users.rank, has_settled)):
            return False
        rank = self._ranks.next_rank(self._monitor.gains(self._users, self._items), has_settled)
        if rank == self._users.rank:
            return False
        check_memory_for_fit(self._problem, rank)
        new_columns = FIRST_FACTOR + np.arange(self._users.rank, rank)
        self._users = self._users.with_rank(rank)
        self._items = self._items.with_rank(rank)
        seed_from_residuals(self._users, self._items, new_columns, self._problem, self._workers)
        self._schedule.wait_for_new_factors()
        return True

    def _revive(self) -> None:
        """Give the factors that are switched off a new start."""
        users = self._users
        items = self._items
        columns = FIRST_FACTOR + spare_factors(self._monitor.gains(users, items), self._problem.by_user)
        if len(columns) < (1 if self._is_warm else _FEWEST_TO_REVIVE):
            return
        products = self._pattern_products(columns)
        if self._is_warm:  # a cold fit has only just tried the residuals' directions
            from_residuals = columns if products is None else columns[:_RESEEDED_BESIDE_PATTERN]
            for side in users, items:
                side.clear(from_residuals, _RESEEDED_PRECISION)
            seed_from_residuals(users, items, from_residuals, self._problem, self._workers)
            columns = columns[len(from_residuals) :]
        if products is not None:
            for side in users, items:
                side.clear(columns, _REVIVED_PRECISION)
            products.add_to(users, items, columns, self._monitor.mean_weight)

    def _pattern_products(self, columns: Array) -> PatternProducts | None:
        """Those that could replace the factors in these columns, if they are more than noise."""
        if self._pattern is None or not all(PATTERN in side.effects for side in (self._users, self._items)):
            return None
        items = replace(self._items, factors=copied_rows(self._items.factors))
        items.means[:, columns] = 0
        products = PatternProducts(self._users, items, self._pattern_covariates, self._problem, self._workers)
        return products if products.stand_out(self._monitor.mean_squared_residual) else None
