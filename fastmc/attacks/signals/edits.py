"""Edits: a real user was hired to reverse one rating."""

import numpy as np
from scipy.special import logit

from fastmc._typing import Array
from fastmc.attacks.findings import EvidenceColumn
from fastmc.attacks.signals.context import SignalContext
from fastmc.attacks.signals.signal import MAX_LOG_RATIO_OF_ONE_RATING, KindSignal
from fastmc.kernels.attacks.profile_ratios import EDIT, NOISE_SHARE

# Such a user looks like any user with one surprising opinion. So this prior cannot be learned, and is kept low.
_PRIOR = 0.0005


class EditSignal(KindSignal):
    """Looks for one extreme rating where GS1MC expects the other side of the scale."""

    name = "edit"
    title = "A rating out of character"
    only_ranks = True

    def __init__(self, context: SignalContext) -> None:
        self._log_ratios = np.log(context.model_ratios[:, EDIT] + NOISE_SHARE)
        self.log_odds = logit(_PRIOR) + np.minimum(self._log_ratios, MAX_LOG_RATIO_OF_ONE_RATING)

    def columns(self) -> list[EvidenceColumn]:
        return [EvidenceColumn("edit_evidence", self.title, self._log_ratios)]

    def reasons(self, users: Array) -> str:
        return "one of its ratings is out of character"
