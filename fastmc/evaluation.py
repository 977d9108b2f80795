"""How good a model is on ratings that it has not seen."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from fastmc import metrics
from fastmc._typing import Array
from fastmc.data.array_ops import histogram, pair_keys
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings, as_ratings
from fastmc.errors import InputError, check_flag, check_whole
from fastmc.estimators.gs1mc import GS1MC
from fastmc.estimators.held_out import HeldOut
from fastmc.factors.model import Model
from fastmc.factors.training import biases_only
from fastmc.ranking import recommender as ranking
from fastmc.ranking.top_n import batches, list_length
from fastmc.runtime.workers import Workers

_PREDICTION_SCORES = metrics.accuracy, metrics.log_loss, metrics.auc, metrics.calibration_error
FIGURES = *(score.__name__ for score in _PREDICTION_SCORES), "ndcg", "recall"

# Each band's name, and the fewest training ratings of its users.
_ACTIVITY_FLOORS = {"0": 0, "1-4": 1, "5-19": 5, "20-99": 20, "100-499": 100, "500+": 500}

_NOT_FOR_FOLDS = {
    "init": "an older model may have seen the ratings that a fold holds out",
    "checkpoint": "a checkpoint belongs to one fit, and each fold has its own",
    "client": "a cluster reads a store, and the folds lie in memory",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """The model's figures by name: accuracy, log_loss, auc, calibration_error, ndcg and recall.

    A figure that cannot be had is NaN: AUC without both answers, and the lists' figures and the baseline of a
    model saved without its history.
    """

    figures: dict[str, float]
    baseline: dict[str, float]  # of user and item biases alone; its lists hold the most liked items
    by_activity: pd.DataFrame  # both, by the number of training ratings of the user
    n_ratings: int
    n_unseen: int  # test ratings whose user or item had none in training
    n_in_training: int | None  # rows left out, as the model was trained on their pairs; None without its history
    top: int  # the length of the lists
    calibration: pd.DataFrame  # a row a bin of predictions: ratings, predicted, real
    like_rate: float  # among the test ratings
    gain_error: float  # the standard error of the baseline's log-loss minus the model's

    def __getitem__(self, name: str) -> float:
        return self.figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def to_frame(self) -> pd.DataFrame:
        """A row a figure, for the model and for the baseline."""
        return pd.DataFrame({"model": self.figures, "baseline": self.baseline})

    def __repr__(self) -> str:
        heading = f"{self.n_ratings:,} test ratings, {self.n_unseen:,} with an unseen user or item; lists of {self.top}"
        if self.n_in_training:
            heading += f"\n{self.n_in_training:,} more were left out, as the model was trained on those pairs"
        return f"{heading}\n{self.to_frame().to_string(float_format='{:.4f}'.format)}"


def figure_titles(top: int) -> dict[str, str]:
    """Each figure's name as people write it."""
    titles = "accuracy", "log-loss", "AUC", "calibration error", f"NDCG@{top}", f"recall@{top}"
    return dict(zip(FIGURES, titles, strict=True))


def evaluate(model: GS1MC, test: Any, y: Any = None, *, top: int = 10, allow_unknown: bool = False) -> Evaluation:
    """Score a fitted model, beside a biases-only baseline, on ratings in any form that `fit` takes.

    Unseen users and items count. Pairs that the model was trained on are left out, and it is an error if those are
    most of the rows. NDCG and recall are means over the users with a like in `test`, of lists of `top` items drawn
    from all that the user did not rate in training.
    """
    _check_estimator(model)
    allow_unknown = check_flag("allow_unknown", allow_unknown) or model.allow_unknown
    fitted, top = model.sound_model_, check_whole("top", top, 1)
    with Workers(model.n_jobs) as workers:
        held_out, n_in_training = _without_training_pairs(fitted, HeldOut.of(fitted, test, y, allow_unknown, workers))
        likes = _Likes.of(held_out)
        bands = _bands(fitted.users.counts, held_out.user_rows, likes.user_rows)
        ours, p_like = _figures(fitted, held_out, likes, bands, top, workers)
        baseline, gain_error = ours * np.nan, np.nan
        if fitted.history is not None:
            baseline, p_baseline = _figures(biases_only(fitted, workers), held_out, likes, bands, top, workers)
            gains = metrics.losses(held_out.liked, p_baseline) - metrics.losses(held_out.liked, p_like)
            gain_error = float(gains.std() / np.sqrt(len(gains) - 1)) if len(gains) > 1 else np.nan
    by_activity = ours.join(baseline[list(FIGURES)].add_prefix("baseline_")).drop("all")
    unseen = (fitted.users.counts[held_out.user_rows] == 0) | (fitted.items.counts[held_out.item_rows] == 0)
    overall, overall_baseline = ({name: float(table[name]["all"]) for name in FIGURES} for table in (ours, baseline))
    sizes, predicted, real = metrics.calibration_bins(held_out.liked, p_like)
    return Evaluation(
        figures=overall,
        baseline=overall_baseline,
        by_activity=by_activity,
        n_ratings=len(unseen),
        n_unseen=int(unseen.sum()),
        n_in_training=n_in_training,
        top=top,
        calibration=pd.DataFrame({"ratings": sizes, "predicted": predicted, "real": real}),
        like_rate=float(held_out.liked.mean()),
        gain_error=gain_error,
    )


def cross_validate(
    model: GS1MC, ratings: Any, folds: int = 5, *, random_state: int | None = 0, top: int = 10, **fit_options: Any
) -> pd.DataFrame:
    """Fit a copy of `model` for each of `folds` random folds. A row a fold: each figure, and the baseline's."""
    _check_estimator(model)
    check_whole("top", top, 1)
    for name, reason in _NOT_FOR_FOLDS.items():
        if fit_options.get(name) is not None:
            raise InputError(f"cross_validate takes no {name}=: {reason}.")
    allow_unknown = fit_options.get("allow_unknown", False)
    with Workers(model.n_jobs) as workers:
        whole = as_ratings(ratings, None, Request(TRIPLE), workers)

    def figures_of(train: Ratings, test: Ratings) -> dict[str, float]:
        result = evaluate(clone(model).fit(train, **fit_options), test, top=top, allow_unknown=allow_unknown)
        return result.figures | {f"baseline_{name}": value for name, value in result.baseline.items()}

    # A loop's variables would hold one fold's copy of the ratings while the next is made.
    rows = list(itertools.starmap(figures_of, whole.folds(folds, random_state, n_jobs=model.n_jobs)))
    return pd.DataFrame(rows, index=pd.RangeIndex(1, folds + 1, name="fold"))


def _check_estimator(model: Any) -> None:
    if not isinstance(model, GS1MC):
        raise InputError(f"model must be a GS1MC or a CDMC, not {type(model).__name__}. For a file, use fastmc.load.")


def _without_training_pairs(model: Model, rows: HeldOut) -> tuple[HeldOut, int | None]:
    """The rows that are really held out, and the number of the others where the model can tell.

    A pair goes whatever its rating is now. To keep only those whose rating has changed would pick the hardest ones.
    """
    if model.history is None:
        if _has_training_counts(model, rows):
            raise _not_held_out(len(rows.liked), len(rows.liked))
        return rows, None
    is_held_out = model.history.find(rows.user_rows, rows.item_rows) < 0
    n_in_training = len(is_held_out) - int(np.count_nonzero(is_held_out))
    if 2 * n_in_training > len(is_held_out):
        raise _not_held_out(n_in_training, len(is_held_out))
    return rows.select(is_held_out) if n_in_training else rows, n_in_training


def _has_training_counts(model: Model, rows: HeldOut) -> bool:
    """Whether every user and item has as many rows as it had in training."""
    sides = (model.users, rows.user_rows), (model.items, rows.item_rows)
    return all(np.array_equal(histogram(tested, len(side.counts)), side.counts) for side, tested in sides)


def _not_held_out(n_in_training: int, n_rows: int) -> InputError:
    return InputError(
        f"The model was trained on {n_in_training:,} of these {n_rows:,} ratings, so they are not held out. "
        "Test on other ratings, such as those of Ratings.split (fastmc evaluate without --model). "
        "For the accuracy on any rows, use score."
    )


class _Likes(NamedTuple):
    """The held-out likes, each pair once: what the lists should hold."""

    user_ids: Array  # of those with a like
    user_rows: Array
    counts: Array
    keys: Array  # ascending: `pair_keys` places in `user_ids` and item rows

    @classmethod
    def of(cls, held_out: HeldOut) -> "_Likes":
        # Strangers share a row in the model, so pairs are told apart by their codes in the test.
        liked = np.flatnonzero(held_out.liked)
        pairs = pair_keys(held_out.users.codes[liked], held_out.items.codes[liked])
        order = np.argsort(pairs)
        liked = liked[order[_starts_of_runs(pairs[order])]]
        users = held_out.users.codes[liked]
        starts = _starts_of_runs(users)
        counts = np.diff(starts, append=len(users))
        keys = np.sort(pair_keys(np.arange(len(starts)).repeat(counts), held_out.item_rows[liked]))
        return cls(held_out.users.distinct[users[starts]], held_out.user_rows[liked[starts]], counts, keys)


class _Band(NamedTuple):
    """The users of one range of activity."""

    ratings: Array | slice  # places among the held-out ratings
    lists: Array | slice  # places among the users with a like


def _bands(training_counts: Array, tested_rows: Array, listed_rows: Array) -> dict[str, _Band]:
    """All users, and each band of activity that has test ratings."""
    numbers = (np.searchsorted([*_ACTIVITY_FLOORS.values()], training_counts, "right") - 1).astype(np.uint8)
    tested, listed = numbers[tested_rows], numbers[listed_rows]
    bands = {"all": _Band(slice(None), slice(None))}
    for number, name in enumerate(_ACTIVITY_FLOORS):
        if len(ratings := np.flatnonzero(tested == number)):
            bands[name] = _Band(ratings, np.flatnonzero(listed == number))
    return bands


def _figures(
    model: Model, held_out: HeldOut, likes: _Likes, bands: dict[str, _Band], top: int, workers: Workers
) -> tuple[pd.DataFrame, Array]:
    """A row of figures for each band; and the predictions."""
    p_like = model.probabilities(held_out.user_rows, held_out.item_rows, workers)
    list_scores = _list_scores(model, likes, top, workers)

    def row_of(band: _Band) -> list[float]:
        liked, predicted = held_out.liked[band.ratings], p_like[band.ratings]
        means = [its.mean() if len(its) else np.nan for its in list_scores[:, band.lists]]
        return [len(liked), *(score(liked, predicted) for score in _PREDICTION_SCORES), *means]

    rows = workers.map(row_of, list(bands.values()))
    return pd.DataFrame(rows, pd.Index(list(bands), name="training_ratings"), ["ratings", *FIGURES]), p_like


def _list_scores(model: Model, likes: _Likes, top: int, workers: Workers) -> Array:
    """Two rows, NDCG and recall, with a column for each user who has a held-out like."""
    scores = np.full((2, len(likes.counts)), np.nan)
    if model.history is None or not len(likes.counts):
        return scores
    recommender, n = ranking.Recommender(model, "pick_and_like", None, None, False, workers), list_length(model, top)
    for batch in batches(len(likes.counts), n):
        lists = recommender.lists(likes.user_ids[batch], likes.user_rows[batch], n, workers)
        offered = pair_keys(np.arange(batch.start, batch.stop)[:, None], lists.items)
        keys = likes.keys[slice(*likes.keys.searchsorted(pair_keys(np.array([batch.start, batch.stop]), 0)))]
        hits = keys.take(keys.searchsorted(offered), mode="clip") == offered
        hits &= np.arange(n) < lists.lengths[:, None]
        scores[:, batch] = metrics.ndcg(hits, likes.counts[batch]), metrics.recall(hits, likes.counts[batch])
    return scores


def _starts_of_runs(ascending: Array) -> Array:
    return np.flatnonzero(np.diff(ascending, prepend=-1))
