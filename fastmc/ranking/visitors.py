"""Lists for users who bring their own history. Nothing here takes time for each of the model's users."""

from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.clicks.click_model import ClickModel, count_codes
from fastmc.data.ratings import Ratings
from fastmc.data.rows import SparseRows
from fastmc.errors import InputError
from fastmc.factors.folding.fold_in import with_only_users
from fastmc.factors.history import RatingList, Times, merged
from fastmc.factors.id_matching import MANY_IDS, mismatch
from fastmc.factors.model import Model
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.recommender import Recommender
from fastmc.ranking.scorer import ItemsByQuery, Queries, Scorer
from fastmc.runtime.workers import Workers


def with_visitors(model: RankableModel, ratings: Ratings, allow_unknown: bool, workers: Workers) -> RankableModel:
    """A view of the model whose only users are those of `ratings`. Items that it does not know are left out."""
    levels = count_codes(ratings.values) if isinstance(model, ClickModel) else model.scale.levels(ratings.values)
    batch = RatingList.of(ratings, ratings.users, model.items.ids, levels)
    batch = batch.take(batch.items < len(model.items))
    if not len(batch.items) and len(ratings.items) >= MANY_IDS and not allow_unknown:
        raise mismatch("these rows", "item", ratings.items.ids, model.items.ids.ids)
    if ratings.cells.time_error and model.times is not None:
        raise InputError(f"{ratings.cells.time_error} The lists depend on which ratings are the latest.")
    no_history = SparseRows.empty(len(ratings.users), len(model.items))
    history, times, *_ = merged(no_history, None, batch, ratings.cells.has_times, workers)
    if isinstance(model, ClickModel):
        visitors = replace(model.users, ids=ratings.users, counts=np.append(history.counts, 0))
        return replace(model, users=visitors, history=history, times=times)
    return with_only_users(model, ratings.users, history, times, workers)


class VisitorRecommender(Recommender):
    """Ranks for the users of `visiting`, which is the result of `with_visitors`."""

    def __init__(
        self,
        model: RankableModel,
        visiting: RankableModel,
        scorer: Scorer,
        candidates: Candidates,
        workers: Workers,
        explains: bool,
    ) -> None:
        super().__init__(model, scorer, candidates, workers, explains)
        self._known_users = model.users
        self.model = visiting

    def _queries(self, user_ids: Array, user_rows: Array) -> Queries:
        model = self.model
        events = model.events
        assert events is not None
        times = None
        if model.times is not None:
            times = Times(model.times.numbers(events.rows, events.rows.places_of(user_rows)[1]))
        rows = events.rows.take(user_rows)
        return Queries(
            user_ids,
            self._known_users.ids.rows_or_end(user_ids),
            seen=ItemsByQuery(rows, np.arange(len(user_rows), dtype=np.uint32)),
            events=replace(events, rows=rows, times=times),
            user_factors=model.users.side.take(user_rows).factors if isinstance(model, Model) else None,
        )
