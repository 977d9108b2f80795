"""What a search for fake ratings leaves behind: the users, the ratings and the items."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastmc._typing import Array
from fastmc.attacks.tallies import row_sums
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers

NOTHING_FOUND = "nothing against this account"
_DIRECTIONS = np.array(["nuke", "push"], object)


class Note(NamedTuple):
    """One line of a summary."""

    code: str  # what the line is about, for programs: "no_times", for example
    text: str
    is_caution: bool = False  # it warns the reader, and is more than a figure
    private_detail: str = ""  # it may name a file or quote a cell, so pages leave it out


class Suspects(NamedTuple):
    """Some ratings, by row numbers and code, each with a score."""

    users: Array
    items: Array
    codes: Array
    pushes: Array
    scores: Array

    @classmethod
    def joined(cls, *parts: "Suspects") -> "Suspects":
        empty = [np.empty(0, kind) for kind in (np.int64, np.int64, np.int64, bool, np.float64)]
        return cls(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))

    def take(self, places: Array) -> "Suspects":
        return Suspects(*(column[places] for column in self))

    def strongest(self, keys: Array) -> "Suspects":
        """For each of the `keys`, in ascending order, its rating with the highest score."""
        order = np.lexsort((-self.scores, keys))
        return self.take(order[np.unique(keys[order], return_index=True)[1]])


@dataclass(frozen=True)
class ItemMeans:
    """Each item's mean rating with the flagged users, and without them; NaN where no other user rated it."""

    whole: Array
    clean: Array

    @classmethod
    def of(cls, ratings: Ratings, flagged: Array, workers: Workers) -> "ItemMeans":
        rows, values = ratings.by_item, ratings.values
        sums, counts = (row_sums(rows, worth, workers, ~flagged) for worth in (values, np.ones(len(values))))
        return cls(row_sums(rows, values, workers) / rows.counts, sums / np.where(counts > 0, counts, np.nan))


class Findings(BaseEstimator):  # type: ignore[misc]
    """The results that `AttackDetector` and `UMA` share.

    Attributes
    ----------
    users_
        A frame by user id, the most suspect first: score, judged, flagged, reason, n_ratings, and the evidence.
    ratings_
        The flagged users' suspect ratings, the most suspect first: user, item, rating, expected, direction, score.
    items_
        A frame by id of the items under attack, the most attacked first: direction, score, n_suspect, n_ratings,
        mean, clean_mean (without the flagged users), and shift (the first mean less the second).
    """

    users_: pd.DataFrame
    ratings_: pd.DataFrame
    items_: pd.DataFrame
    short_reasons_: "pd.Series[str]"  # by id of the flagged users: the reason, without the rating that it points to
    kind_descriptions_: dict[str, str]  # what each value of the column `kind` means
    evidence_titles_: dict[str, str]  # a title for each numeric column of evidence in `users_`
    _notes: list[Note]  # the last lines of the summary

    def summary(self) -> str:
        """How many users are flagged, how many could not be judged, and why."""
        notes = summary_notes(self)
        details = [note.private_detail for note in notes if note.private_detail]
        return "\n".join([note.text for note in notes] + details)

    def _keep_users(self, ratings: Ratings, verdicts: dict[str, Any], evidence: dict[str, Any], rank: Array) -> None:
        columns = verdicts | {"n_ratings": ratings.by_user.counts} | evidence
        users = pd.DataFrame(columns, pd.Index(ratings.users.ids, name="user"))
        self.users_ = users.iloc[np.argsort(-rank, kind="stable")]

    def _keep_ratings(self, ratings: Ratings, suspects: Suspects, expected: Array) -> None:
        columns = {
            "user": ratings.users.ids[suspects.users],
            "item": ratings.items.ids[suspects.items],
            "rating": ratings.values[suspects.codes],
            "expected": expected,
            "direction": _DIRECTIONS[suspects.pushes.astype(np.intp)],
            "score": suspects.scores,
        }
        self.ratings_ = pd.DataFrame(columns).sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def _keep_items(self, ratings: Ratings, suspects: Suspects, scores: Array, means: ItemMeans) -> None:
        """List the items of `suspects` whose entry of `scores` is above 0."""
        counts = np.bincount(suspects.items, minlength=len(scores))
        pushed = np.bincount(suspects.items, np.where(suspects.pushes, 1, -1) * suspects.scores, len(scores)) >= 0
        rows = np.flatnonzero((scores > 0) & (counts > 0))
        rows = rows[np.lexsort((-scores[rows], -counts[rows]))]
        columns = {
            "direction": _DIRECTIONS[pushed[rows].astype(np.intp)],
            "score": scores[rows],
            "n_suspect": counts[rows],
            "n_ratings": ratings.by_item.counts[rows],
            "mean": means.whole[rows],
            "clean_mean": means.clean[rows],
            "shift": means.whole[rows] - means.clean[rows],
        }
        self.items_ = pd.DataFrame(columns, pd.Index(ratings.items.ids[rows], name="item"))


def summary_notes(found: Findings) -> list[Note]:
    """The lines of the summary."""
    if not hasattr(found, "users_"):
        raise NotFittedError(f"This {type(found).__name__} is not fitted yet. Call fit first.")
    n_users = len(found.users_)
    n_flagged = int(found.users_["flagged"].sum())
    lines = [
        f"{n_flagged:,} of {n_users:,} users flagged ({n_flagged / n_users:.1%}); "
        f"{len(found.ratings_):,} suspect ratings; {len(found.items_):,} items under attack"
    ]
    if n_unjudged := int((~found.users_["judged"]).sum()):
        lines.append(f"{n_unjudged:,} users ({n_unjudged / n_users:.1%}) could not be judged: they are not cleared")
    return [*map(Note, ["flagged", "not_judged"], lines), *found._notes]


def worded(*parts: str | Array) -> Array:
    """Texts joined from constant parts and from arrays of ids or numbers. Numbers keep three digits."""
    joined: Any = ""
    for part in parts:
        joined = joined + (part if isinstance(part, str) else _texts(part))
    return np.asarray(joined, object)


def _texts(values: Array) -> Array:
    """Each distinct value is spelled once."""
    places, distinct = pd.factorize(values, use_na_sentinel=False)
    spell = "{:.3g}".format if values.dtype.kind == "f" else str
    return np.fromiter(map(spell, distinct.tolist()), object)[places]
