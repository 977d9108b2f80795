"""Combines the evidence of all signals into a probability and a kind for each user."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from fastmc._typing import Array
from fastmc.attacks.fabrication import FabricatedProfiles
from fastmc.attacks.known_accounts import KnownAccounts
from fastmc.attacks.signals.signal import AttackerKind, KindSignal, ProfileSignal, Signal, Verdict

NO_KIND = -1
_NEAR_MISS = logit(0.1)  # from this score on, a user who is not flagged is told what spoke against it
# With labels, a user just like the known fakes scores about 0.35, and one like neither kind about 0.06.
_RESEMBLANCE_SLOPE = 3.0
_RESEMBLANCE_OFFSET = 2.0
_OWN_SCORE_SLOPE = 4.0  # keeps a near miss high; a larger one would let it outrank the labels


@dataclass(frozen=True)
class AttackPosterior:
    """Each user is genuine, or exactly one of several kinds of attacker. The arrays have one entry for each user."""

    kinds: list[AttackerKind]
    log_odds: Array  # of being any kind of attacker
    judged: Array
    likeliest_kinds: Array  # a position in `kinds` for the flagged users and the near misses, or else NO_KIND
    is_fake_account: Array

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
        judged = log_odds > 0
        is_fake_account = np.zeros(len(lengths), bool)
        for kind in kinds:
            judged |= kind.judged
            is_fake_account |= kind.condemns_account & (kind.log_odds > 0)
        return cls(kinds, log_odds, judged, _likeliest_kinds(kinds, log_odds > _NEAR_MISS), is_fake_account)

    @property
    def flagged(self) -> Array:
        return np.asarray(self.log_odds > 0)

    def verdicts(self) -> dict[AttackerKind, Verdict]:
        flagged = self.flagged
        return {kind: Verdict(flagged, flagged & (self.likeliest_kinds == k)) for k, kind in enumerate(self.kinds)}

    def with_labels(self, known: KnownAccounts, resemblance: Array) -> "AttackPosterior":
        """Resemblance ranks the users below ½, and flags nobody: a few labels cannot prove anything."""
        evidence = _RESEMBLANCE_SLOPE * resemblance + _OWN_SCORE_SLOPE * expit(self.log_odds) - _RESEMBLANCE_OFFSET
        log_odds = np.where(self.flagged, self.log_odds, logit(expit(evidence.clip(-30, 30)) / 2))
        log_odds[known.fake] = np.inf
        log_odds[known.genuine] = -np.inf

        is_known = np.isinf(log_odds)
        is_fake_account = np.where(is_known, log_odds > 0, self.is_fake_account)
        kinds = np.where(is_known, NO_KIND, self.likeliest_kinds)
        return replace(
            self,
            log_odds=log_odds,
            judged=self.judged | is_known,
            likeliest_kinds=kinds,
            is_fake_account=is_fake_account,
        )


def _likeliest_kinds(kinds: list[AttackerKind], user_mask: Array) -> Array:
    log_odds = np.array([kind.log_odds[user_mask] for kind in kinds])
    precedences = np.where(log_odds > 0, [[kind.precedence] for kind in kinds], -np.inf)
    chosen = np.full(len(user_mask), NO_KIND, np.int8)
    chosen[user_mask] = np.where(precedences == precedences.max(axis=0), log_odds, -np.inf).argmax(axis=0)
    return chosen
