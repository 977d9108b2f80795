"""The results of a search for fake ratings: first as arrays, and then as frames with the caller's ids."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.attacks.changes import changed_users
from fastmc.attacks.cleaning import without_findings
from fastmc.attacks.item_means import ItemMeans
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.timed_ratings import timed_ratings
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers


class Note(NamedTuple):
    """One line of a summary."""

    code: str  # what the line is about, for programs: "no_times", for example
    text: str
    is_caution: bool = False  # it warns the reader, and is more than a figure
    private_detail: str = ""  # it may name a file or quote a cell, so pages leave it out


class EvidenceColumn(NamedTuple):
    """A column of `users_`, with one number for each user."""

    name: str
    title: str  # for a figure
    values: Array


@dataclass(frozen=True)
class UserVerdicts:
    """What a search says about the users. Each array has one entry for each user."""

    scores: Array
    sort_keys: Array  # in the order of the scores, but without the ties of probabilities that round to 1
    judged: Array
    flagged: Array
    reasons: Array
    short_reasons: Array  # without the rating that the reason points to
    evidence: list[EvidenceColumn]
    kinds: Array | None = None  # the kind of attacker, if the method tells kinds apart
    is_fake_account: Array | None = None  # the whole account is fake, if the method can tell


@dataclass(frozen=True)
class Detection:
    """All that a search has found, by row numbers."""

    users: UserVerdicts
    suspects: SuspectRatings
    expected_ratings: Array  # what an honest rating would have been, for each of `suspects`
    attack_scores: Array  # for each item; 0 if it is not under attack
    item_means: ItemMeans
    notes: list[Note]
    kind_descriptions: dict[str, str]


class Findings:
    """The results that `AttackDetector` and `UMA` share.

    Attributes
    ----------
    users_ : pandas.DataFrame
        By user id, the most suspect first: score, judged, flagged, reason, n_ratings, and the evidence.
    ratings_ : pandas.DataFrame
        The flagged users' suspect ratings, the most suspect first: user, item, rating, expected, direction, score.
    items_ : pandas.DataFrame
        By id, the items under attack, the most attacked first: direction, score, n_suspect, n_ratings, mean,
        clean_mean (of the ratings that `clean` keeps), and shift (mean minus clean_mean).
    item_scores_ : pandas.DataFrame
        By id, every item, the best first: n_ratings, mean, robust_mean.
    short_reasons_ : pandas.Series
        By id, the reason of each flagged user, without the rating that it points to.
    kind_descriptions_ : dict
        What each value of the column `kind` means.
    evidence_titles_ : dict
        A title for each numeric column of evidence in `users_`.
    """

    users_: pd.DataFrame
    ratings_: pd.DataFrame
    items_: pd.DataFrame
    item_scores_: pd.DataFrame
    short_reasons_: "pd.Series[Any]"
    kind_descriptions_: dict[str, str]
    evidence_titles_: dict[str, str]
    n_jobs: int | None
    _notes: list[Note]  # the last lines of the summary

    def summary(self) -> str:
        """Describe what was found.

        Returns
        -------
        str
            A few lines: how many users are flagged, how many could not be judged, and which evidence was missing.
        """
        notes = summary_notes(self)
        details = [note.private_detail for note in notes if note.private_detail]
        return "\n".join([note.text for note in notes] + details)

    def clean(self, X: Any, y: Any = None) -> Ratings:
        """Leave out the attack: the suspect ratings, and all ratings of the accounts that are fake as a whole.

        Parameters
        ----------
        X : Ratings, table or sparse matrix
            The ratings that were examined, or others with the same ids.
        y : array-like or None, default=None
            The rating of each row of `X`, if `X` holds only ids.

        Returns
        -------
        Ratings
            The other ratings, with their times.
        """
        _check_fitted(self)
        with Workers(self.n_jobs) as workers:
            return without_findings(timed_ratings(X, y, workers), self.users_, self.ratings_, workers)

    def changes(self, since: Any) -> pd.DataFrame:
        """List the users whose flag has changed since an earlier search.

        Parameters
        ----------
        since : AttackDetector, UMA or pandas.DataFrame
            The earlier detector, or its `users_`, or the table that `fastmc detect --out` wrote.

        Returns
        -------
        pandas.DataFrame
            By user id: change ("newly flagged", "no longer flagged" or "gone"), score, earlier_score, reason.
        """
        _check_fitted(self)
        if isinstance(since, Findings):
            _check_fitted(since)
            since = since.users_
        return changed_users(self.users_, since)

    def _set_findings(self, ratings: Ratings, detection: Detection) -> None:
        users = detection.users
        self.users_ = _user_frame(ratings, users)
        self.ratings_ = _rating_frame(ratings, detection)
        self.items_ = _item_frame(ratings, detection)
        self.item_scores_ = _item_score_frame(ratings, detection.item_means)
        flagged_ids = pd.Index(ratings.users.ids[users.flagged], name="user")
        self.short_reasons_ = pd.Series(users.short_reasons[users.flagged], flagged_ids)
        self.kind_descriptions_ = detection.kind_descriptions
        self.evidence_titles_ = {"n_ratings": "Number of ratings"}
        self.evidence_titles_ |= {column.name: column.title for column in users.evidence}
        self._notes = detection.notes


def _check_fitted(findings: Findings) -> None:
    if not hasattr(findings, "users_"):
        from sklearn.exceptions import NotFittedError  # here, or `detect` would wait for it

        raise NotFittedError(f"This {type(findings).__name__} is not fitted yet. Call fit first.")


def summary_notes(findings: Findings) -> list[Note]:
    """The lines of the summary."""
    _check_fitted(findings)
    n_users = len(findings.users_)
    n_flagged = int(findings.users_["flagged"].sum())
    n_unjudged = int((~findings.users_["judged"]).sum())
    totals = (
        f"{n_flagged:,} of {n_users:,} users flagged ({n_flagged / n_users:.1%}); "
        f"{len(findings.ratings_):,} suspect ratings; {len(findings.items_):,} items under attack"
    )
    notes = [Note("flagged", totals)]
    if n_flagged and "fake_account" in findings.users_:
        n_fake = int(findings.users_["fake_account"].sum())
        text = f"Flagged accounts that are fake as a whole: {n_fake:,}"
        if n_fake < n_flagged:
            text += f"; cleaning takes only suspect ratings from the other {n_flagged - n_fake:,}"
        notes.append(Note("fake_accounts", text))
    if n_unjudged:
        text = f"{n_unjudged:,} users ({n_unjudged / n_users:.1%}) could not be judged: they are not cleared"
        notes.append(Note("not_judged", text))
    return notes + findings._notes


def _user_frame(ratings: Ratings, users: UserVerdicts) -> pd.DataFrame:
    columns = {
        "score": users.scores,
        "judged": users.judged,
        "flagged": users.flagged,
        "reason": users.reasons,
        "n_ratings": ratings.by_user.counts,
    }
    if users.kinds is not None:
        columns["kind"] = users.kinds
    if users.is_fake_account is not None:
        columns["fake_account"] = users.is_fake_account
    columns |= {column.name: column.values for column in users.evidence}
    return _sorted_frame(columns, ratings.users.ids, "user", users.sort_keys)


def _item_score_frame(ratings: Ratings, means: ItemMeans) -> pd.DataFrame:
    columns = {"n_ratings": ratings.by_item.counts, "mean": means.overall, "robust_mean": means.robust}
    return _sorted_frame(columns, ratings.items.ids, "item", means.robust)


def _sorted_frame(columns: dict[str, Array], ids: Array, index_name: str, keys: Array) -> pd.DataFrame:
    """The highest key first. The arrays are sorted before the frame is made, which saves a copy of it."""
    order = np.argsort(-keys, kind="stable")
    index = pd.Index(ids[order], name=index_name)
    return pd.DataFrame({name: values[order] for name, values in columns.items()}, index, copy=False)


def _rating_frame(ratings: Ratings, detection: Detection) -> pd.DataFrame:
    suspects = detection.suspects
    columns = {
        "user": ratings.users.ids[suspects.users],
        "item": ratings.items.ids[suspects.items],
        "rating": ratings.values[suspects.codes],
        "expected": detection.expected_ratings,
        "direction": _direction_names(suspects.is_push),
        "score": suspects.scores,
    }
    return pd.DataFrame(columns).sort_values("score", ascending=False, kind="stable", ignore_index=True)


def _item_frame(ratings: Ratings, detection: Detection) -> pd.DataFrame:
    suspects = detection.suspects
    scores = detection.attack_scores
    means = detection.item_means
    n_suspect = np.bincount(suspects.items, minlength=len(scores))
    is_pushed = np.bincount(suspects.items, suspects.signed_scores(), len(scores)) >= 0

    items = np.flatnonzero((scores > 0) & (n_suspect > 0))
    items = items[np.lexsort((-scores[items], -n_suspect[items]))]
    columns = {
        "direction": _direction_names(is_pushed[items]),
        "score": scores[items],
        "n_suspect": n_suspect[items],
        "n_ratings": ratings.by_item.counts[items],
        "mean": means.overall[items],
        "clean_mean": means.clean[items],
        "shift": means.overall[items] - means.clean[items],
    }
    return pd.DataFrame(columns, pd.Index(ratings.items.ids[items], name="item"))


def _direction_names(is_push: Array) -> Array:
    return np.array(["nuke", "push"], object)[is_push.astype(np.intp)]
