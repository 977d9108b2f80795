"""A fitted model, and how queries find their rows in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from typing_extensions import Self

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.attributes import Attributes
from fastmc.data.coding import Coded
from fastmc.data.conventions import Conventions
from fastmc.data.encoding import FeatureUse
from fastmc.data.rows import ReadableRows
from fastmc.data.scale import Scale
from fastmc.factors.fitted_basis import FittedBasis
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.history import Times, times_for_lists
from fastmc.factors.id_matching import locate
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.model_cache import cached
from fastmc.factors.neighbour_correction import is_affordable, neighbour_corrections
from fastmc.factors.pattern import CorePattern, Pattern
from fastmc.factors.population import Population
from fastmc.factors.side import Side, logits
from fastmc.kernels.factors.likelihood_terms import sigmoid
from fastmc.picks.events import Events
from fastmc.picks.features import Features, with_attributes
from fastmc.picks.holder import Picks
from fastmc.runtime.workers import Workers, spans
from fastmc.sharding.dask_workers import sharded

_PAIRS_PER_TASK = 1 << 15


class RatedRows(NamedTuple):
    """Some rows of one side, and their ratings."""

    rows: Array
    ratings: ReadableRows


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
        padding = 0, n_items - len(self.pending)
        return FoldState(self.basis, np.pad(self.pending, padding), np.pad(self.surprise, padding))


@dataclass(eq=False)
class Model:
    """The parameters that a fit leaves behind. Queries do not change them, so threads can share a model."""

    solver: str  # its name
    conventions: Conventions
    users: Population
    items: Population
    likelihood: Likelihood
    history: ReadableRows | None  # each user's items and levels
    seed: int
    losses: list[float]  # after each sweep
    converged: bool
    known_pattern: Pattern | CorePattern | None  # None if the fit did not need it
    times: Times | None  # of the history, if the ratings had any
    picks: Picks  # what lists rank by, besides P(like)
    fold_state: FoldState | None  # None until a fold-in changes a rating
    is_spoiled: bool  # it was loaded with values that no fit could have, and serves only as `init`
    changed_since_thorough_fit: float  # the share of the ratings that only quick warm starts have seen
    uses_neighbours: bool = field(default=False, kw_only=True)  # the fit chose the neighbour correction

    @property
    def scale(self) -> Scale:
        return self.conventions.scale

    @property
    def events(self) -> Events | None:
        return None if self.history is None else Events(self.history, times_for_lists(self.times), are_ratings=True)

    @property
    def like_factors(self) -> tuple[Array, Array]:
        return self.users.side.factors, self.items.side.factors

    @property
    def has_variances(self) -> bool:
        return bool(self.users.side.variances[-1].any())

    @property
    def is_corrected(self) -> bool:
        """Whether P(like) has the neighbour correction. That needs the history, and fold-ins can outgrow it."""
        return self.uses_neighbours and self.history is not None and is_affordable(self.history)

    def feature_uses(self) -> list[FeatureUse]:
        return [use for kind in KINDS for use in self.population(kind).encoding.feature_uses(kind)]

    def population(self, kind: Kind) -> Population:
        return self.users if kind == "user" else self.items

    def partners(self, kind: Kind) -> Population:
        """The other side."""
        return self.items if kind == "user" else self.users

    def pattern(self, workers: Workers) -> Pattern:
        """The SVD of who rated what, with a row for each id. If the fit left it out, it is computed on first use."""
        known = self.known_pattern
        if isinstance(known, CorePattern):
            return cached(self, "pattern", lambda: known.grown(len(self.users), len(self.items)))
        if known is not None:
            return known
        history = self.history
        assert history is not None
        return cached(self, "pattern", lambda: _pattern_of(history, self.seed, workers))

    def basis(self, workers: Workers) -> FittedBasis:
        if self.fold_state is not None:
            return self.fold_state.basis
        known = self.known_pattern
        if isinstance(known, CorePattern):  # the users' vectors would take most of the memory
            pattern = cached(self, "items' pattern", lambda: known.grown(0, len(self.items)))
        else:
            pattern = self.pattern(workers)
        return FittedBasis(pattern.items, self.items.counts[:-1], self.users.counts[:-1], pattern.strengths)

    def pair_rows(self, users: Coded, items: Coded, allow_unknown: bool) -> tuple[Array, Array]:
        return locate(self.users, users, allow_unknown), locate(self.items, items, allow_unknown)

    def probabilities(self, user_rows: Array, item_rows: Array, workers: Workers) -> Array:
        """P(like) of each pair of rows."""
        p_like = self.factor_probabilities(user_rows, item_rows, workers)
        if not self.is_corrected:
            return p_like
        assert self.history is not None
        arguments = self.users.side, self.items.side, self.history, self.scale.first_like, workers
        corrections = cached(self, "neighbours", lambda: neighbour_corrections(*arguments))
        return np.asarray(sigmoid(np.log(p_like / (1 - p_like)) + corrections[user_rows, item_rows]))

    def factor_probabilities(self, user_rows: Array, item_rows: Array, workers: Workers) -> Array:
        """P(like) of each pair of rows, from the factors alone."""
        out = np.empty(len(user_rows))

        def predict(span: slice) -> None:
            means, variances = logits(self.users.side, self.items.side, user_rows[span], item_rows[span])
            out[span] = self.likelihood.like_probability(means, variances)

        workers.map(predict, spans(len(out), _PAIRS_PER_TASK))
        return out

    def with_ids(self, ids: Mapping[Kind, list[Array]]) -> Self:
        """A copy with a row for each of these ids too."""
        users, items = (_extended(self.population(kind), ids[kind]) for kind in ("user", "item"))
        pattern = self.known_pattern
        return replace(
            self,
            users=users,
            items=items,
            history=self.history and self.history.grown(len(users), len(items)),
            known_pattern=pattern.grown(len(users), len(items)) if isinstance(pattern, Pattern) else pattern,
            fold_state=self.fold_state and self.fold_state.grown(len(items)),
        )

    def pick_features(self, attributes: Mapping[Kind, list[Attributes]]) -> Features:
        """The features of the picks, with those in these tables. The model has all of their ids."""
        features = self.picks.features
        for kind in KINDS:
            population = self.population(kind)
            features = with_attributes(features, kind, population.ids, population.encoding, attributes[kind])
        return features

    def half_sweep(self, side: Side, ratings: ReadableRows, workers: Workers, step_size: float = 1.0) -> HalfSweep:
        """An update of `side`, which holds some or all rows of one side, against this model's other side."""
        other = self.partners(side.kind).side
        return HalfSweep(side, other, ratings, self.likelihood, workers, step_size, self.has_variances)

    def finish_fold_in(self, refitted: Mapping[Kind, RatedRows], workers: Workers) -> None:
        """Update what a model holds beside its factors, after these rows were refitted. This one holds nothing."""


def _pattern_of(by_user: ReadableRows, seed: int, workers: Workers) -> Pattern:
    by_item = by_user.transposed(workers)
    if by_user.n_rows >= by_item.n_rows:
        by_user, by_item = sharded(by_user, by_item, workers)
    return Pattern.of(by_user, by_item, seed, workers).fetched()


def _extended(population: Population, id_arrays: list[Array]) -> Population:
    ids = population.ids
    for new_ids in id_arrays:
        ids = ids.extended(new_ids)
    return population.with_ids(ids)
