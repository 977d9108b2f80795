"""The result of `evaluate`, and the names of its figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

PREDICTION_FIGURES = "accuracy", "log_loss", "auc", "calibration_error"
LIST_FIGURES = "ndcg", "recall", "coverage"


def figure_titles(top: int) -> dict[str, str]:
    """Each figure's name as people write it."""
    titles = "accuracy", "log-loss", "AUC", "calibration error", f"NDCG@{top}", f"recall@{top}", "coverage"
    return dict(zip((*PREDICTION_FIGURES, *LIST_FIGURES), titles, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """A mapping from accuracy, log_loss, auc, calibration_error, ndcg, recall and coverage to the model's figures.

    An `ImplicitRecommender` has only the last three. Coverage is the share of the items that are on some user's list.
    A figure that cannot be computed is NaN. AUC needs both likes and dislikes. The lists' figures and the baseline
    need a model that has its history.

    Attributes
    ----------
    figures
        The model's figures, by name.
    baseline
        The figures of a model that has only a bias for each user and item. For implicit data, those of `popularity`.
    popularity
        The figures of lists of the items with the most likes, or with the most users who clicked them.
    recent_popularity
        The same, where older likes count less. The half-life is the best on the latest training ratings. None if
        those have no times.
    by_activity
        The model's figures and the baseline's, with a row for each range of the user's number of training ratings.
    n_ratings
        The number of test ratings.
    n_unseen
        The number of test ratings whose user or item had no rating in training.
    n_in_training
        The number of rows that were left out because the model was trained on their pairs. It is None for a model
        without its history.
    top
        The length of the lists.
    calibration
        A row for each bin of predictions: the number of ratings, and the predicted and the real like rate.
    like_rate
        The share of likes among the test ratings.
    gain_error
        The standard error of the baseline's log-loss minus the model's.
    list_gain_error
        The standard error of the model's NDCG minus that of the better kind of popularity.
    ignores_times
        Whether the lists were made without the training times, as after a random split.
    """

    figures: dict[str, float]
    baseline: dict[str, float]
    popularity: dict[str, float]
    recent_popularity: dict[str, float] | None
    by_activity: pd.DataFrame
    n_ratings: int
    n_unseen: int
    n_in_training: int | None
    top: int
    calibration: pd.DataFrame
    like_rate: float
    gain_error: float
    list_gain_error: float
    ignores_times: bool

    def __getitem__(self, name: str) -> float:
        return self.figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def to_frame(self) -> pd.DataFrame:
        """Put the model's figures beside those of the simple rivals.

        Returns
        -------
        DataFrame
            A row for each figure. The columns are model, baseline, popularity and, where there are times,
            recent_popularity. Implicit data has no column baseline.
        """
        columns = {
            "model": self.figures,
            "baseline": self.baseline if "accuracy" in self else None,
            "popularity": self.popularity,
            "recent_popularity": self.recent_popularity,
        }
        return pd.DataFrame({name: figures for name, figures in columns.items() if figures}, list(self.figures))

    def __repr__(self) -> str:
        lines = [f"{self.n_ratings:,} test ratings, {self.n_unseen:,} with an unseen user or item; lists of {self.top}"]
        if self.n_in_training:
            lines.append(f"{self.n_in_training:,} more were left out, as the model was trained on those pairs")
        if self.ignores_times:
            lines.append("The test ratings are not the later ones, so the lists were made without times")
        lines.append(self.to_frame().to_string(float_format="{:.4f}".format, na_rep="-"))
        return "\n".join(lines)
