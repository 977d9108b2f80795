"""`solver="map"`: the paper's objective, minimised one block of parameters at a time.

    Σ logistic loss of (P + S)(Q + T)ᵀ on the rated cells + λ(‖P‖² + ‖S‖² + ‖Q‖² + ‖T‖²)

The users' means hold P + S, their prior means hold each row's S, and their one effect holds each group's S. The items
hold Q and T in the same way.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.attributes import GROUPS
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.priors.covariates import ACTIVITY, Covariates, predicted
from fastmc.factors.side import BIAS_COLUMN, FIRST_FACTOR, Effect, Side
from fastmc.factors.solvers.initialization import spectral_start
from fastmc.factors.solvers.residuals import residual_product
from fastmc.factors.solvers.solver import Setup, Snapshot, Solver, SweepResult
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import sum_partners
from fastmc.runtime.schema import require
from fastmc.runtime.workers import Workers

DEFAULT_RANK = 3
DEFAULT_PENALTY = 2.0

_STEP_SIZES = 1.5, 1.0, 0.25, 0.05  # tried in turn until the objective does not rise; the first sweep starts at 1
_TOLERANCE = 1e-6  # the share of the objective that a further sweep could still gain


class Gradients(NamedTuple):
    """The objective, and its gradients by one side's parameters."""

    objective: float
    by_own_parts: Array
    by_offsets: Array


class GroupedSide:
    """P and S, or Q and T."""

    def __init__(self, side: Side, covariates: Mapping[str, Covariates], workers: Workers) -> None:
        self.side = side
        self._effect_name, self._groups = _one_grouping(covariates)
        self.members = self._groups.transposed(workers)
        side.effects.setdefault(self._effect_name, Effect.zeros(self._groups.n_columns, side.width))

    @property
    def own_parts(self) -> Array:
        return np.asarray(self.side.means - self.side.prior_means)

    @property
    def offsets(self) -> Array:
        """Those of the groups."""
        return self.side.effects[self._effect_name].coefficients

    @property
    def parameters(self) -> list[Array]:
        return [self.side.means, self.side.prior_means, self.offsets]

    def squares(self) -> Array:
        """Each column's share of ‖P‖² + ‖S‖²."""
        own_parts = self.own_parts.astype(np.float64)
        return np.asarray(np.einsum("ij,ij->j", own_parts, own_parts) + (self.offsets**2).sum(axis=0))

    def refit_offsets(self, workers: Workers) -> None:
        """Keep P + S, and divide it so that the penalty is least: s = Σ(p + s) / (members + 1)."""
        sums = sum_partners(self.members, aligned_copy(self.side.means), workers)
        self.offsets[:] = sums / (self.members.counts[:, None] + 1).astype(np.float32)
        self.side.prior_means[:] = predicted(self._groups, self.offsets, workers)


class MapSolver(Solver):
    """Newton steps for P, then S, then Q and T. A sweep that would raise the objective is taken back."""

    name = "map"
    default_max_iter = 500
    has_biases = False
    uses_grades = False
    takes_penalty = True
    loss_name = "Objective"

    def __init__(self, setup: Setup, workers: Workers) -> None:
        self._problem = setup.problem
        self._penalty = setup.penalty or DEFAULT_PENALTY
        self._workers = workers
        self._likelihood = setup.problem.initial_likelihood()
        self._is_first_sweep = setup.resumed is None
        sides = self._initial_sides(setup) if setup.resumed is None else (setup.resumed.users, setup.resumed.items)
        self.users, self.items = (GroupedSide(side, setup.covariates[side.kind], workers) for side in sides)
        if setup.resumed is None:
            self.users.refit_offsets(workers)
            self.items.refit_offsets(workers)

    def sweeps(self) -> Iterator[SweepResult]:
        objective = self.gradients("user").objective
        while True:
            gradients = self._sweep_below(objective)
            if gradients is None:
                yield SweepResult(objective, True)
                continue
            # The curvature is at least 2λ, so no step for the users can gain more than ‖gradient‖² / 4λ.
            possible_gain = float((gradients.by_own_parts**2).sum()) / (4 * self._penalty)
            last_gain = objective - gradients.objective
            objective = gradients.objective
            yield SweepResult(objective, min(last_gain, possible_gain) < _TOLERANCE * objective)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.users.side, self.items.side, self._likelihood)

    @classmethod
    def check_snapshot(cls, snapshot: Snapshot, setup: Setup) -> None:
        for side in snapshot.users, snapshot.items:
            name, groups = _one_grouping(setup.covariates[side.kind])
            sizes = {name: len(effect.coefficients) for name, effect in side.effects.items()}
            require(sizes == {name: groups.n_columns}, f"the {side.kind}s' effects are not those of this fit")

    def gradients(self, kind: Kind) -> Gradients:
        own, other = (self.users, self.items) if kind == "user" else (self.items, self.users)
        problem = self._problem
        partners = aligned_copy(other.side.means)
        residual_sums, loss = residual_product(
            own.side, other.side, problem.ratings_of(kind), problem.liked, partners, self._workers
        )
        return Gradients(
            objective=loss + self._penalty * float(self.users.squares().sum() + self.items.squares().sum()),
            by_own_parts=2 * self._penalty * own.own_parts - residual_sums,
            by_offsets=2 * self._penalty * own.offsets - sum_partners(own.members, residual_sums, self._workers),
        )

    def _initial_sides(self, setup: Setup) -> tuple[Side, Side]:
        rank = setup.rank or setup.older_rank or DEFAULT_RANK
        if setup.older_rank not in (None, rank):
            raise InputError(f'init has rank {setup.older_rank}, and solver="map" cannot change that to {rank}.')
        users = Side.blank("user", self._problem.by_user.n_rows, rank, biases=False)
        items = Side.blank("item", self._problem.by_item.n_rows, rank, biases=False)
        if setup.warm_start is None:
            self._start_cold(users, items)
        else:
            users.means[:] = setup.warm_start.users.means
            items.means[:] = setup.warm_start.items.means
        for side in users, items:
            side.precision[side.factor_columns] = 2 * self._penalty
        return users, items

    def _start_cold(self, users: Side, items: Side) -> None:
        """This model has no biases, so its first two factors start as the biases of a model that has."""
        biased_users = Side.blank("user", len(users), users.rank)
        biased_items = Side.blank("item", len(items), items.rank)
        spectral_start(biased_users, biased_items, self._problem, self._workers)
        columns = [BIAS_COLUMN["item"], BIAS_COLUMN["user"], *range(FIRST_FACTOR, items.rank)][: items.rank]
        users.means[:, users.factor_columns] = biased_users.means[:, columns]
        items.means[:, items.factor_columns] = biased_items.means[:, columns]

    def _sweep_below(self, objective: float) -> Gradients | None:
        """Make the longest sweep that does not raise the objective. If there is none, nothing changes."""
        parameters = [*self.users.parameters, *self.items.parameters]
        backups = [array.copy() for array in parameters]
        step_sizes = _STEP_SIZES[1:] if self._is_first_sweep else _STEP_SIZES
        self._is_first_sweep = False
        for step_size in step_sizes:
            self._sweep(step_size)
            gradients = self.gradients("user")
            if gradients.objective <= objective:
                return gradients
            for array, backup in zip(parameters, backups, strict=True):
                array[:] = backup
        return None

    def _sweep(self, step_size: float) -> None:
        for own, other in (self.users, self.items), (self.items, self.users):
            ratings = self._problem.ratings_of(own.side.kind)
            HalfSweep(
                own.side, other.side, ratings, self._likelihood, self._workers, step_size, updates_variances=False
            ).newton_step()
            own.refit_offsets(self._workers)
        self._balance_columns()

    def _balance_columns(self) -> None:
        """Scaling a column up on one side and down on the other keeps the loss. Equal squares cost the least."""
        user_squares = self.users.squares() + 1e-12
        item_squares = self.items.squares() + 1e-12
        for grouped, ratio in (self.users, item_squares / user_squares), (self.items, user_squares / item_squares):
            for array in grouped.parameters:
                array *= (ratio**0.25).astype(np.float32)


def _one_grouping(covariates: Mapping[str, Covariates]) -> tuple[str, SparseRows]:
    """The paper's model has one group for each row: the caller's, or else its decile of activity."""
    name = GROUPS if GROUPS in covariates else ACTIVITY
    groups = covariates[name]
    if covariates.keys() - {GROUPS, ACTIVITY} or not isinstance(groups, SparseRows) or groups.counts.max() > 1:
        raise InputError('solver="map" takes one group an id, and no features. Use the default solver.')
    return name, groups
