"""The detector."""

import logging
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from typing_extensions import Self

from fastmc._typing import Array
from fastmc.attacks.findings import Findings, ItemMeans, Suspects
from fastmc.attacks.posterior import Verdicts
from fastmc.attacks.reasons import BURST, FABRICATED, RING, notes, reasons
from fastmc.attacks.signals.bursts import Bursts
from fastmc.attacks.signals.coherence import Coherence
from fastmc.attacks.signals.rings import Rings
from fastmc.attacks.signals.surprise import Surprise
from fastmc.attacks.signals.targets import likely_targets
from fastmc.attacks.tallies import catalogue_of
from fastmc.attacks.timed_ratings import timed_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import check_seed
from fastmc.estimators.gs1mc import GS1MC
from fastmc.io.store.stored_rows import check_copies_agree
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

_BYTES_A_RATING, _BYTES_AN_ID = 20, 2000
_ITEM_BAR = 0.8
_SURE = 1 - 1e-12
_EVIDENCE_TITLES = {
    "n_ratings": "Number of ratings",
    "n_suspect": "Number of suspect ratings",
    "coherence": "How well the items go together",
    "choice_evidence": "Odd choice of items",
    "taste_evidence": "No taste of its own",
    "target_evidence": "An unlikely extreme rating",
    "edit_evidence": "A rating out of character",
    "ring_probability": "Chance of being in a ring",
    "burst_probability": "Chance of being in a burst",
}
_KINDS = {
    "fabricated": "fabricated: the items do not go together as real users\u2019 do, "
    "or the ratings show no taste of their own",
    "ring": "in a ring: accounts that praise, or run down, the same items almost without dissent",
    "burst": "in a burst: accounts that gave one item the same extreme rating in a rush",
}


class AttackDetector(Findings):
    """Finds fake ratings without labels: a probability and a reason for each user. Above ½, a user is flagged.

    It looks for fabricated profiles, whose items do not go together and whose ratings show no taste; for rings of
    accounts that agree on the same items without dissent; and, where there are times, for bursts of extreme ratings.

    Parameters
    ----------
    like_at, scale
        As for `GS1MC`: where likes begin, and the lowest and highest possible rating.
    n_jobs
        The number of threads; by default one a core. It does not change the result.
    random_state
        The seed.
    """

    def __init__(
        self,
        *,
        like_at: float | Literal["mean"] | None = None,
        scale: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.like_at = like_at
        self.scale = scale
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Examine `Ratings`, a table of user, item, rating and perhaps time, a sparse matrix, or ids and `y`."""
        seed = check_seed(self.random_state)
        with Workers(self.n_jobs) as workers:
            ratings = timed_ratings(X, y, workers)
            needed = _BYTES_A_RATING * len(ratings) + _BYTES_AN_ID * (len(ratings.users) + len(ratings.items))
            check_memory(needed, f"Examining {len(ratings):,} ratings", "Use fewer ratings, or a larger machine.")
            check_copies_agree(ratings.by_user, ratings.by_item, workers)
            self._examine(ratings, seed, workers)
        logger.info("flagged %d of %d users", self.users_["flagged"].sum(), len(self.users_))
        return self

    def _examine(self, ratings: Ratings, seed: int, workers: Workers) -> None:
        model = GS1MC(like_at=self.like_at, scale=self.scale, n_jobs=self.n_jobs, random_state=seed).fit(ratings).model_
        levels, liked = model.scale.levels(ratings.values), model.scale.liked(ratings.values)
        disliked = ratings.values < model.scale.like_at  # a neutral rating is neither
        catalogue = catalogue_of(ratings.by_item, levels, workers)
        surprise = Surprise.of(model, catalogue, workers)
        del model
        coherence = Coherence.of(ratings, catalogue, seed, workers)
        rings = Rings.of(ratings, liked, True, workers), Rings.of(ratings, disliked, False, workers)
        bursts = Bursts.of(ratings, levels, workers)

        in_burst = np.zeros(len(ratings.users))
        np.maximum.at(in_burst, bursts.suspects.users, bursts.suspects.scores)
        ring, burst = (logit(np.minimum(its, _SURE)) for its in (np.maximum(*(its.chances for its in rings)), in_burst))
        verdicts = Verdicts.of(coherence, surprise, ring, burst, ratings.by_user.counts)
        scores, flagged = expit(verdicts.log_odds), verdicts.log_odds > 0
        causes = np.where(flagged, np.argmax([verdicts.fabricated, ring, burst], axis=0), -1)
        causes[flagged & (burst > 0)] = BURST  # it names the rating, where a profile only suggests one
        judged = flagged | verdicts.judged
        if any(its.n_found for its in rings):
            judged |= ratings.by_user.counts > 1

        fakes = np.where(causes == FABRICATED, np.exp(np.minimum(verdicts.fabricated - verdicts.target, 30)), 0)
        candidates = Suspects.joined(
            likely_targets(ratings, catalogue, levels, liked, fakes, flagged, workers),
            *(its.suspects.take(causes[its.suspects.users] == RING) for its in rings),
            bursts.suspects.take(causes[bursts.suspects.users] == BURST),
        )
        leads = candidates.strongest(candidates.users)
        suspects = Suspects.joined(leads, candidates.take(candidates.scores > 0.5))
        suspects = suspects.strongest(suspects.users * len(ratings.items) + suspects.items)
        means = ItemMeans.of(ratings, flagged, workers)

        why, short = reasons(ratings, causes, judged, leads, means, verdicts.choice, surprise.taste, rings, bursts)
        evidence = {
            "kind": np.array(["fabricated", "ring", "burst", ""], object)[causes],
            "coherence": coherence.z,
            "choice_evidence": verdicts.choice,
            "taste_evidence": surprise.taste,
            "target_evidence": verdicts.target,
            "edit_evidence": surprise.edit,
            "ring_probability": expit(ring),
            "burst_probability": in_burst,
        }
        columns = {"score": scores, "judged": judged, "flagged": flagged, "reason": why}
        self._keep_users(ratings, columns, evidence, verdicts.log_odds)
        self._keep_ratings(ratings, suspects, means.clean[suspects.items])
        self._keep_items(ratings, suspects, _item_chances(suspects, len(ratings.items)), means)
        self._notes = notes(causes, verdicts, bursts, ratings.cells.time_error)
        self.short_reasons_ = pd.Series(short[flagged], ratings.users.ids[flagged])
        self.kind_descriptions_ = _KINDS
        self.evidence_titles_ = _EVIDENCE_TITLES


def _item_chances(suspects: Suspects, n_items: int) -> Array:
    """The chance that any of an item's suspect ratings is an attack, or 0 where it is too low to name the item."""
    chances = -np.expm1(np.bincount(suspects.items, np.log1p(-np.minimum(suspects.scores, _SURE)), n_items))
    return np.where(chances > _ITEM_BAR, chances, 0)
