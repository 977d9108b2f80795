"""Reads the findings from Y, the attack part of UMA's decomposition."""

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.findings import Detection, EvidenceColumn, Note, UserVerdicts
from fastmc.attacks.item_means import ItemMeans
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.uma.admm import UmaDecomposition
from fastmc.attacks.uma.paper_defaults import PaperScale
from fastmc.attacks.wording import default_reasons, join_texts
from fastmc.data.ratings import Ratings
from fastmc.runtime.workers import Workers


def read_attack_part(
    ratings: Ratings, decomposition: UmaDecomposition, scale: PaperScale, workers: Workers
) -> Detection:
    """Every rating with Y ≠ 0 is suspect. Its score is |Y|, in the ratings' own units."""
    rows = ratings.by_user
    cells = np.flatnonzero(decomposition.attack)
    attack = scale.unit * decomposition.attack[cells].astype(np.float64)
    suspects = SuspectRatings(
        users=rows.indptr.searchsorted(cells, "right") - 1,
        items=rows.columns[cells].astype(np.int64),
        codes=rows.codes[cells],
        is_push=attack > 0,
        scores=np.abs(attack),
    )
    users = _user_verdicts(ratings, suspects, _can_be_flagged(ratings, decomposition))
    return Detection(
        users=users,
        suspects=suspects,
        expected_ratings=scale.unit * decomposition.low_rank[cells].astype(np.float64) + scale.centre,
        attack_scores=np.bincount(suspects.items, suspects.scores, len(ratings.items)),
        item_means=ItemMeans.of(ratings, np.zeros(rows.n_rows, bool), suspects, workers),
        notes=_notes(decomposition),
        kind_descriptions={},
    )


def _can_be_flagged(ratings: Ratings, decomposition: UmaDecomposition) -> Array:
    """A mask of the users for whom these parameters allow some Y ≠ 0."""
    weights = decomposition.weights
    is_more_than_noise = decomposition.observed_norm > weights.delta
    # Y is not 0 only where |Λ + αM| reaches τ, and no entry of Λ exceeds 1.
    largest_ratings = np.maximum.reduceat(np.abs(decomposition.observed), ratings.by_user.indptr[:-1])
    return np.asarray(is_more_than_noise & (1 + weights.alpha * largest_ratings > weights.tau))


def _user_verdicts(ratings: Ratings, suspects: SuspectRatings, can_be_flagged: Array) -> UserVerdicts:
    n_users = len(ratings.users)
    strongest = suspects.strongest_by(suspects.users)
    scores = np.zeros(n_users)
    scores[strongest.users] = strongest.scores
    flagged = scores > 0
    judged = flagged | can_be_flagged

    reasons = default_reasons(judged, "these parameters can flag none of its ratings")
    values = ratings.values[strongest.codes]
    item_ids = ratings.items.ids[strongest.items]
    reasons[strongest.users] = join_texts(
        "its rating ", values, " of item ", item_ids, " does not fit the low-rank part"
    )
    n_suspect = np.bincount(suspects.users, minlength=n_users)
    return UserVerdicts(
        scores=scores,
        sort_keys=scores,
        judged=judged,
        flagged=flagged,
        reasons=reasons,
        short_reasons=reasons,
        evidence=[EvidenceColumn("n_suspect", "Number of suspect ratings", n_suspect)],
    )


def _notes(decomposition: UmaDecomposition) -> list[Note]:
    last = decomposition.history[-1]
    ending = "converged" if decomposition.converged else "NOT converged"
    fit = f"rank {last.rank:,}; objective {last.objective:,.6g}; {ending} in {last.number} iterations"
    caution = "UMA takes a rare opinion for an attack: expect honest users among those it flags."
    return [Note("convergence", fit), Note("rare_opinions", caution, is_caution=True)]
