"""Lists on a cluster's worker. It gets the items' side of the model once, and with each batch only its users' rows."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.rows import SparseRows
from fastmc.picks.events import Events
from fastmc.picks.features import FeatureRows, rows_or_empty
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.recommender import ListRequest, Recommender
from fastmc.ranking.scorer import ItemsByQuery, Queries
from fastmc.ranking.user_rows import UserRows, items_side
from fastmc.runtime.workers import Workers


class UserBatch(NamedTuple):
    """All that differs between the batches of a request."""

    users: UserRows
    model_rows: Array
    candidates: Candidates
    features: "FeatureRows | None"
    events: Events | None  # a row for each user, if the history is in the caller's memory

    @classmethod
    def of(cls, request: ListRequest, batch: slice) -> "UserBatch":
        model = request.recommender.model
        ids = request.user_ids[batch]
        rows = request.user_rows[batch]
        features = model.picks.features.get("user")
        events = model.events
        return cls(
            users=UserRows.of(model, ids, rows),
            model_rows=rows,
            candidates=request.recommender.candidates.pairs_of(ids),
            features=None if features is None else rows_or_empty(features, rows),
            events=None if events is None or events.rows.is_stored else events.take(rows),
        )


class RemoteRecommender(Recommender):
    """It is made from a request on the calling machine, and then sent to the workers."""

    _batch: UserBatch
    _events: Events | None

    def __init__(self, request: ListRequest, workers: Workers) -> None:
        whole = request.recommender
        candidates = whole.candidates.pairs_of(request.user_ids[:0])
        candidates = replace(candidates, item_rows=whole.candidates.item_rows)
        super().__init__(items_side(whole.model), whole.scorer.without_users(), candidates, workers, whole.explains)
        self._n = request.n
        events = whole.model.events
        self._open_history = None if events is None else events.rows.opener()
        if events is not None and self._open_history is not None:
            self._events_without_rows = replace(events, rows=SparseRows.empty(0, 0))

    def frame_of(self, batch: UserBatch, workers: Workers) -> pd.DataFrame:
        """The lists of a batch. Several threads may call it at once."""
        events = batch.events or self._stored_events
        history = None if events is None else events.rows
        own = copy.copy(self)
        own.model = replace(batch.users.in_place_of_users(self.model), history=history)
        own.candidates = batch.candidates
        own._batch = batch
        own._events = events
        frame = own.frame(batch.users.ids, np.arange(len(batch.model_rows), dtype=np.uint32), self._n, workers)
        if history is not None:
            history.release()  # Dask counts mapped files as a worker's memory
        return frame

    @cached_property
    def _stored_events(self) -> Events | None:
        return None if self._open_history is None else replace(self._events_without_rows, rows=self._open_history())

    def _queries(self, user_ids: Array, user_rows: Array) -> Queries:
        """`user_rows` are positions in the batch."""
        batch = self._batch
        model_rows = batch.model_rows[user_rows]
        if self._events is None:
            events = None
            seen = self.candidates.excluded_pairs.items_of(user_ids)
        else:
            events = self._events.take(model_rows if batch.events is None else user_rows)
            assert isinstance(events.rows, SparseRows)
            seen = ItemsByQuery(events.rows, np.arange(len(user_rows), dtype=np.uint32))
        factors = None if batch.users.factors is None else batch.users.factors[user_rows]
        features = None if batch.features is None else rows_or_empty(batch.features, user_rows)
        return Queries(user_ids, model_rows, seen, events, factors, features)
