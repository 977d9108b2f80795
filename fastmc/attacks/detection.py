"""Runs the detector's signals, and turns their posterior into suspect ratings, attacked items and reasons."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import Detection, EvidenceColumn, Note, UserVerdicts
from fastmc.attacks.item_means import ItemMeans
from fastmc.attacks.known_accounts import KnownAccounts
from fastmc.attacks.posterior import AttackPosterior
from fastmc.attacks.resemblance import resemblance
from fastmc.attacks.signals.signal import MAX_PROBABILITY, Signal
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.wording import default_reasons, join_texts
from fastmc.data.array_ops import pair_keys
from fastmc.data.ratings import Ratings

_MIN_ITEM_PROBABILITY = 0.8  # to list an item as attacked; a lower one would list items for one doubtful rating
_KNOWN_KIND = "known"


def detect_attacks(context: SignalContext, signal_classes: Sequence[type[Signal]], known: KnownAccounts) -> Detection:
    """Examine the ratings with these signals."""
    ratings = context.ratings
    lengths = ratings.by_user.counts
    posterior = AttackPosterior.of([signal_class(context) for signal_class in signal_classes], lengths)
    evidence = [column for kind in posterior.kinds for column in kind.columns()]
    if known:
        resemblances = resemblance(context, posterior.log_odds, known)
        evidence.append(EvidenceColumn("resemblance", "Like the known fakes", resemblances))
        posterior = posterior.with_labels(known, resemblances)

    strongest, suspects = _suspect_ratings(posterior)
    is_fake_account = posterior.is_fake_account.copy()
    # An account that is mostly suspect ratings has nothing worth keeping.
    is_fake_account |= 2 * np.bincount(suspects.users, minlength=len(lengths)) > lengths
    item_means = ItemMeans.of(ratings, is_fake_account, suspects, context.workers)
    kinds, short_reasons = _kinds_and_reasons(posterior, known)
    users = UserVerdicts(
        scores=expit(posterior.log_odds),
        sort_keys=posterior.log_odds,
        judged=posterior.judged,
        flagged=posterior.flagged,
        reasons=_with_examples(short_reasons, ratings, posterior, strongest, item_means),
        short_reasons=short_reasons,
        evidence=evidence,
        kinds=kinds,
        is_fake_account=is_fake_account,
    )
    descriptions = {kind.name: kind.description for kind in posterior.kinds}
    return Detection(
        users=users,
        suspects=suspects,
        expected_ratings=item_means.clean[suspects.items],
        attack_scores=_attack_scores(suspects, len(ratings.items)),
        item_means=item_means,
        notes=_notes(posterior) + known.notes(),
        kind_descriptions=descriptions | {_KNOWN_KIND: "known to be fake"},
    )


def _suspect_ratings(posterior: AttackPosterior) -> tuple[SuspectRatings, SuspectRatings]:
    """The rating that each flagged user's reason points to; and these with all that are more likely fake than not."""
    of_own_kind = []
    likely = []
    for kind, verdict in posterior.verdicts().items():
        candidates = kind.suspect_ratings(verdict)
        of_own_kind.append(candidates.take(verdict.accused[candidates.users]))
        likely.append(candidates.take(verdict.flagged[candidates.users] & (candidates.scores > 0.5)))
    candidates = SuspectRatings.concatenate(*of_own_kind, *likely)
    strongest = candidates.strongest_by(candidates.users)
    suspects = SuspectRatings.concatenate(strongest, *likely)
    return strongest, suspects.strongest_by(pair_keys(suspects.users, suspects.items))


def _kinds_and_reasons(posterior: AttackPosterior, known: KnownAccounts) -> tuple[Array, Array]:
    flagged = posterior.flagged
    kind_names = np.full(len(flagged), "", object)
    reasons = default_reasons(posterior.judged, "a fake profile of this length would not stand out here")
    for position, kind in enumerate(posterior.kinds):
        users = np.flatnonzero(posterior.likeliest_kinds == position)
        kind_names[users[flagged[users]]] = kind.name
        reasons[users] = kind.reasons(users)
        near_misses = users[~flagged[users]]
        reasons[near_misses] = "too little to flag; " + reasons[near_misses]
    kind_names[known.fake] = _KNOWN_KIND
    reasons[known.fake] = "known to be fake"
    reasons[known.genuine] = "known to be genuine"
    return kind_names, reasons


def _with_examples(
    reasons: Array, ratings: Ratings, posterior: AttackPosterior, strongest: SuspectRatings, item_means: ItemMeans
) -> Array:
    """The reasons, each with the rating that it points to."""
    reasons = reasons.copy()
    for position, kind in enumerate(posterior.kinds):
        examples = strongest.take(posterior.likeliest_kinds[strongest.users] == position)
        reasons[examples.users] += f"; {kind.rating_phrase} " + _describe_ratings(ratings, examples, item_means)
    return reasons


def _describe_ratings(ratings: Ratings, suspects: SuspectRatings, item_means: ItemMeans) -> Array:
    """For each rating, a text such as "42, rated 5 where others average 2.1"."""
    texts = join_texts(ratings.items.ids[suspects.items], ", rated ", ratings.values[suspects.codes])
    clean_means = item_means.clean[suspects.items]
    has_others = np.isfinite(clean_means)
    texts[has_others] += join_texts(" where others average ", clean_means[has_others])
    return texts


def _attack_scores(suspects: SuspectRatings, n_items: int) -> Array:
    """The probability that any of an item's suspect ratings is an attack, or 0 where that is too low to list it."""
    log_p_honest = np.log1p(-np.minimum(suspects.scores, MAX_PROBABILITY))
    probabilities = -np.expm1(np.bincount(suspects.items, log_p_honest, n_items))
    return np.where(probabilities > _MIN_ITEM_PROBABILITY, probabilities, 0)


def _notes(posterior: AttackPosterior) -> list[Note]:
    counts = [f"{kind.count_label}: {verdict.accused.sum():,}" for kind, verdict in posterior.verdicts().items()]
    notes = [Note("kinds", "; ".join(counts))]
    for kind in posterior.kinds:
        notes += kind.notes()
    return notes
