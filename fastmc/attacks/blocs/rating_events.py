"""Events: the kinds of rating that an attack would add, and how often each account and item would give them anyway."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, expit, logit

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import row_sums

# An event is a rating within this share of the scale from one end: five stars, and four or five.
_WIDTHS = 0.05, 0.26
_USER_PSEUDO_COUNT = 5  # the rate of all ratings counts as this many, beside an account's own
_MAX_USER_QUANTILE = 0.9  # an account's rate is capped here, or one that gives nothing else would excuse itself
_SHAPE_PSEUDO_COUNT = 4  # the usual mean of an item's other ratings counts as this many
# The candidates for the weight of that prior. A higher one would take an item that divides opinion for an attack.
_PRIOR_COUNTS = 2.0 ** np.arange(0, 5.5, 0.5)
_HALF_WEIGHT_AT = 10  # other ratings; an item with fewer shows less of its shape
_MAX_FITTED_ITEMS = 5000
_N_NEWTON_STEPS = 8


@dataclass(frozen=True)
class Event:
    """One kind of rating."""

    is_push: bool
    value_mask: Array  # of the distinct rating values
    user_odds: Array  # (users, 2): relative to the usual odds, if the rating under test is no event, and if it is one
    # For each scanned item: the rate that its other ratings suggest, and the number of ratings that this is worth.
    prior_rates: Array
    prior_counts: Array
    other_distances: Array  # how far its other ratings lie from the event's end, as a share of the scale


def events_of(context: SignalContext, items: Array) -> Iterator[Event]:
    """The distinct events of this scale, for a scan of these items."""
    for is_push in True, False:
        distances = 1 - context.positions if is_push else context.positions
        for max_distance in np.unique([distances[distances <= width].max() for width in _WIDTHS]):
            mask = distances <= max_distance
            if context.ratings.value_counts[mask].any() and context.ratings.value_counts[~mask].any():
                yield _event(context, is_push, mask, distances, items)


def _event(context: SignalContext, is_push: bool, mask: Array, distances: Array, items: Array) -> Event:
    """Each item's other ratings predict its rate of events: a film with few fours has few fives."""
    by_item = context.ratings.by_item
    n_others = row_sums(by_item, ~mask, context.workers)[items]

    def mean_of_others(terms: Array) -> Array:
        usual = np.average(terms, weights=context.ratings.value_counts * ~mask)
        deviations = row_sums(by_item, (terms - usual) * ~mask, context.workers)[items]
        return np.asarray(usual + deviations / (n_others + _SHAPE_PSEUDO_COUNT))

    shapes = mean_of_others(distances)
    priors = _item_priors(shapes - shapes.mean(), by_item.counts[items] - n_others, n_others)
    # Distances count only up to the middle of the scale, so that one or two haters do not make a good item look bad.
    other_distances = mean_of_others(np.minimum(distances, distances[distances >= 0.5].min()))
    return Event(is_push, mask, _user_odds(context, mask), *priors, other_distances)


def _user_odds(context: SignalContext, mask: Array) -> Array:
    ratings = context.ratings
    usual_rate = ratings.value_counts[mask].sum() / len(ratings)
    lengths = ratings.by_user.counts
    n_events = row_sums(ratings.by_user, mask, context.workers)
    smoothed = n_events + _USER_PSEUDO_COUNT * usual_rate
    max_rate = max(np.quantile(smoothed / (lengths + _USER_PSEUDO_COUNT), _MAX_USER_QUANTILE), usual_rate)
    odds = np.empty((len(lengths), 2), np.float32)
    for is_event in 0, 1:
        rates = np.clip((smoothed - is_event) / (lengths - 1 + _USER_PSEUDO_COUNT), 0, max_rate)
        odds[:, is_event] = rates / (1 - rates) * (1 - usual_rate) / usual_rate
    return odds


def _item_priors(shapes: Array, n_events: Array, n_others: Array) -> tuple[Array, Array]:
    """A Beta distribution for each item's rate of events: its mean, and its weight."""
    # Without other ratings, the prior still has a part of its weight.
    weights = (n_others + _SHAPE_PSEUDO_COUNT) / (n_others + _SHAPE_PSEUDO_COUNT + _HALF_WEIGHT_AT)

    fitted = slice(None, None, len(shapes) // _MAX_FITTED_ITEMS + 1)
    intercept, slope = _logistic_line(shapes[fitted], n_events[fitted], n_others[fitted])
    rates = np.clip(expit(intercept + slope * shapes), 1e-4, 1 - 1e-4)
    a = _PRIOR_COUNTS[:, None] * weights[fitted] * rates[fitted]
    b = _PRIOR_COUNTS[:, None] * weights[fitted] * (1 - rates[fitted])
    log_likelihoods = (betaln(n_events[fitted] + a, n_others[fitted] + b) - betaln(a, b)).sum(axis=1)
    return rates, weights * _PRIOR_COUNTS[np.argmax(log_likelihoods)]


def _logistic_line(x: Array, n_events: Array, n_others: Array) -> Array:
    """The intercept and the slope of a logistic regression, in which no item counts for much more than another."""
    counts = n_events + n_others
    weights = counts / (counts + _HALF_WEIGHT_AT)
    rates = n_events / counts
    design = np.column_stack([np.ones(len(x)), x])
    ridge = np.diag([1e-3, 1e-3])
    line = np.array([logit((weights @ rates + 0.5) / (weights.sum() + 1)), 0])
    for _ in range(_N_NEWTON_STEPS):
        fitted = expit(design @ line)
        curvature = design.T * (weights * fitted * (1 - fitted)) @ design + ridge
        line += np.linalg.solve(curvature, design.T @ (weights * (rates - fitted)) - ridge @ line)
    return line
