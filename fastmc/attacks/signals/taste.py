"""Taste: a real user's ratings follow a taste of their own. A forger's follow what everybody can see."""

import numpy as np
from scipy.special import logsumexp

from fastmc.attacks.signals.context import SignalContext
from fastmc.attacks.signals.signal import ProfileSignal
from fastmc.kernels.attacks.profile_ratios import GLOBAL_STYLE, ITEM_STYLE

# The prior of each way in which a forger rates fillers: as the item's raters do, as all raters do, or as well as the
# model could. The last share bounds how far good taste can clear a user.
_STYLE_PRIORS = np.array([0.475, 0.475, 0.05])
# Each leave-one-out probability has seen the user's other ratings, so their product counts every pair twice.
_EVIDENCE_WEIGHT = 0.5


class TasteSignal(ProfileSignal):
    """Compares a forger's ways of rating with the leave-one-out predictions of GS1MC."""

    name = "taste"
    title = "No taste of its own"
    trait = "its ratings show no taste of their own"

    def __init__(self, context: SignalContext) -> None:
        ratios = context.model_ratios
        model_style = np.zeros(len(ratios))
        styles = np.column_stack([ratios[:, ITEM_STYLE], ratios[:, GLOBAL_STYLE], model_style])
        self.log_ratios = np.asarray(logsumexp(_EVIDENCE_WEIGHT * styles, axis=1, b=_STYLE_PRIORS))
