"""Taste: a real user's ratings follow a taste of their own. A forger's follow what everybody can see."""

from fastmc.attacks.context import SignalContext
from fastmc.attacks.signals.signal import ProfileSignal


class TasteSignal(ProfileSignal):
    """Compares a forger's ways of rating with the leave-one-out predictions of GS1MC."""

    name = "taste"
    title = "No taste of its own"
    trait = "its ratings show no taste of their own"

    def __init__(self, context: SignalContext) -> None:
        self.log_ratios = context.taste_log_ratios
