"""What a fit takes over from an older model. A start that would not help is set aside, and the fit starts cold."""

import numpy as np

from fastmc._typing import Array
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.factors.core import Core
from fastmc.factors.fitted_basis import counts_at
from fastmc.factors.id_matching import MANY_IDS, mismatch
from fastmc.factors.model import Model
from fastmc.factors.pattern import PATTERN, CorePattern, Pattern
from fastmc.factors.solvers.monitor import Monitor
from fastmc.factors.solvers.solver import Setup, WarmStart
from fastmc.runtime.workers import Workers

# Ratings that keep less of the older model than this are probably just the newest ones.
_LEAST_SHARE_OF_IDS = 0.5
_LEAST_SHARE_OF_RATINGS = 0.25

_WORSE_THAN_A_COIN = 0.7  # in log-loss

# A start is close if it is within all of these. Then about two sweeps finish the fit.
_SMALL_CHANGE = 0.1  # of the ratings, since the last fit that did not have a close start
_SMALL_RISE = 0.05  # of the log-loss: several times the error of its sample
_LEAST_GAIN = 0.01  # over guessing the like rate: else the log-loss cannot show that the ratings are the same
_SMALL_DRIFT = 0.25  # of the squared length of a singular vector


def check_overlap(older: Model, ratings: Ratings, allow_unknown: bool, allow_shrink: bool) -> None:
    """Refuse ratings that the older model does not know, or that leave out most of what it knows."""
    losses = []
    is_unrelated = False
    for population, ids in (older.users, ratings.users), (older.items, ratings.items):
        kind = population.side.kind
        n_rated = np.count_nonzero(population.counts)
        n_kept = np.count_nonzero(population.counts[population.rows_of(ids.ids)])
        if not n_kept:
            if len(ids) >= MANY_IDS and not allow_unknown:
                raise mismatch("these ratings", kind, ids.ids, population.ids.ids)
            is_unrelated = True
        if n_kept < _LEAST_SHARE_OF_IDS * n_rated:
            losses.append(f"{n_rated - n_kept:,} of its {n_rated:,} {kind}s")
    n_ratings = older.users.counts.sum()
    if len(ratings) < _LEAST_SHARE_OF_RATINGS * n_ratings:
        losses.append(f"at least {n_ratings - len(ratings):,} of its {n_ratings:,} ratings")
    if losses and not (allow_shrink or (allow_unknown and is_unrelated)):
        raise InputError(
            f"A fit keeps only the ratings that it is given, so the model of init would lose {' and '.join(losses)}. "
            "Give all the ratings, old and new, or add the new ones with fold_in. To drop the rest on purpose, pass "
            "allow_shrink=True (--allow-shrink)."
        )


def warm_start_from(
    older: Model, ratings: Ratings, core: Core | None, setup: Setup, workers: Workers
) -> WarmStart | None:
    """An older model's state for the problem's rows, matched by id. New ids start as unknown ones."""
    if older.is_spoiled:
        return None
    user_rows = older.users.rows_of(ratings.users.ids)
    item_rows = older.items.rows_of(ratings.items.ids)
    if core is not None:
        user_rows = user_rows[core.users]
        item_rows = item_rows[core.items]
    users = older.users.side.take(user_rows)
    items = older.items.side.take(item_rows)
    problem = setup.problem
    monitor = Monitor(problem, workers)
    loss = monitor.loss(users, items)
    if not loss < _WORSE_THAN_A_COIN:
        return None
    if (older.scale.first_like, older.scale.n_levels) != (problem.first_like, problem.n_levels):
        users.shifts[:] = 0
        items.shifts[:] = 0
        return WarmStart(users, items, None, None, changed_share=None)

    pattern = older.known_pattern if older.history is not None else None
    changed = older.changed_since_thorough_fit + changed_share(older, ratings)
    is_close = (
        older.converged
        and _has_same_structure(older, setup)
        and loss < min(older.losses[-1] + _SMALL_RISE, monitor.entropy - _LEAST_GAIN)
        and changed < _SMALL_CHANGE
        and (not isinstance(pattern, Pattern) or _drift(pattern) < _SMALL_DRIFT)
    )
    start = _start_of_svd(pattern, user_rows, item_rows) if pattern is not None and is_close else None
    return WarmStart(users, items, older.likelihood, start, changed if is_close else None)


def changed_share(older: Model, ratings: Ratings) -> float:
    """About what share of the ratings has come or gone since the older model's fit. Fold-ins came after it."""
    fitted_counts = older.users.counts if older.fold_state is None else older.fold_state.basis.user_counts
    old_counts = counts_at(fitted_counts, older.users.rows_of(ratings.users.ids))
    n_kept = np.minimum(old_counts, ratings.by_user.counts).sum()
    return float(1 - n_kept / max(len(ratings), fitted_counts.sum()))


def _start_of_svd(pattern: Pattern | CorePattern, user_rows: Array, item_rows: Array) -> Pattern:
    """The SVD iterates on the side with fewer rows, and needs no vectors of the other."""
    if len(user_rows) < len(item_rows):
        return pattern.take(user_rows, item_rows[:0])
    return pattern.take(user_rows[:0], item_rows)


def _has_same_structure(older: Model, setup: Setup) -> bool:
    """Whether the older model has this fit's rank and terms of the prior, so that nothing must be learned anew."""
    pattern_term = {PATTERN} if setup.who_rated_what else set()
    sides = older.users.side, older.items.side
    has_same_terms = all(side.effects.keys() == setup.covariates[side.kind].keys() | pattern_term for side in sides)
    return has_same_terms and setup.rank in (None, older.users.side.rank)


def _drift(pattern: Pattern) -> float:
    """A fit leaves singular vectors of length 1. Fold-ins of release 0.3.0 lengthened them, and left no other trace."""
    return max(float(np.einsum("ij,ij->j", side, side).max()) for side in (pattern.users, pattern.items)) - 1
