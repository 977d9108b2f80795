"""A fitted model, and how queries find their rows in it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.building import id_column
from fastmc.data.columns import PAIR, TRIPLE, Request
from fastmc.data.meaning import Meaning
from fastmc.data.ratings import Ratings, rating_table
from fastmc.data.rows import SparseRows, histogram, recoded
from fastmc.data.scale import Scale
from fastmc.data.tables import Coded, encode
from fastmc.data.values import read_values
from fastmc.errors import InputError, shown
from fastmc.factors.history import Times
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import FittedBasis, Pattern
from fastmc.factors.population import Population
from fastmc.factors.side import logits
from fastmc.runtime.workers import Workers, spans

MANY_IDS = 100  # so many ids, none of them known, are a mismatch and not bad luck


class HeldOut(NamedTuple):
    """Ratings to test a model on, in its rows. Repeated pairs all count."""

    users: Coded
    items: Coded
    user_rows: Array
    item_rows: Array
    liked: Array
    rated: Array  # marks the rows of the caller's table that these are

    def select(self, keep: Array) -> "HeldOut":
        rated = self.rated.copy()
        rated[self.rated] = keep
        users, items = (Coded(ids.distinct, ids.codes[keep]) for ids in (self.users, self.items))
        return HeldOut(users, items, self.user_rows[keep], self.item_rows[keep], self.liked[keep], rated)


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


@dataclass
class Model:
    """Everything that a fit leaves behind. Queries only fill its caches, so threads can share it."""

    solver: str
    scale: Scale
    labels: Array | None  # the caller's dislike and like
    missing: list[float | str]  # the caller's codes for no rating
    names: tuple[Hashable, Hashable]  # of the id columns
    users: Population
    items: Population
    likelihood: Likelihood
    history: SparseRows | None  # each user's items and levels
    seed: int
    losses: list[float]  # after each sweep
    converged: bool
    known_pattern: Pattern | None
    times: Times | None  # of the history, if the ratings had any
    fold_state: FoldState | None  # None until a fold-in changes a rating
    is_spoiled: bool  # it was loaded with values that no fit could have, and serves only as `init`
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if self.__dataclass_fields__.keys() - state.keys():
            raise InputError("Another release of fastmc pickled this model. Unpickle it there, and use save and load.")
        vars(self).update(state)

    def pattern(self, workers: Workers) -> Pattern:
        """Who rated what, with a row for each id. A fit that did not need it leaves it until first asked."""
        if self.known_pattern is None:
            assert self.history is not None
            self.known_pattern = Pattern.of(self.history, self.history.transposed(workers), self.seed, workers)
        return self.known_pattern

    def basis(self, workers: Workers) -> FittedBasis:
        if self.fold_state is not None:
            return self.fold_state.basis
        pattern = self.pattern(workers)
        return FittedBasis(pattern.items, self.items.counts[:-1], self.users.counts[:-1], pattern.strengths)

    def population(self, kind: Kind) -> Population:
        return self.users if kind == "user" else self.items

    def partners(self, kind: Kind) -> Population:
        return self.items if kind == "user" else self.users

    def cached(self, name: str, make: Callable[[], Any]) -> Any:
        """Something derived from the model that many queries need, such as the packed items."""
        if name not in self.cache:
            self.cache[name] = make()
        return self.cache[name]

    def request(self, roles: tuple[str, ...] = TRIPLE) -> Request:
        """How to read a table that comes with the column names and the codes of the training ratings."""
        meaning, ends = Meaning(), [self.scale.low, self.scale.high]
        if self.labels is not None and self.labels.dtype == object:
            meaning = Meaning(synonyms=dict(zip(self.labels, ends, strict=True)))
        elif self.labels is not None and self.labels.tolist() != ends and ends == [0, 1]:  # codes, such as 6 and 1
            meaning = Meaning(likes=self.labels[1:], dislikes=self.labels[:1])
        hints = dict(zip(PAIR, self.names, strict=True)) if all(isinstance(name, str) for name in self.names) else {}
        return Request(roles, {}, replace(meaning, missing=self.missing or None), hints)

    def pair_ids(self, pairs: Any, workers: Workers) -> tuple[Coded, Coded]:
        """The checked users and items of any table of pairs."""
        if isinstance(pairs, Ratings):
            rows = pairs.by_user
            return Coded(pairs.users.ids, rows.row_numbers()), Coded(pairs.items.ids, rows.columns)
        table = rating_table(pairs, None, request := self.request(PAIR))
        found = table.find(request)
        users, items = (id_column(table, found, kind, None, workers) for kind in PAIR)
        return users, items

    def pair_rows(self, users: Coded, items: Coded, allow_unknown: bool) -> tuple[Array, Array]:
        return locate(self.users, users, allow_unknown), locate(self.items, items, allow_unknown)

    def held_out(self, data: Any, y: Any, allow_unknown: bool, workers: Workers) -> HeldOut:
        if y is None and isinstance(data, Ratings):
            data = data.explained(self.request().meaning, workers)
            values, codes, rated = data.values, data.by_user.codes, np.ones(len(data), bool)
            users, items = self.pair_ids(data, workers)
        else:
            table = rating_table(data, y, request := self.request())
            found = table.find(request)
            values, codes, _ = read_values(
                encode(table.columns[found["rating"]], workers), request.meaning, table.where
            )
            rated = codes < len(values)
            if not rated.any():
                raise InputError(f"There are no ratings in {table.source}.")
            users, items = (id_column(table, found, kind, rated, workers) for kind in PAIR)
        rows = self.pair_rows(users, items, allow_unknown)
        return HeldOut(users, items, *rows, self.scale.liked(values)[codes[rated]], rated)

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
