"""Runs the detector's signals, and turns their posterior into suspect ratings, attacked items and reasons."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from fastmc._typing import Array
from fastmc.attacks.findings import Detection, Note, UserVerdicts
from fastmc.attacks.posterior import AttackPosterior
from fastmc.attacks.rating_statistics import ItemMeans
from fastmc.attacks.signals.context import SignalContext
from fastmc.attacks.signals.signal import MAX_PROBABILITY, Signal
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.wording import default_reasons, join_texts
from fastmc.data.array_ops import pair_keys
from fastmc.data.ratings import Ratings

_MIN_ITEM_PROBABILITY = 0.8  # to list an item as attacked; a lower one would list items for one doubtful rating


def detect_attacks(context: SignalContext, signal_classes: Sequence[type[Signal]]) -> Detection:
    """Examine the ratings with these signals."""
    ratings = context.ratings
    signals = [signal_class(context) for signal_class in signal_classes]
    posterior = AttackPosterior.of(signals, ratings.by_user.counts)

    # Each accused user's strongest rating is listed, and so is any other that is more likely fake than not.
    candidates = _candidate_ratings(posterior)
    strongest = candidates.strongest_by(candidates.users)
    suspects = SuspectRatings.concatenate(strongest, candidates.take(candidates.scores > 0.5))
    suspects = suspects.strongest_by(pair_keys(suspects.users, suspects.items))

    item_means = ItemMeans.of(ratings, posterior.flagged, context.workers)
    return Detection(
        users=_user_verdicts(ratings, posterior, strongest, item_means),
        suspects=suspects,
        expected_ratings=item_means.clean[suspects.items],
        item_scores=_item_scores(suspects, len(ratings.items)),
        item_means=item_means,
        notes=_notes(posterior),
        kind_descriptions={kind.name: kind.description for kind in posterior.verdicts},
    )


def _candidate_ratings(posterior: AttackPosterior) -> SuspectRatings:
    """Each flagged user's suspect ratings, according to the kind that the user is accused of."""
    parts = []
    for kind, verdict in posterior.verdicts.items():
        suspects = kind.suspect_ratings(verdict)
        parts.append(suspects.take(verdict.accused[suspects.users]))
    return SuspectRatings.concatenate(*parts)


def _user_verdicts(
    ratings: Ratings, posterior: AttackPosterior, strongest: SuspectRatings, item_means: ItemMeans
) -> UserVerdicts:
    kind_names = np.full(len(ratings.users), "", object)
    short_reasons = default_reasons(posterior.judged, "a fake profile of this length would not stand out here")
    reasons = short_reasons.copy()
    for kind, verdict in posterior.verdicts.items():
        users = np.flatnonzero(verdict.accused)
        kind_names[users] = kind.name
        reasons[users] = short_reasons[users] = kind.reasons(users)
        examples = strongest.take(verdict.accused[strongest.users])
        reasons[examples.users] += f"; {kind.rating_phrase} " + _describe_ratings(ratings, examples, item_means)

    return UserVerdicts(
        scores=expit(posterior.log_odds),
        sort_keys=posterior.log_odds,
        judged=posterior.judged,
        flagged=posterior.flagged,
        reasons=reasons,
        short_reasons=short_reasons,
        evidence=[column for kind in posterior.kinds for column in kind.columns()],
        kinds=kind_names,
    )


def _describe_ratings(ratings: Ratings, suspects: SuspectRatings, item_means: ItemMeans) -> Array:
    """For each rating, a text such as "42, rated 5 where others average 2.1"."""
    texts = join_texts(ratings.items.ids[suspects.items], ", rated ", ratings.values[suspects.codes])
    clean_means = item_means.clean[suspects.items]
    has_others = np.isfinite(clean_means)
    texts[has_others] += join_texts(" where others average ", clean_means[has_others])
    return texts


def _item_scores(suspects: SuspectRatings, n_items: int) -> Array:
    """The probability that any of an item's suspect ratings is an attack, or 0 where that is too low to list it."""
    log_p_honest = np.log1p(-np.minimum(suspects.scores, MAX_PROBABILITY))
    probabilities = -np.expm1(np.bincount(suspects.items, log_p_honest, n_items))
    return np.where(probabilities > _MIN_ITEM_PROBABILITY, probabilities, 0)


def _notes(posterior: AttackPosterior) -> list[Note]:
    counts = [f"{kind.count_label}: {verdict.accused.sum():,}" for kind, verdict in posterior.verdicts.items()]
    notes = [Note("kinds", "; ".join(counts))]
    for kind in posterior.kinds:
        notes += kind.notes()
    return notes
