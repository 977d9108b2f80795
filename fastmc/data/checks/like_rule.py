"""Whether the midpoint of the ratings can part likes from dislikes. It needs only the values and their counts."""

import itertools

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.columns import IMPLICIT_HINT
from fastmc.data.meaning import MAX_STEPS
from fastmc.data.values import describe_counts
from fastmc.errors import InputError, shown

# The lowest rating, the highest and the step. An end of these scales may be rare.
_ORDINARY_SCALES = (
    *((1, high, 1) for high in (5, 7, 10)),
    *((low, 5, 0.5) for low in (0, 0.5, 1)),
    *((-high, high, 1) for high in (2, 3, 5, 10)),
    (0, 10, 1),
    (0.5, 10, 0.5),
)
_RARE_SHARE = 0.001
_MANY_BESIDE_A_SLIP = 20  # in a small table, an end that occurs once is rare if the next value occurs this often
_MIN_RATINGS_TO_JUDGE = 100  # among fewer ratings, any value of the scale may be absent by chance
_FEW = 10  # between two values with fewer ratings, a third may be absent by chance
_GAP_TOLERANCE = 0.05  # in steps: how much the gaps of an even scale may differ
_MAX_CODES = 6  # at one end
_USUAL_CODES = 77, 88, 97, 98, 99  # within 0 to 100, these stand for "no answer"
_STRAY_GAP = 0.2  # of a continuous scale's range; the thin tail of a bell curve has smaller gaps
_MAX_FLIPPED = 0.01  # the share of a continuous scale's ratings whose meaning may rest on rare values
_MAX_WHOLE_VALUES = 201  # as from -100 to 100
_MAX_RATING = 1000
_SHORT_SCALE = 7  # values; such a scale may be skewed, and all its steps are in use
_MIN_UPPER_SHARE = 0.05  # long-tailed counts have fewer above their midpoint


def check_rule_for_likes(cells: RatingCells, counts: Array) -> None:
    """Refuse ratings whose midpoint means nothing, or rests on a few values."""
    values = cells.values.astype(np.float64)
    if len(values) <= 2:
        return
    is_stray = _far_values(values, counts)
    is_kept = ~is_stray
    if _is_long_tailed(values[is_kept], counts[is_kept]):
        raise _no_scale_error(cells, counts, "counts with a long tail")
    if _are_ids(values[is_kept]):
        raise _no_scale_error(cells, counts, "ids, times or counts")
    if not is_stray.any():
        if _is_ordinary(values, counts):
            return
        is_stray = _deciding_rare_values(values, counts)
    if is_stray.any():
        raise _stray_error(values, counts, is_stray)
    can_judge_gaps = len(values) <= MAX_STEPS and counts.sum() >= _MIN_RATINGS_TO_JUDGE
    if can_judge_gaps and not (_is_evenly_spaced(values, counts) or _is_ordinary_with_gaps(values)):
        raise InputError(
            f"The ratings look like codes, not like a scale: {describe_counts(values, counts)}. Say what they "
            "mean with likes=, dislikes= and missing= when you read them (--likes, --dislikes, --missing), "
            "or where likes begin with like_at= (--like-at)."
        )


def _no_scale_error(cells: RatingCells, counts: Array, kind: str) -> InputError:
    name = cells.other_names.get("rating")
    column = f"The column {shown(name)}" if name else "The rating column"
    return InputError(
        f"{column} looks like {kind}, not like a scale: {describe_counts(cells.values, counts)}. "
        "Say where likes begin with like_at= (--like-at). "
        "If the ratings are in another column, name it with rating= (--rating)." + IMPLICIT_HINT
    )


def _stray_error(values: Array, counts: Array, is_stray: Array) -> InputError:
    rest = values[~is_stray]
    return InputError(
        f"The rule for likes would rest on values that look like codes or slips: "
        f"{describe_counts(values[is_stray], counts[is_stray])}. The others run from {shown(rest[0])} to "
        f"{shown(rest[-1])}. If these are no ratings, name them in missing= (--missing) when you read them. "
        "Otherwise say where likes begin with like_at= (--like-at), or what each code means with likes= and "
        "dislikes= (--likes, --dislikes)."
    )


def _far_values(values: Array, counts: Array) -> Array:
    """Mark the few values at either end that lie far from the rest, such as 998 and 999 for "no answer"."""
    n_ratings = int(counts.sum())
    trims = itertools.product(range(_MAX_CODES + 1), repeat=2)
    windows = [slice(n_low, len(values) - n_high) for n_low, n_high in trims if 0 < n_low + n_high < len(values) - 1]
    windows = [window for window in windows if _stands_apart(values, window, n_ratings)]
    # The codes 998 and 999 also stand apart from the ratings, which are the ones nearer to 0.
    return _outside(values, min(windows, key=lambda window: np.abs(values[window]).max(), default=slice(None)))


def _outside(values: Array, window: slice) -> Array:
    is_outside = np.ones(len(values), bool)
    is_outside[window] = False
    return is_outside


def _stands_apart(values: Array, window: slice, n_ratings: int) -> bool:
    inside = values[window]
    outside = np.append(values[: window.start], values[window.stop :])
    if len(inside) <= len(outside) and np.abs(inside).min() > np.abs(outside).min():
        return False
    # The fewer values are inside, the less they say of the scale's range.
    factor = 1 if len(inside) > MAX_STEPS else 2 if len(inside) > 2 else 10
    gap = np.maximum(inside[0] - outside, outside - inside[-1]).min()
    if gap <= factor * (inside[-1] - inside[0]):
        return False
    are_usual_codes = ((np.abs(outside) > 100) | np.isin(np.abs(outside), _USUAL_CODES)).all()
    is_sure = n_ratings >= _MIN_RATINGS_TO_JUDGE or (len(outside) == 1 and len(inside) > 2)
    return bool(is_sure or are_usual_codes)


def _is_long_tailed(values: Array, counts: Array) -> bool:
    """Whether most ratings are near the lowest, and hardly any is above the midpoint."""
    if len(values) <= _SHORT_SCALE or values[0] < 0:
        return False
    places = (values - values[0]) / (values[-1] - values[0])
    shares = counts / max(counts.sum(), 1)
    return bool(shares[places > 0.5].sum() < _MIN_UPPER_SHARE and shares[places <= 0.25].sum() > 0.5)


def _are_ids(values: Array) -> bool:
    """Whether these are whole numbers that are too many, or too large, for a scale."""
    if len(values) <= 2 or (values != np.rint(values)).any():
        return False
    has_too_many = len(values) > _MAX_WHOLE_VALUES and values[-1] != _MAX_RATING
    return bool(has_too_many or np.median(values) > _MAX_RATING)


def _common_span(counts: Array) -> slice:
    """From the lowest value that is not rare to the highest."""
    # A part of a split may have no rating of a value that the whole has.
    counts_or_one = np.maximum(counts, 1)
    is_rare = counts_or_one < _RARE_SHARE * counts.sum()
    if counts.sum() >= _MIN_RATINGS_TO_JUDGE and len(counts) > 1:
        ends = [0, -1]
        is_rare[ends] |= (counts_or_one[ends] == 1) & (counts[[1, -2]] >= _MANY_BESIDE_A_SLIP)
    common = np.flatnonzero(~is_rare)
    return slice(common[0], common[-1] + 1) if len(common) else slice(0, len(counts))


def _is_ordinary(values: Array, counts: Array) -> bool:
    """Whether this is a well-known scale, whose lowest values or highest value may be rare."""
    common = _common_span(counts)
    gaps = np.diff(values)
    step = gaps.min()
    if (values[0], values[-1], step) not in _ORDINARY_SCALES or common.stop < len(values) - 1:
        return False
    return bool((gaps[common.start :] == step).all() and (gaps <= 2 * step).all())


def _is_ordinary_with_gaps(values: Array) -> bool:
    """Whether this is a well-known long scale, of which a small table lacks some unpopular steps."""
    gaps = np.diff(values)
    step = gaps.min()
    may_end_in_a_code = values[0] >= 0 and gaps[-1] > 2 * step
    is_ordinary = (values[0], values[-1], step) in _ORDINARY_SCALES and not (gaps % step).any()
    return bool(is_ordinary and len(values) >= _SHORT_SCALE and not may_end_in_a_code)


def _deciding_rare_values(values: Array, counts: Array) -> Array:
    """Mark the rare values at the ends, if other ratings would be likes without them."""
    is_continuous = len(values) > MAX_STEPS
    kept = _span_between_gaps(values, counts) if is_continuous else _common_span(counts)
    if kept.stop > 2 and _is_ordinary(values[: kept.stop], counts[: kept.stop]):
        kept = slice(0, kept.stop)
    is_flipped = _is_above_midpoint(values)[kept] != _is_above_midpoint(values[kept])
    n_allowed = _MAX_FLIPPED * counts.sum() if is_continuous else 0
    return _outside(values, kept if counts[kept][is_flipped].sum() > n_allowed else slice(None))


def _span_between_gaps(values: Array, counts: Array) -> slice:
    """On a continuous scale every value is rare. So only a rare tail beyond a gap is left out."""
    shares = np.cumsum(counts) / counts.sum()
    first, last = np.searchsorted(shares, (_RARE_SHARE, 1 - _RARE_SHARE))
    starts = np.flatnonzero(np.diff(values) > _STRAY_GAP * (values[last] - values[first])) + 1
    return slice(starts[starts <= first].max(initial=0), starts[starts > last].min(initial=len(values)))


def _is_above_midpoint(values: Array) -> Array:
    rounding = 1e-6 * (values[-1] - values[0])
    return np.asarray(values > values[0] / 2 + values[-1] / 2 + rounding)


def _is_evenly_spaced(values: Array, counts: Array) -> bool:
    """Whether the gaps are equal, apart from a missing neutral value or values that may be absent by chance."""
    gaps = np.diff(values)
    steps = gaps / gaps.min()
    is_single = np.abs(steps - 1) < _GAP_TOLERANCE
    is_double = np.abs(steps - 2) < _GAP_TOLERANCE
    middle = len(gaps) // 2
    if len(gaps) % 2 and is_double[middle] and np.delete(is_single, middle).all():
        return True  # no neutral answer: -2, -1, 1, 2
    is_between_few = np.maximum(counts[:-1], counts[1:]) < _FEW
    return bool((is_single | (is_double & is_between_few)).all())
