"""`solver="map"`: the paper's objective, minimised a block at a time.

    Σ logistic loss of (P + S)(Q + T)ᵀ on the rated cells + λ(‖P‖² + ‖S‖² + ‖Q‖² + ‖T‖²)

A side's means hold P + S, its prior means each row's S, and its one effect the groups' S.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.priors.regression import predicted
from fastmc.factors.serialization.checkpoint import Snapshot
from fastmc.factors.side import Side, blank_effect, half_sweep, residual_product
from fastmc.factors.solvers.initialization import spectral_start
from fastmc.factors.solvers.solver import Problem, Step
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import sum_partners
from fastmc.runtime.workers import Workers

DEFAULT_RANK, DEFAULT_PENALTY = 3, 2.0

_STRIDES = 1.5, 1.0, 0.25, 0.05  # tried in turn until the objective does not rise; the first sweep starts at 1
_TOLERANCE = 1e-6  # of the objective: what a further sweep could still gain


@dataclass
class Block:
    """P and S, or Q and T."""

    side: Side
    rows: ReadableRows
    effect_name: str
    groups: SparseRows  # each row's group, if it has one
    members: SparseRows

    @property
    def own_parts(self) -> Array:
        return np.asarray(self.side.means - self.side.prior_means)

    @property
    def offsets(self) -> Array:
        return self.side.effects[self.effect_name].coefficients

    def squares(self) -> Array:
        """Each column's share of ‖P‖² + ‖S‖²."""
        own = self.own_parts.astype(np.float64)
        return np.asarray(np.einsum("ij,ij->j", own, own) + (self.offsets**2).sum(axis=0))

    def split(self, workers: Workers) -> None:
        """Keep P + S, and divide it so that the penalty is least: s = Σ(p + s) / (members + 1)."""
        sums = sum_partners(self.members, aligned_copy(self.side.means), workers)
        self.offsets[:] = sums / (self.members.counts[:, None] + 1).astype(np.float32)
        self.side.prior_means[:] = predicted(self.groups, self.offsets, workers)


class PenalisedSolver:
    """Steps through a fit, like `VariationalSolver`."""

    pattern = None

    def __init__(
        self,
        problem: Problem,
        groups: tuple[Mapping[str, SparseRows], Mapping[str, SparseRows]],
        rank: int,
        penalty: float,
        start: tuple[Side, Side] | None,
        saved: Snapshot | None,
        workers: Workers,
    ) -> None:
        self._problem, self._penalty, self._workers = problem, penalty, workers
        self.likelihood = Likelihood.from_counts(problem.level_counts, problem.first_like)
        self.users = Side.blank("user", problem.by_user.n_rows, rank, biases=False)
        self.items = Side.blank("item", problem.by_item.n_rows, rank, biases=False)
        self._strides = _STRIDES if saved is not None else _STRIDES[1:]
        if saved is not None:
            self.users, self.items = saved.users, saved.items
        elif start is None:
            self._start_cold()
        else:
            self.users.means[:], self.items.means[:] = start[0].means, start[1].means
        self.blocks = []
        for side, rows, its in (self.users, problem.by_user, groups[0]), (self.items, problem.by_item, groups[1]):
            ((name, memberships),) = its.items()
            self.blocks.append(Block(side, rows, name, memberships, memberships.transposed(workers)))
            if saved is None:
                side.precision[side.factor_columns] = 2 * penalty
                side.effects[name] = blank_effect(memberships.n_columns, side.width)
                self.blocks[-1].split(workers)

    def sweeps(self) -> Iterator[Step]:
        """Newton steps for P, then S, then Q and T. A sweep that would raise the objective is taken back."""
        objective, _, _ = self.gradients(0)
        while True:
            before = [array.copy() for array in self._state()]
            strides, self._strides = self._strides, _STRIDES
            for stride in strides:
                self._sweep(stride)
                reached, own_gradient, _ = self.gradients(0)
                if reached <= objective:
                    break
                for array, copy in zip(self._state(), before, strict=True):
                    array[:] = copy
            else:
                yield Step(objective, True)
                continue
            # With curvature at least 2λ, no step for the users can gain more than ‖gradient‖² / 4λ.
            within_reach = float((own_gradient**2).sum()) / (4 * self._penalty)
            converged = min(objective - reached, within_reach) < _TOLERANCE * reached
            objective = reached
            yield Step(objective, converged)

    def snapshot(self) -> Snapshot:
        return Snapshot(self.users, self.items, self.likelihood)

    def gradients(self, which: int) -> tuple[float, Array, Array]:
        """The objective, and its gradients by P and S (0) or by Q and T (1)."""
        block, other, workers = self.blocks[which], self.blocks[1 - which].side, self._workers
        partners = aligned_copy(other.means)
        pulls, loss = residual_product(block.side, other, block.rows, self._problem.liked, partners, workers)
        return (
            loss + self._penalty * float(sum(each.squares().sum() for each in self.blocks)),
            2 * self._penalty * block.own_parts - pulls,
            2 * self._penalty * block.offsets - sum_partners(block.members, pulls, workers),
        )

    def _state(self) -> list[Array]:
        return [array for block in self.blocks for array in (block.side.factors, block.side.prior_means, block.offsets)]

    def _sweep(self, stride: float) -> None:
        for block, other in zip(self.blocks, (self.items, self.users), strict=True):
            half_sweep(
                block.side, other, block.rows, self.likelihood, self._workers, stride=stride, with_variances=False
            )
            block.split(self._workers)
        # Scaling a column up on one side and down on the other keeps the loss; equal squares cost least.
        users, items = (block.squares() + 1e-12 for block in self.blocks)
        for block, scale in zip(self.blocks, ((items / users) ** 0.25, (users / items) ** 0.25), strict=True):
            for array in block.side.means, block.side.prior_means, block.offsets:
                array *= scale.astype(np.float32)

    def _start_cold(self) -> None:
        """This model has no biases, so its first factors start as them."""
        users, items = (Side.blank(side.kind, len(side), side.rank) for side in (self.users, self.items))
        spectral_start(users, items, self._problem, self._workers)
        kept = [1, 0, *range(2, items.rank)][: items.rank]
        self.users.means[:, users.factor_columns] = users.means[:, kept]
        self.items.means[:, items.factor_columns] = items.means[:, kept]
