"""A fitted model, and how queries find their rows in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.array_ops import histogram, recoded
from fastmc.data.conventions import Conventions
from fastmc.data.rows import ReadableRows
from fastmc.data.scale import Scale
from fastmc.data.tables import Coded
from fastmc.errors import InputError, shown
from fastmc.factors.history import Times
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.model_cache import cached
from fastmc.factors.pattern import FittedBasis, Pattern
from fastmc.factors.population import Population
from fastmc.factors.side import logits
from fastmc.runtime.workers import Workers, spans

MANY_IDS = 100  # so many ids, none of them known, are a mismatch and not bad luck


class Refit(NamedTuple):
    """Some rows of one side, and their ratings."""

    rows: Array
    cells: ReadableRows


@dataclass(frozen=True)
class FoldState:
    """What fold-ins carry from one call to the next."""

    basis: FittedBasis
    pending: Array  # for each item, the ratings that have changed since it was last fitted
    surprise: Array  # for each item, the likes among those less the likes that were expected

    @classmethod
    def fresh(cls, basis: FittedBasis, n_items: int) -> "FoldState":
        return cls(basis, np.zeros(n_items, np.int64), np.zeros(n_items))

    def grown(self, n_items: int) -> "FoldState":
        """A copy with new items at the end."""
        room = 0, n_items - len(self.pending)
        return FoldState(self.basis, np.pad(self.pending, room), np.pad(self.surprise, room))


@dataclass(eq=False)
class Model:
    """The parameters that a fit leaves behind. Queries do not change them, so threads can share a model."""

    solver: str
    conventions: Conventions
    users: Population
    items: Population
    likelihood: Likelihood
    history: ReadableRows | None  # each user's items and levels
    seed: int
    losses: list[float]  # after each sweep
    converged: bool
    known_pattern: Pattern | None
    times: Times | None  # of the history, if the ratings had any
    fold_state: FoldState | None  # None until a fold-in changes a rating
    is_spoiled: bool  # it was loaded with values that no fit could have, and serves only as `init`

    @property
    def scale(self) -> Scale:
        return self.conventions.scale

    @property
    def like_factors(self) -> tuple[Array, Array]:
        return self.users.side.factors, self.items.side.factors

    def pattern(self, workers: Workers) -> Pattern:
        """Who rated what, with a row for each id. If the fit did not need it, it is computed on first use."""
        if self.known_pattern is not None:
            return self.known_pattern
        history = self.history
        assert history is not None
        return cached(self, "pattern", lambda: Pattern.of(history, history.transposed(workers), self.seed, workers))

    def settled(self, refits: list[Refit], workers: Workers) -> "Model":
        return self

    def basis(self, workers: Workers) -> FittedBasis:
        if self.fold_state is not None:
            return self.fold_state.basis
        pattern = self.pattern(workers)
        return FittedBasis(pattern.items, self.items.counts[:-1], self.users.counts[:-1], pattern.strengths)

    def population(self, kind: Kind) -> Population:
        return self.users if kind == "user" else self.items

    def partners(self, kind: Kind) -> Population:
        return self.items if kind == "user" else self.users

    def pair_rows(self, users: Coded, items: Coded, allow_unknown: bool) -> tuple[Array, Array]:
        return locate(self.users, users, allow_unknown), locate(self.items, items, allow_unknown)

    def probabilities(self, user_rows: Array, item_rows: Array, workers: Workers) -> Array:
        """P(like) of each pair of rows."""
        out = np.empty(len(user_rows))

        def predict(at: slice) -> None:
            means, variances = logits(self.users.side, self.items.side, user_rows[at], item_rows[at])
            out[at] = self.likelihood.like_probability(means, variances)

        workers.map(predict, spans(len(out), 1 << 15))
        return out


def locate(population: Population, ids: Coded, allow_unknown: bool) -> Array:
    """The row of each id of a query."""
    rows = population.rows_of(ids.distinct)
    if len(rows) >= MANY_IDS and not allow_unknown:
        used = histogram(ids.codes, len(rows)) > 0
        if used.sum() >= MANY_IDS and (rows[used] == len(population)).all():
            raise mismatch("the query", population.side.kind, ids.distinct[used], population.ids.ids)
    return recoded(ids.codes, rows)


def mismatch(source: str, kind: str, given: Array, known: Array) -> InputError:
    """The error for ids of which none is known."""
    return InputError(
        f"None of the {len(given):,} {kind}s of {source} is known: it has ids like {shown(given[0])}, and the "
        f"model's ratings have ids like {shown(known[0])}. Check the columns and the spelling of the ids, or pass "
        "allow_unknown=True (--allow-unknown)."
    )
