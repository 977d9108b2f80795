"""The interface of a signal: one kind of evidence of fraud.

Each user is either genuine, or one of several kinds of attacker. So there are two ways to add evidence:

- A `KindSignal` brings a kind of attacker of its own, such as the member of a ring. The kinds are alternatives, so
  their odds are added.
- A `ProfileSignal` is one more test for the kind "fabricated". The likelihood ratios of these tests are multiplied.

The detector creates each class in `AttackDetector.signals` with a `SignalContext`, and the constructor examines the
ratings. Then the detector combines the evidence, and asks each signal for its columns, ratings, reasons and notes.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.findings import EvidenceColumn, Note
from fastmc.attacks.suspect_ratings import SuspectRatings

MAX_PROBABILITY = 1 - 1e-12  # keeps log-odds finite
# One rating can prove 100 to 1 at most. That raises a user's rank, but flags nobody for one surprising opinion.
MAX_LOG_RATIO_OF_ONE_RATING = np.log(100)


class Verdict(NamedTuple):
    """The detector's decision, as one kind of attacker sees it. Both are masks of the users."""

    flagged: Array
    accused: Array  # flagged, and taken to be of this kind


class AttackerKind(ABC):
    """One way to be an attacker. The posterior is built from a list of these."""

    name: ClassVar[str]  # the value in the column `kind`
    description: ClassVar[str]  # on the page, after the number of accused users
    count_label: ClassVar[str]  # in the summary, before that number
    rating_phrase: ClassVar[str] = "see item"  # in a reason, before the item of the most suspect rating
    precedence: ClassVar[int] = 0  # of the kinds that would each flag a user, the highest one is named

    log_odds: Array  # for each user: of being this kind and not genuine, with the prior included
    judged: Array | bool = False  # a mask of the users among whom such an attacker would have stood out
    condemns_account: Array | bool = False  # where this evidence shows that the account is fake, and not just a rating

    @abstractmethod
    def columns(self) -> list[EvidenceColumn]:
        """The evidence that `users_` shows."""

    @abstractmethod
    def reasons(self, users: Array) -> Array | str:
        """What speaks against these users, given by row number: one text for each, or one for all."""

    def suspect_ratings(self, verdict: Verdict) -> SuspectRatings:
        """Ratings, each with the probability that it is an attack. Only those of flagged users are kept."""
        return SuspectRatings.empty()

    def notes(self) -> list[Note]:
        """Lines for the summary."""
        return []


class KindSignal(AttackerKind):
    """Evidence for a kind of attacker of its own."""

    title: ClassVar[str]  # of its column, in a figure

    @abstractmethod
    def __init__(self, context: SignalContext) -> None:
        """Examine the ratings, and set `log_odds`."""

    def columns(self) -> list[EvidenceColumn]:
        return [EvidenceColumn(f"{self.name}_probability", self.title, expit(self.log_odds))]


class ProfileSignal(ABC):
    """Evidence that a profile is fabricated. It needs no prior, because the share of such profiles is learned."""

    name: ClassVar[str]
    title: ClassVar[str]  # of its column, in a figure
    trait: ClassVar[str] = ""  # the words for a reason, where this evidence is clear
    is_about_choice: ClassVar[bool] = False  # it looks at which items were rated, and not at how they were rated

    # For each user: log P(profile | fabricated) / P(profile | genuine). If that depends on the direction of the
    # attack, the shape is (2, users): for a push, and for a nuke.
    log_ratios: Array
    # Only if `is_about_choice`: the log-ratio that a typical fake would get in each user's place.
    typical_log_ratios: Array

    @abstractmethod
    def __init__(self, context: SignalContext) -> None:
        """Examine the ratings, and set `log_ratios`."""

    def refit(self, p_genuine: Array) -> None:  # noqa: B027
        """Update the log-ratios, given each user's probability of being genuine. Most signals have nothing to fit."""

    def columns(self, log_ratios: Array) -> list[EvidenceColumn]:
        """The evidence that `users_` shows. `log_ratios` is what this signal added to each user's log-odds."""
        return [EvidenceColumn(f"{self.name}_evidence", self.title, log_ratios)]

    def suspect_ratings(self, verdict: Verdict, other_log_odds: Array) -> SuspectRatings:
        """As for `AttackerKind`. `other_log_odds` are those of a fabricated profile, without this signal."""
        return SuspectRatings.empty()

    def notes(self) -> list[Note]:
        """Lines for the summary."""
        return []


Signal = KindSignal | ProfileSignal


def finite_log_odds(probabilities: Array) -> Array:
    """Log-odds that stay below +∞."""
    return np.asarray(logit(np.minimum(probabilities, MAX_PROBABILITY)))
