"""The methods that make lists."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fastmc.estimators import parquet_parts
from fastmc.estimators.base import FactorEstimator
from fastmc.ranking import similarity
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.factor_scorers import ScorerName, scorer_for
from fastmc.ranking.rankable import ids_and_rows, list_length
from fastmc.ranking.recommender import ListRequest, Recommender
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.dask_workers import workers_for
from fastmc.runtime.locations import FilePath
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

_BYTES_A_LISTED_ITEM = 100


class RecommendMixin(FactorEstimator):
    """Lists the best items for users, and the items most like others."""

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> pd.DataFrame:
        """The best `n` unrated items for one user, several, or all: a frame of user, item, rank, score and p_like.

        The score is the chance that the user picks the item times P(like), or with by="like" P(like) alone.
        `candidates` lists the items to choose from. `exclude` lists items, or is a table of user and item pairs, or
        maps each user to items. An unknown user gets what most people pick and like.
        """
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
            _check_frame(len(request.user_rows) * request.n, "Use recommend_batches.")
            return _joined([request.frame(batch, workers) for batch in request.batches])

    def recommend_batches(
        self,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        allow_unknown: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """The rows of `recommend`, in frames of about a million rows at most."""
        with Workers(self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
        return self._frames(request)

    def recommend_to_parquet(
        self,
        folder: FilePath,
        users: Any = None,
        n: int = 10,
        *,
        by: ScorerName | Scorer = "pick_and_like",
        candidates: Any = None,
        exclude: Any = None,
        client: Any = None,
        allow_unknown: bool = False,
        overwrite: bool = False,
    ) -> int:
        """Write the rows of `recommend` as a folder of Parquet files, whole or not at all. Returns their number.

        It replaces an older folder of parts, and other files only with `overwrite=True`.
        """
        with workers_for(client, self.n_jobs) as workers:
            request = self._request(users, n, by, candidates, exclude, allow_unknown, workers)
            return parquet_parts.write_lists(request, folder, overwrite, workers)

    def similar_items(self, items: Any = None, n: int = 10, *, allow_unknown: bool = False) -> pd.DataFrame:
        """The `n` items that the same people most pick and like: a frame of item, similar_item, rank and score."""
        model = self.sound_model_
        n = list_length(model, n)
        with Workers(self.n_jobs) as workers:
            ids, rows = ids_and_rows(model.items, items, self._allows_unknown(allow_unknown), workers)
            _check_frame(len(rows) * n, "Ask for fewer.")
            return _joined(list(similarity.similar_items(model, ids, rows, n, workers)))

    def _request(
        self,
        users: Any,
        n: Any,
        by: ScorerName | Scorer,
        candidates: Any,
        exclude: Any,
        allow_unknown: bool,
        workers: Workers,
    ) -> ListRequest:
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        n = list_length(model, n)
        ids, rows = ids_and_rows(model.users, users, allow_unknown, workers)
        scorer = scorer_for(model, by, workers)
        allowed = Candidates.of(model, ids, candidates, exclude, allow_unknown, workers)
        return Recommender(model, scorer, allowed, workers).request(ids, rows, n)

    def _frames(self, request: ListRequest) -> Iterator[pd.DataFrame]:
        for batch in request.batches:
            with Workers(self.n_jobs) as workers:  # not held while the caller works
                frame = request.frame(batch, workers)
            yield frame


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _check_frame(n_rows: int, way_out: str) -> None:
    check_memory(_BYTES_A_LISTED_ITEM * n_rows, f"A frame of {n_rows:,} rows", way_out)
