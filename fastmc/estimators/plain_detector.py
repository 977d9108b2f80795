"""What `AttackDetector` does, without scikit-learn's bases."""

import logging
from typing import Any, ClassVar, Literal

from typing_extensions import Self

from fastmc.attacks.context import SignalContext
from fastmc.attacks.detection import detect_attacks
from fastmc.attacks.findings import Findings
from fastmc.attacks.known_accounts import KnownAccounts
from fastmc.attacks.signals.blocs import BlocSignal
from fastmc.attacks.signals.bursts import BurstSignal
from fastmc.attacks.signals.coherence import CoherenceSignal
from fastmc.attacks.signals.rings import RingSignal
from fastmc.attacks.signals.signal import KindSignal, ProfileSignal, Signal
from fastmc.attacks.signals.targets import TargetSignal
from fastmc.attacks.signals.taste import TasteSignal
from fastmc.attacks.signals.twins import TwinSignal
from fastmc.attacks.timed_ratings import timed_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError, check_seed
from fastmc.estimators.plain_gs1mc import PlainGS1MC
from fastmc.io.store.stored_rows import check_copies_agree
from fastmc.runtime.memory import check_memory
from fastmc.runtime.scratch import check_scratch_space
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")

# What a search needs at its peak, beside the ratings. Its inner fit checks for itself.
_BYTES_PER_RATING = 12
_SCRATCH_BYTES_PER_RATING = 16  # in place of those, if the ratings are in a store
_BYTES_PER_ID = 260


class PlainDetector(Findings):
    """Finds fake ratings. `AttackDetector` describes the parameters and the attributes."""

    signals: ClassVar[tuple[type[Signal], ...]] = (
        CoherenceSignal,
        TasteSignal,
        TargetSignal,
        RingSignal,
        BurstSignal,
        TwinSignal,
        BlocSignal,
    )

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

    def fit(
        self, X: Any, y: Any = None, *, known_fake: Any = None, known_genuine: Any = None, client: Any = None
    ) -> Self:
        """Examine ratings.

        Parameters
        ----------
        X : Ratings, table or sparse matrix
            The ratings. A table has the columns user, item, rating and perhaps time. With `y`, it holds only ids.
        y : array-like or None, default=None
            The rating of each row of `X`.
        known_fake, known_genuine : id, list of ids or None, default=None
            Users who are known to be fake, and to be genuine. They get the scores 1 and 0, and the users who are not
            flagged are ranked by how much they resemble them. Ids without ratings are counted in the summary.
        client : distributed.Client, str or None, default=None
            A Dask Client, or a scheduler's address, whose workers fit the detector's GS1MC model to a store. The
            search itself runs on this machine's threads.

        Returns
        -------
        self : AttackDetector
            The detector, with its findings in `users_`, `ratings_`, `items_` and `item_scores_`.
        """
        seed = check_seed(self.random_state)
        _check_signals(self.signals)
        with Workers(self.n_jobs) as workers:
            ratings = timed_ratings(X, y, workers)
            known = KnownAccounts.of(ratings.users, known_fake, known_genuine, workers)
            _check_size(ratings)
            check_copies_agree(ratings.by_user, ratings.by_item, workers)
            context = self._signal_context(ratings, client, seed, workers)
            self._set_findings(ratings, detect_attacks(context, self.signals, known))
        logger.info("flagged %d of %d users", self.users_["flagged"].sum(), len(self.users_))
        return self

    def _signal_context(self, ratings: Ratings, client: Any, seed: int, workers: Workers) -> SignalContext:
        """The model is freed on return, before the signals need their memory."""
        estimator = PlainGS1MC(like_at=self.like_at, scale=self.scale, n_jobs=self.n_jobs, random_state=seed)
        return SignalContext.of(ratings, estimator.fit(ratings, client=client).model_, seed, workers)


def needed_bytes(n_ratings_in_memory: int, n_ids: int) -> int:
    return _BYTES_PER_RATING * n_ratings_in_memory + _BYTES_PER_ID * n_ids


def _check_size(ratings: Ratings) -> None:
    job = f"Examining {len(ratings):,} ratings"
    n_ids = len(ratings.users) + len(ratings.items)
    if ratings.by_user.is_stored:
        check_memory(needed_bytes(0, n_ids), job, "Use fewer users and items, or a larger machine.")
        check_scratch_space(_SCRATCH_BYTES_PER_RATING * len(ratings), job)
    else:
        check_memory(needed_bytes(len(ratings), n_ids), job, "Use a store (fastmc.prepare), or a larger machine.")


def _check_signals(signals: tuple[Any, ...]) -> None:
    names = set()
    for signal in signals:
        if not (isinstance(signal, type) and issubclass(signal, KindSignal | ProfileSignal)):
            raise InputError(f"signals must hold subclasses of KindSignal or ProfileSignal, not {signal!r}.")
        if signal.name in names:
            raise InputError(f'Two signals have the name "{signal.name}". Give each signal a name of its own.')
        names.add(signal.name)
