"""Simulated attacks on real ratings, with the truth about them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.attacks.findings import Findings
from fastmc.attacks.rating_statistics import centre_and_range
from fastmc.attacks.simulation.baselines import baseline_metrics
from fastmc.attacks.simulation.filler_recipes import N_SHARED_ITEMS, RECIPES
from fastmc.attacks.simulation.forged_times import forged_times
from fastmc.attacks.simulation.injection import inject
from fastmc.attacks.simulation.profiles import CLASSIC_KINDS, SINGLE_RATING_KINDS, Forger, count_fillers
from fastmc.attacks.timed_ratings import timed_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import ArgumentError, InputError, check_choice, check_number, check_seed, check_whole, shown
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

KINDS = (*CLASSIC_KINDS, "camouflaged", "copied", "hired", *RECIPES, "one_review")
DIRECTIONS = "push", "nuke", "both"
_BYTES_PER_RATING = 80  # at the peak, while the real and the forged ratings are merged
_DEFAULT_FILLER_RATIO = 0.01


@dataclass(frozen=True)
class Attack:
    """Ratings with an attack among them.

    Parameters
    ----------
    ratings : Ratings
        The genuine and the fake ratings together.
    attackers : pandas.DataFrame
        By user id: attack (the kind of attacker), direction and target. Every other user is genuine.
    """

    ratings: Ratings
    attackers: pd.DataFrame
    _n_jobs: int | None = field(default=None, repr=False, compare=False)

    @property
    def labels(self) -> "pd.Series[bool]":
        """Whether each user is an attacker, by user id."""
        users = pd.Index(self.ratings.users.ids, name="user")
        return pd.Series(users.isin(self.attackers.index), users, name="attacker")

    def score(self, found: Findings) -> dict[str, float]:
        """Measure how well a detector found the attackers.

        Parameters
        ----------
        found : AttackDetector or UMA
            A detector that was fitted to `ratings`.

        Returns
        -------
        dict
            "precision", "recall", "F1" and "AUC", and the recall of each kind, such as "recall, hired". The
            precision is NaN if nobody was flagged.
        """
        labels = self.labels
        positions = found.users_.index.get_indexer(labels.index)
        if len(found.users_) != len(labels) or (positions < 0).any():
            raise InputError("These findings are about other users. Fit the detector to this attack's ratings.")
        users = found.users_[["flagged", "score"]].iloc[positions]
        is_caught = users["flagged"].loc[self.attackers.index]
        n_caught = int(is_caught.sum())
        n_flagged = int(users["flagged"].sum())
        results = {
            "precision": n_caught / n_flagged if n_flagged else np.nan,
            "recall": n_caught / len(self.attackers),
            "F1": 2 * n_caught / (n_flagged + len(self.attackers)),
            "AUC": metrics.auc(labels.to_numpy(), users["score"].to_numpy()),
        }
        recalls = is_caught.groupby(self.attackers["attack"]).mean()
        return results | {f"recall, {kind}": float(recall) for kind, recall in recalls.items()}

    def trivial_scores(self) -> pd.DataFrame:
        """Measure how well scores that anybody could compute find the attackers.

        Returns
        -------
        pandas.DataFrame
            The AUC and the best F1 of each score. Where they are high, the attack was easy to find.
        """
        return baseline_metrics(self.ratings, self.labels.to_numpy(), self._n_jobs)


def simulate_attack(
    X: Any,
    y: Any = None,
    *,
    kinds: str | Iterable[str] | Mapping[str, float] = CLASSIC_KINDS,
    direction: Literal["push", "nuke", "both"] = "push",
    spam_ratio: float = 0.2,
    per_target: int = 1,
    filler_ratio: float = _DEFAULT_FILLER_RATIO,
    burst: float | None = None,
    like_at: float | Literal["mean"] | None = None,
    scale: tuple[float, float] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Attack:
    """Add a simulated attack to ratings. The defaults are the first experiment of the UMA paper.

    Parameters
    ----------
    X : Ratings, table or sparse matrix
        The genuine ratings, in any form that `AttackDetector.fit` takes.
    y : array-like or None, default=None
        The rating of each row of `X`, if `X` holds only ids.
    kinds : str, iterable of str or mapping, default=("random", "average", "bandwagon")
        One kind of attacker, several in equal shares, or a mapping from kinds to weights. "random", "average" and
        "bandwagon" profiles hide their target among popular items. "camouflaged" ones rate in one of those ways,
        but have a real user's length, and draw their items by popularity. "copied" ones take a real user's items.
        "hired" users are real, and change or add one rating. "love_hate" profiles give random items the opposite
        extreme, and "segment" ones also favour ten items like the target. The "clone" profiles of a target copy one
        real profile. Each "sampled" one copies another, with noise. The members of a "ring" share ten more targets,
        and those of a "camouflaged_ring" add fillers. A "one_review" account rates only its target.
    direction : {"push", "nuke", "both"}, default="push"
        "push" gives a disliked item the highest rating that occurs. "nuke" gives a liked item the lowest.
    spam_ratio : float, default=0.2
        The attackers' share of all users, the fakes included.
    per_target : int, default=1
        How many attackers share a target. The last target gets those that are left.
    filler_ratio : float, default=0.01
        The share of all items that a random, average or bandwagon profile rates beside its target.
    burst : float or None, default=None
        The share of the ratings' time span within which all the attackers of a target rate it. With None, each
        attacker rates at about the same times as some real user.
    like_at : float, "mean" or None, default=None
        The rating at which likes begin, as for `GS1MC`.
    scale : (float, float) or None, default=None
        The lowest and the highest possible rating, as for `GS1MC`.
    n_jobs : int or None, default=None
        The number of threads. None means one for each core. It does not change the result.
    random_state : int or None, default=0
        The seed.

    Returns
    -------
    Attack
        The ratings with the attack among them, and the truth about the attackers.
    """
    shares = _checked_kind_shares(kinds)
    check_choice("direction", direction, DIRECTIONS)
    per_target = check_whole("per_target", per_target, 1)
    spam_ratio = _checked_share("spam_ratio", spam_ratio)
    filler_ratio = _checked_filler_ratio(filler_ratio, shares)
    if burst is not None:
        burst = _checked_share("burst", burst)
    random = np.random.default_rng(check_seed(random_state))

    with Workers(n_jobs) as workers:
        ratings = timed_ratings(X, y, workers)
        if burst is not None and ratings.cells.times is None:
            raise InputError(f"A burst needs times. {ratings.cells.why_no_times}")
        n_attackers = _count_attackers(len(ratings.users), spam_ratio, shares)
        _check_enough_attackers(n_attackers, per_target, direction)
        _check_enough_memory(ratings, n_attackers, shares, filler_ratio)

        centre, _ = centre_and_range(ratings, like_at, scale)
        forger = Forger(ratings, centre, random, workers)
        forgery = forger.forge(_assign_kinds(n_attackers, shares), direction, per_target, filler_ratio)
        times = forged_times(ratings, forgery, burst, random)
        attacked_ratings, attackers = inject(ratings, forgery, times, workers)
    return Attack(attacked_ratings, attackers, n_jobs)


def _count_attackers(n_users: int, spam_ratio: float, shares: dict[str, float]) -> int:
    fake_share = 1 - shares.get("hired", 0)  # only the fakes add to the number of users
    return max(1, round(spam_ratio * n_users / (1 - spam_ratio * fake_share)))


def _assign_kinds(n_attackers: int, shares: dict[str, float]) -> Array:
    """The kind of each attacker, with counts as close to the shares as possible."""
    quantiles = (np.arange(n_attackers) + 0.5) / n_attackers
    cumulative_shares = np.cumsum(list(shares.values()))
    return np.array(list(shares))[np.searchsorted(cumulative_shares, quantiles)]


def _checked_share(name: str, value: Any) -> float:
    return check_number(name, value, lambda share: 0 < share < 1, "a share between 0 and 1")


def _checked_filler_ratio(value: Any, shares: dict[str, float]) -> float:
    ratio = _checked_share("filler_ratio", value)
    if ratio != _DEFAULT_FILLER_RATIO and shares.keys().isdisjoint(CLASSIC_KINDS):
        raise ArgumentError(
            "filler_ratio",
            "must go with random, average or bandwagon attackers, since the others have lengths of their "
            "own. Leave it out, or add one of those kinds.",
        )
    return ratio


def _checked_kind_shares(kinds: Any) -> dict[str, float]:
    """The share of each kind, in the order of KINDS."""
    names = list(kinds) if isinstance(kinds, Iterable) and not isinstance(kinds, str) else [kinds]
    weights: dict[str, float] = {}
    for kind in names:
        check_choice("A kind of attacker", kind, KINDS)
        if kind in weights:
            raise InputError(
                f'kinds names {shown(kind)} twice. For unequal shares, give weights: {{"{kind}": 2, ...}}.'
            )
        weight = kinds[kind] if isinstance(kinds, Mapping) else 1
        weights[kind] = check_number(f"The weight of {shown(kind)}", weight, lambda w: w >= 0, "a number of 0 or more")
    total = sum(weights.values())
    if not total:
        raise ArgumentError("kinds", "must name a kind of attacker, with a weight above 0.")
    return {kind: weights[kind] / total for kind in KINDS if weights.get(kind)}


def _check_enough_attackers(n_attackers: int, per_target: int, direction: str) -> None:
    n_needed = per_target
    request = f"{per_target:,} attackers on a target"
    if direction == "both":
        n_needed += 1
        request += ", and a second target"
    if n_attackers < n_needed:
        raise InputError(
            f"This spam_ratio gives {n_attackers:,} attackers, too few for {request}. "
            "Raise spam_ratio, or lower per_target."
        )


def _check_enough_memory(ratings: Ratings, n_attackers: int, shares: dict[str, float], filler_ratio: float) -> None:
    lengths = dict.fromkeys(KINDS, len(ratings) / len(ratings.users))
    lengths |= dict.fromkeys(CLASSIC_KINDS, 1 + count_fillers(filler_ratio, len(ratings.items)))
    lengths |= dict.fromkeys(SINGLE_RATING_KINDS, 1)
    lengths["ring"] = 1
    for kind in "segment", "ring", "camouflaged_ring":
        lengths[kind] += N_SHARED_ITEMS
    mean_length = sum(share * lengths[kind] for kind, share in shares.items())
    n_forged = round(n_attackers * mean_length)
    check_memory(
        _BYTES_PER_RATING * (len(ratings) + n_forged),
        f"Adding {n_forged:,} fake ratings",
        "Use fewer ratings, or a lower spam_ratio or filler_ratio.",
    )
