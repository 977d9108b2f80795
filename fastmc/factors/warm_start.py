"""What a fit takes over from an older model. A start that would not help is set aside, and the fit starts cold."""

from dataclasses import dataclass

import numpy as np

from fastmc._typing import Array
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.model import MANY_IDS, Model, mismatch
from fastmc.factors.pattern import Pattern, counts_at
from fastmc.factors.side import Side
from fastmc.factors.solvers.monitor import Sample
from fastmc.factors.solvers.solver import Problem
from fastmc.runtime.workers import Workers

_LEAST_SHARE_OF_IDS = 0.5
_LEAST_SHARE_OF_RATINGS = 0.25

_WORSE_THAN_A_COIN = 0.7  # in log-loss

# A start is close if it is within all of these. Then about three sweeps finish the fit.
_SMALL_CHANGE = 0.1  # of the ratings
_SMALL_RISE = 0.05  # of the log-loss: several times the error of its sample
_LEAST_GAIN = 0.01  # over guessing the like rate: else the log-loss cannot show that the ratings are the same
_SMALL_DRIFT = 0.25  # of the squared length of a singular vector


@dataclass
class Start:
    """An older model's state, in the rows of this problem."""

    users: Side
    items: Side
    likelihood: Likelihood | None  # None if the grades have changed
    pattern: Pattern | None
    is_close: bool  # it had converged, on nearly these ratings


def check_overlap(older: Model, ratings: Ratings, allow_unknown: bool, allow_shrink: bool) -> None:
    """Refuse ratings that the older model does not know, or that leave out most of what it knows."""
    shares_ids = True
    losses = []
    for population, ids in (older.users, ratings.users), (older.items, ratings.items):
        kind = population.side.kind
        n_kept = np.count_nonzero(population.counts[population.rows_of(ids.ids)])
        if not n_kept and not allow_unknown and len(ids) >= MANY_IDS:
            raise mismatch("these ratings", kind, ids.ids, population.ids.ids)
        shares_ids = shares_ids and bool(n_kept)
        n_rated = np.count_nonzero(population.counts)
        if n_kept < _LEAST_SHARE_OF_IDS * n_rated:
            losses.append(f"{n_rated - n_kept:,} of its {n_rated:,} {kind}s")
    n_ratings = older.users.counts.sum()
    if len(ratings) < _LEAST_SHARE_OF_RATINGS * n_ratings:
        losses.append(f"at least {n_ratings - len(ratings):,} of its {n_ratings:,} ratings")
    if losses and not allow_shrink and (shares_ids or not allow_unknown):
        raise InputError(
            f"A fit keeps only the ratings that it is given, so the model of init would lose {' and '.join(losses)}. "
            "Give all the ratings, old and new, or add the new ones with fold_in. To drop the rest on purpose, pass "
            "allow_shrink=True (--allow-shrink)."
        )


def carried_over(older: Model, ratings: Ratings, problem: Problem, workers: Workers) -> Start | None:
    """An older model's state, matched by id. New ids start as strangers."""
    if older.is_spoiled:
        return None
    user_rows = older.users.rows_of(ratings.users.ids)
    item_rows = older.items.rows_of(ratings.items.ids)
    users = older.users.side.take(user_rows)
    items = older.items.side.take(item_rows)
    sample = Sample(problem, workers)
    loss = sample.loss(users, items)
    if not loss < _WORSE_THAN_A_COIN:
        return None
    if (older.scale.first_like, older.scale.n_levels) != (problem.first_like, problem.n_levels):
        users.shifts[:] = items.shifts[:] = 0
        return Start(users, items, None, None, is_close=False)

    pattern = older.known_pattern if older.history is not None else None
    is_close = (
        older.converged
        and loss < min(older.losses[-1] + _SMALL_RISE, sample.entropy - _LEAST_GAIN)
        and _changed_share(older, user_rows, ratings) < _SMALL_CHANGE
        and (pattern is None or _drift(pattern) < _SMALL_DRIFT)
    )
    pattern = pattern.take(user_rows, item_rows) if pattern is not None and is_close else None
    return Start(users, items, older.likelihood, pattern, is_close)


def _changed_share(older: Model, user_rows: Array, ratings: Ratings) -> float:
    """About how many ratings have come or gone since the older model's fit. Those folded in came after it."""
    fitted_counts = older.users.counts if older.fold_state is None else older.fold_state.basis.user_counts
    n_kept = np.minimum(counts_at(fitted_counts, user_rows), ratings.by_user.counts).sum()
    return float(1 - n_kept / max(len(ratings), fitted_counts.sum()))


def _drift(pattern: Pattern) -> float:
    """A fit leaves singular vectors of length 1. Fold-ins of release 0.3.0 lengthened them, and left no other trace."""
    return max(float(np.einsum("ij,ij->j", side, side).max()) for side in (pattern.users, pattern.items)) - 1
