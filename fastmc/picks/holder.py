"""What a fitted model keeps in place of its pick model, which is built only when a list first needs it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from fastmc.data.rows import SparseRows
from fastmc.picks.events import Events
from fastmc.picks.features import Features
from fastmc.picks.patching import FEWEST_USERS, patched, patched_without_history, without_unsettled_vectors
from fastmc.picks.pick_fit import build_model
from fastmc.picks.pick_model import PickModel
from fastmc.runtime.workers import Workers

# Once fold-ins have added this share of the picks, the model is built anew. A smaller share would keep lists fresher,
# and make more of them wait for a build.
_REBUILD_SHARE = 0.02


class _Lazy:
    """A model that is made once, by the first thread that asks for it."""

    def __init__(self, source: PickModel | Callable[[Workers], PickModel]) -> None:
        self._source = source
        self._lock = threading.Lock()

    @property
    def is_made(self) -> bool:
        return isinstance(self._source, PickModel)

    def get(self, workers: Workers) -> PickModel:
        with self._lock:
            if not isinstance(self._source, PickModel):
                self._source = self._source(workers)
            return self._source

    def __reduce__(self) -> Any:
        return _Lazy, (self._source,)


@dataclass(frozen=True, eq=False)
class Picks:
    """Its lists do not depend on when the model is built: before a fold-in or after it, or after a save."""

    events: Events | None  # None in a model without history
    seed: int
    features: Features
    n_built_picks: int  # in the table that the model is built from
    _built: _Lazy
    _current: _Lazy  # the same model, patched for any fold-ins since

    @classmethod
    def of(cls, events: Events, seed: int, features: Features | None = None) -> "Picks":
        features = features or {}
        model = _Lazy(partial(build_model, events, features, seed, 1))
        return cls(events, seed, features, events.rows.n_cells, model, model)

    @classmethod
    def of_model(
        cls, model: PickModel, events: Events | None, seed: int, features: Features, n_built_picks: int
    ) -> "Picks":
        lazy = _Lazy(model)
        return cls(events, seed, features, n_built_picks, lazy, lazy)

    @classmethod
    def none(cls) -> "Picks":
        """For a model that makes no lists."""
        return cls.of(Events(SparseRows.empty(0, 0)), seed=0)

    def model(self, workers: Workers) -> PickModel:
        return self._current.get(workers)

    @property
    def can_wait(self) -> bool:
        """Whether the model is not yet built, and could be built from today's events alone."""
        return self._current is self._built and not self._built.is_made

    def after_fold_in(self, events: Events, features: Features) -> "Picks":
        """`events` are all the picks, the old ones included."""
        if events.rows.n_cells > (1 + _REBUILD_SHARE) * self.n_built_picks:
            return Picks.of(events, self.seed, features)
        current = _Lazy(partial(_patch, self._built, events, features))
        return replace(self, events=events, features=features, _current=current)

    def after_private_fold_in(self, new_users: Events, features: Features, workers: Workers) -> "Picks":
        """For a model without history. `new_users` has a row for each user, but only the new users' picks."""
        model = patched_without_history(self.model(workers), new_users, features, workers)
        features = _without_picking_users(features, new_users)
        return Picks.of_model(model, None, self.seed, features, int(model.counts.sum()))

    def without_history(self, workers: Workers) -> "Picks":
        """A copy that does not show who picked what."""
        if self.events is None:
            model = without_unsettled_vectors(self.model(workers))
            return Picks.of_model(model, None, self.seed, self.features, self.n_built_picks)
        model = build_model(self.events, self.features, self.seed, FEWEST_USERS, workers)
        features = _without_picking_users(self.features, self.events)
        return Picks.of_model(model, None, self.seed, features, self.events.rows.n_cells)

    def without_times(self) -> "Picks":
        """The picks of the same table, if it had no times."""
        return self._untimed or self

    @cached_property
    def _untimed(self) -> "Picks | None":
        if self.events is None or self.events.times is None:
            return None
        return Picks.of(replace(self.events, times=None), self.seed, self.features)


def _patch(built: _Lazy, events: Events, features: Features, workers: Workers) -> PickModel:
    return patched(built.get(workers), events, features, workers)


def _without_picking_users(features: Features, events: Events) -> Features:
    """Only a user without picks needs features, so the others' are not kept."""
    if "user" not in features:
        return features
    has_no_picks = events.rows.counts[: features["user"].shape[0]] == 0
    kept = scipy.sparse.csr_array(scipy.sparse.diags_array(has_no_picks.astype(np.float32)) @ features["user"])
    kept.eliminate_zeros()
    return {**features, "user": kept}
