"""Combines the evidence of all signals into a probability and a kind for each user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.attacks.fabrication import FabricatedProfiles
from fastmc.attacks.signals.signal import AttackerKind, KindSignal, ProfileSignal, Signal, Verdict


@dataclass(frozen=True)
class AttackPosterior:
    """Each user is genuine, or exactly one of several kinds of attacker."""

    kinds: list[AttackerKind]
    log_odds: Array  # for each user: of being any kind of attacker
    flagged: Array
    judged: Array
    verdicts: dict[AttackerKind, Verdict]  # for each kind that users can be accused of

    @classmethod
    def of(cls, signals: Sequence[Signal], lengths: Array) -> "AttackPosterior":
        """`lengths` holds each user's number of ratings."""
        kind_signals = [signal for signal in signals if isinstance(signal, KindSignal)]
        profile_signals = [signal for signal in signals if isinstance(signal, ProfileSignal)]
        rival_log_odds = np.full(len(lengths), -np.inf)
        for signal in reversed(kind_signals):  # another order would change only the rounding
            rival_log_odds = np.logaddexp(rival_log_odds, signal.log_odds)
        fabricated = FabricatedProfiles(profile_signals, rival_log_odds, lengths)

        kinds = [fabricated, *kind_signals]
        log_odds = np.logaddexp(fabricated.log_odds, rival_log_odds)
        flagged = log_odds > 0
        judged = flagged.copy()
        for kind in kinds:
            judged |= kind.judged
        return cls(kinds, log_odds, flagged, judged, _verdicts(kinds, flagged))


def _verdicts(kinds: list[AttackerKind], flagged: Array) -> dict[AttackerKind, Verdict]:
    """Accuse each flagged user of the likeliest kind."""
    kinds = [kind for kind in kinds if not kind.only_ranks]
    chosen = np.argmax([kind.log_odds for kind in kinds], axis=0)
    for index, kind in enumerate(kinds):
        if kind.takes_precedence:
            chosen[kind.log_odds > 0] = index
    return {kind: Verdict(flagged, accused=flagged & (chosen == index)) for index, kind in enumerate(kinds)}
