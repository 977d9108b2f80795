"""Measures several models on the same held-out ratings, for all users and by their activity."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.evaluation.held_out import HeldOut
from fastmc.evaluation.list_quality import ListFigures, users_with_likes
from fastmc.evaluation.prediction_quality import AucTally, BinSums
from fastmc.factors.model import Model
from fastmc.ranking.rankable import RankableModel
from fastmc.ranking.scorer import Scorer
from fastmc.runtime.workers import Workers, spans

# The name of each band of activity, and the fewest training ratings that a user in it has.
_ACTIVITY_BANDS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100-499": 100, "500+": 500}
ALL_USERS = "all"

_RATINGS_PER_TASK = 1 << 16  # their temporary arrays stay in the cache


class Predictions(NamedTuple):
    """How well one model predicts the likes of the test."""

    figures: dict[str, dict[str, float]]  # for all users, and for each band
    calibration: tuple[Array, Array, Array]  # as `metrics.calibration_bins` gives it


class Tester:
    def __init__(self, test: HeldOut, training_counts: Array, top: int, workers: Workers) -> None:
        self.test = test
        self._top = top
        self._workers = workers
        self._list_users = users_with_likes(test, workers)
        self._band_of_user = np.searchsorted(list(_ACTIVITY_BANDS.values()), training_counts, "right") - 1
        self._band_sizes = np.bincount(self._band_of_user[test.user_rows], test.rows.counts).astype(np.int64)
        self._bands = {name: band for band, name in enumerate(_ACTIVITY_BANDS) if self._band_sizes[band:][:1].any()}

    def lists(self, model: RankableModel, scorer: Scorer) -> ListFigures:
        return ListFigures.of(model, scorer, self.test, self._list_users, self._top, self._workers)

    def count(self, model: RankableModel) -> tuple[int, int]:
        """The number of likes, and of ratings whose user or item has no training rating."""

        def count_piece(cells: slice) -> tuple[int, int]:
            users, items, liked = self.test.ratings(cells)
            is_unseen = (model.users.counts.take(users) == 0) | (model.items.counts.take(items) == 0)
            return int(np.count_nonzero(liked)), int(np.count_nonzero(is_unseen))

        n_likes, n_unseen = map(sum, zip(*self._workers.map(count_piece, spans(len(self.test))), strict=True))
        return n_likes, n_unseen

    def predictions(self, models: list[Model]) -> tuple[list[Predictions], float]:
        """Those of each model, and the standard error of the last one's log-loss minus the first one's."""
        sizes = {ALL_USERS: len(self.test)} | {name: self._band_sizes[band] for name, band in self._bands.items()}
        tallies = [{name: AucTally(size) for name, size in sizes.items()} for _ in models]

        def add_piece(cells: slice) -> tuple[Array, Array]:
            users, items, liked = self.test.ratings(cells)
            bands = self._band_of_user.take(users)
            p_likes = [model.probabilities(users, items, self._workers) for model in models]
            sums = [self._add(liked, p_like, bands, tally) for p_like, tally in zip(p_likes, tallies, strict=True)]
            gains = metrics.losses(liked, p_likes[-1]) - metrics.losses(liked, p_likes[0])
            return np.array(sums), np.array([gains.sum(), np.square(gains).sum()])

        pieces = self._workers.map(add_piece, spans(len(self.test), _RATINGS_PER_TASK))
        all_sums, gain_sums = (np.sum(parts, axis=0) for parts in zip(*pieces, strict=True))
        predictions = [self._predictions_of(sums, tally) for sums, tally in zip(all_sums, tallies, strict=True)]
        return predictions, metrics.standard_error(len(self.test), *gain_sums)

    def table(self, lists: ListFigures, predictions: Predictions | None) -> pd.DataFrame:
        """A row of figures for all users, and for each band of activity that has test ratings."""
        predicted = {} if predictions is None else predictions.figures
        band_of_list = self._band_of_user[self.test.user_rows[self._list_users]]
        rows = {ALL_USERS: {"ratings": len(self.test), **predicted.get(ALL_USERS, {}), **lists.means()}}
        for name, band in self._bands.items():
            list_figures = lists.means(np.flatnonzero(band_of_list == band))
            rows[name] = {"ratings": self._band_sizes[band], **predicted.get(name, {}), **list_figures}
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="training_ratings"))

    def _add(self, liked: Array, p_like: Array, bands: Array, tallies: dict[str, AucTally]) -> BinSums:
        tallies[ALL_USERS].add(liked, p_like)
        for name, band in self._bands.items():
            is_in_band = bands == band
            tallies[name].add(liked[is_in_band], p_like[is_in_band])
        return BinSums.by_group(liked, p_like, bands, len(self._band_sizes))

    def _predictions_of(self, sums: Array, tallies: dict[str, AucTally]) -> Predictions:
        """`sums` has the fields of `BinSums`, each by band and by bin."""
        overall = BinSums(*sums.sum(axis=1))
        by_name = {ALL_USERS: overall} | {name: BinSums(*sums[:, band]) for name, band in self._bands.items()}
        aucs = self._workers.map(AucTally.auc, [tallies[name] for name in by_name])
        figures = {name: by_name[name].figures(auc) for name, auc in zip(by_name, aucs, strict=True)}
        return Predictions(figures, overall.calibration())
