"""Attacks on real ratings, with the truth about them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastmc import metrics
from fastmc._typing import Array
from fastmc.attacks.findings import Findings
from fastmc.attacks.simulation.baselines import trivial_figures
from fastmc.attacks.simulation.profiles import STRATEGIES, Forger, Forgery, count_fillers
from fastmc.attacks.simulation.timing import forged_times
from fastmc.attacks.timed_ratings import centre_and_range, timed_ratings
from fastmc.data.building import cells_of_table
from fastmc.data.columns import TRIPLE, Request
from fastmc.data.ratings import Ratings
from fastmc.data.tables import Coded, Table
from fastmc.errors import InputError, check_choice, check_number, check_seed, check_whole, shown
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

KINDS = (*STRATEGIES, "camouflaged", "copied", "hired")
DIRECTIONS = "push", "nuke", "both"
_BYTES_A_RATING = 80
_FAKE_NAME = "fake-"
_USUAL_FILLER_RATIO = 0.01


@dataclass(frozen=True)
class Attack:
    """Ratings with an attack among them.

    `attackers` is a frame by user id, of attack (its kind), direction and target. Every other user is genuine.
    """

    ratings: Ratings
    attackers: pd.DataFrame
    _n_jobs: int | None = field(default=None, repr=False, compare=False)

    @property
    def labels(self) -> "pd.Series[bool]":
        """Whether each user is an attacker."""
        users = pd.Index(self.ratings.users.ids, name="user")
        return pd.Series(users.isin(self.attackers.index), users, name="attacker")

    def score(self, found: Findings) -> dict[str, float]:
        """How a detector that was fitted to `ratings` did: precision, recall, F1, AUC and each kind's recall."""
        labels = self.labels
        places = found.users_.index.get_indexer(labels.index)
        if len(found.users_) != len(labels) or (places < 0).any():
            raise InputError("These findings are about other users. Fit the detector to this attack's ratings.")
        users = found.users_[["flagged", "score"]].iloc[places]
        caught = users["flagged"].loc[self.attackers.index]
        n_caught, n_flagged = int(caught.sum()), int(users["flagged"].sum())
        figures = {
            "precision": n_caught / n_flagged if n_flagged else np.nan,
            "recall": n_caught / len(caught),
            "F1": 2 * n_caught / (n_flagged + len(caught)),
            "AUC": metrics.auc(labels.to_numpy(), users["score"].to_numpy()),
        }
        recalls = caught.groupby(self.attackers["attack"]).mean()
        return figures | {f"recall, {kind}": float(recall) for kind, recall in recalls.items()}

    def trivial_scores(self) -> pd.DataFrame:
        """The AUC and best F1 of scores that anybody could compute. Where they are high, the attack was easy."""
        return trivial_figures(self.ratings, self.labels.to_numpy(), self._n_jobs)


def simulate_attack(
    X: Any,
    y: Any = None,
    *,
    kinds: str | Iterable[str] | Mapping[str, float] = STRATEGIES,
    direction: Literal["push", "nuke", "both"] = "push",
    spam_ratio: float = 0.2,
    per_target: int = 1,
    filler_ratio: float = _USUAL_FILLER_RATIO,
    burst: float | None = None,
    like_at: float | Literal["mean"] | None = None,
    scale: tuple[float, float] | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Attack:
    """Attack ratings, given in any form that `fit` takes. The defaults are the UMA paper's first experiment.

    Parameters
    ----------
    kinds
        One kind of attacker, several in equal shares, or a mapping from kinds to weights. "random", "average" and
        "bandwagon" profiles hide their target among popular items. "camouflaged" ones rate in one of those ways,
        but take a real user's length, and draw fillers and target by popularity. "copied" ones take a real user's
        items. "hired" users are real, and change or add one rating.
    direction
        "push" gives a disliked item the highest rating that occurs, and "nuke" a liked item the lowest.
    spam_ratio
        The attackers' share of all users, once the fakes are among them.
    per_target
        How many attackers share a target. The last target gets those that are left.
    filler_ratio
        The share of all items that a random, average or bandwagon profile rates beside its target.
    burst
        The share of the ratings' time span within which a target's attackers all strike. By default each keeps
        the hours of some real user.
    like_at, scale
        As for `GS1MC`: where likes begin, and the lowest and highest possible rating.
    n_jobs
        The number of threads; by default one a core. It does not change the result.
    random_state
        The seed.
    """
    shares = _shares(kinds)
    check_choice("direction", direction, DIRECTIONS)
    per_target = check_whole("per_target", per_target, 1)
    spam_ratio = _share("spam_ratio", spam_ratio)
    filler_ratio = _filler_ratio(filler_ratio, shares)
    burst = None if burst is None else _share("burst", burst)
    random = np.random.default_rng(check_seed(random_state))
    with Workers(n_jobs) as workers:
        ratings = timed_ratings(X, y, workers)
        if burst is not None and ratings.cells.times is None:
            raise InputError(f"A burst needs times. {ratings.cells.why_no_times}")
        count = max(1, round(spam_ratio * len(ratings.users) / (1 - spam_ratio * (1 - shares.get("hired", 0)))))
        _check_targets(count, per_target, direction)
        n_forged = round(count * _mean_length(ratings, shares, filler_ratio))
        job, way_out = f"Adding {n_forged:,} fake ratings", "Use fewer ratings, or a lower spam_ratio or filler_ratio."
        check_memory(_BYTES_A_RATING * (len(ratings) + n_forged), job, way_out)
        places = np.searchsorted(np.cumsum(list(shares.values())), (np.arange(count) + 0.5) / count)
        forger = Forger(ratings, centre_and_range(ratings, like_at, scale)[0], random, workers)
        forgery = forger.forge(np.array(list(shares))[places], direction, per_target, filler_ratio)
        attack = _merged(ratings, forgery, forged_times(ratings, forgery, burst, random), workers)
    return replace(attack, _n_jobs=n_jobs)


def _share(name: str, value: Any) -> float:
    return check_number(name, value, lambda share: 0 < share < 1, "a share between 0 and 1")


def _filler_ratio(value: Any, shares: dict[str, float]) -> float:
    ratio = _share("filler_ratio", value)
    if ratio != _USUAL_FILLER_RATIO and shares.keys().isdisjoint(STRATEGIES):
        raise InputError(
            "filler_ratio must go with random, average or bandwagon attackers, since the others take a real user's "
            "length. Leave it out, or add one of those kinds."
        )
    return ratio


def _check_targets(n_attackers: int, per_target: int, direction: str) -> None:
    """Refuse an attack that has too few attackers to be the one that was asked for."""
    needed = per_target + (direction == "both")
    if n_attackers < needed:
        wish = f"{per_target:,} attackers on a target" + (", and a second target" if direction == "both" else "")
        raise InputError(
            f"This spam_ratio gives {n_attackers:,} attackers, too few for {wish}. "
            "Raise spam_ratio, or lower per_target."
        )


def _shares(kinds: Any) -> dict[str, float]:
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
    if not (whole := sum(weights.values())):
        raise InputError("kinds must name a kind of attacker, with a weight above 0.")
    return {kind: weights[kind] / whole for kind in KINDS if weights.get(kind)}


def _mean_length(ratings: Ratings, shares: dict[str, float], filler_ratio: float) -> float:
    """The ratings that an attacker forges."""
    lengths = {"hired": 1} | dict.fromkeys(STRATEGIES, 1 + count_fillers(filler_ratio, len(ratings.items)))
    return sum(share * lengths.get(kind, len(ratings) / len(ratings.users)) for kind, share in shares.items())


def _merged(ratings: Ratings, forgery: Forgery, times: Array | None, workers: Workers) -> Attack:
    """The real ratings and the forged ones. Where a hired user has both for an item, the forged one counts."""
    real, forged, n_users = ratings.by_user, forgery.cells, len(ratings.users)
    users = _with_new_ids(ratings.users.ids, int((forgery.users >= n_users).sum()))
    rows, hired = real.row_numbers(), forgery.users < n_users
    changed = np.full(n_users, -1, np.int32)
    changed[forgery.users[hired]] = forgery.targets[hired]
    kept = changed[rows] != real.columns

    def column(distinct: Array, of_real: Array, of_forged: Array) -> Coded:
        return Coded(distinct, np.concatenate([of_real[kept], of_forged], dtype=np.uint32, casting="unsafe"))

    columns: dict[str, Coded | Array] = {
        "user": column(users, rows, forgery.users.repeat(forged.counts)),
        "item": column(ratings.items.ids, real.columns, forged.columns),
        "rating": column(ratings.values, real.codes, forged.codes),
    }
    if times is not None and ratings.cells.times is not None:
        columns["time"] = np.append(ratings.cells.times[kept], times)
    merged = cells_of_table(Table(list(columns), list(columns.values())), Request(TRIPLE), workers)
    whole = replace(ratings.cells, origin="", users=merged.users, by_user=merged.by_user, time_column=merged.times)
    if len(merged.values) < len(ratings.values):  # a part of a split, or a value that only hired users had given
        whole = replace(whole, values=merged.values, labels=merged.labels)
    truth = {
        "attack": forgery.kinds,
        "direction": np.where(forgery.pushes, "push", "nuke"),
        "target": ratings.items.ids[forgery.targets],
    }
    attackers = pd.DataFrame(truth, pd.Index(users[forgery.users], name="user"))
    return Attack(Ratings(replace(whole, n_repeated=0, n_empty=0), workers), attackers)


def _with_new_ids(ids: Array, count: int) -> Array:
    """The ids, and after them `count` unused ones of their kind."""
    if ids.dtype == object:
        n_alike = int(pd.Series(ids, dtype="string[pyarrow]").str.startswith(_FAKE_NAME).sum())
        candidates = np.char.add(_FAKE_NAME, np.arange(1, count + n_alike + 1).astype(str)).astype(object)
        is_free = ~pd.Index(candidates).isin(ids) if n_alike else np.ones(count, bool)
    else:
        first = int(ids.max()) + 1 if int(ids.max()) + count + len(ids) < np.iinfo(ids.dtype).max else 0
        candidates = np.arange(first, first + count + len(ids), dtype=ids.dtype)
        is_free = ~np.isin(candidates, ids)
    return np.append(ids, candidates[is_free][:count])
