"""The scale and the parameters of the UMA paper."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.rating_statistics import centre_and_range
from fastmc.data.ratings import Ratings
from fastmc.kernels.attacks.admm_passes import UmaWeights

_PAPER_RANGE = 4.0  # the paper's ratings run from −2 to 2, and its parameters assume that
_MAX_NOISE_PER_RATING = 1 / 7  # a cap on δ². The paper's δ is just below it on the paper's own data.
_MIN_USERS = 8  # among fewer, α = 10/m would make every extreme rating an attack


class PaperScale(NamedTuple):
    """A rating is `centre + unit * value`, for a value on the paper's scale."""

    centre: float
    unit: float
    values: Array  # `Ratings.values` on that scale

    @classmethod
    def of(cls, ratings: Ratings, like_at: Any, bounds: Any) -> "PaperScale":
        centre, length = centre_and_range(ratings, like_at, bounds)
        unit = length / _PAPER_RANGE
        return cls(centre, unit, ((ratings.values - centre) / unit).astype(np.float32))


def paper_delta(ratings: Ratings) -> float:
    return math.sqrt(len(ratings.users) * len(ratings.items) / 200)


def default_weights(ratings: Ratings, scale: PaperScale, tau: float | None) -> UmaWeights:
    """The default of each parameter. That of κ is τ, so a `tau` of the caller's own changes both."""
    n_users = len(ratings.users)
    if tau is None:
        tau = 10 / math.sqrt(n_users)
    # 1/β is the threshold on the singular values. This is their size in a full matrix of such ratings, shuffled.
    mean_square = np.average(scale.values**2, weights=ratings.value_counts)
    threshold = math.sqrt(mean_square * max(n_users, len(ratings.items)))
    return UmaWeights(
        tau=tau,
        alpha=10 / max(n_users, _MIN_USERS),
        kappa=tau,
        beta=1 / threshold,
        delta=min(paper_delta(ratings), math.sqrt(_MAX_NOISE_PER_RATING * len(ratings))),
    )
