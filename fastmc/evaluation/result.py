"""The result of `evaluate`, and the names of its figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

FIGURES = "accuracy", "log_loss", "auc", "calibration_error", "ndcg", "recall"


def figure_titles(top: int) -> dict[str, str]:
    """Each figure's name as people write it."""
    titles = "accuracy", "log-loss", "AUC", "calibration error", f"NDCG@{top}", f"recall@{top}"
    return dict(zip(FIGURES, titles, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Mapping[str, float]):
    """A mapping from accuracy, log_loss, auc, calibration_error, ndcg and recall to the model's figures.

    A figure that cannot be computed is NaN. AUC needs both likes and dislikes. NDCG, recall and the baseline need
    a model that has its history.

    Attributes
    ----------
    figures
        The model's figures, by name.
    baseline
        The figures of a model that has only a bias for each user and item. Its lists hold the most liked items.
    by_activity
        Both, with a row for each range of the user's number of training ratings.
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
    """

    figures: dict[str, float]
    baseline: dict[str, float]
    by_activity: pd.DataFrame
    n_ratings: int
    n_unseen: int
    n_in_training: int | None
    top: int
    calibration: pd.DataFrame
    like_rate: float
    gain_error: float

    def __getitem__(self, name: str) -> float:
        return self.figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    def to_frame(self) -> pd.DataFrame:
        """Put the model's figures beside the baseline's.

        Returns
        -------
        DataFrame
            A row for each figure, with the columns model and baseline.
        """
        return pd.DataFrame({"model": self.figures, "baseline": self.baseline})

    def __repr__(self) -> str:
        lines = [f"{self.n_ratings:,} test ratings, {self.n_unseen:,} with an unseen user or item; lists of {self.top}"]
        if self.n_in_training:
            lines.append(f"{self.n_in_training:,} more were left out, as the model was trained on those pairs")
        lines.append(self.to_frame().to_string(float_format="{:.4f}".format))
        return "\n".join(lines)
