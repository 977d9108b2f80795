"""The neighbour correction of small, dense tables: what nearly identical users and items say that the factors miss.

Votes are often nearly deterministic, and a few people break ranks together on a few items. No factor is worth that.
So a logit takes one Newton step on the residuals of the item's other raters, weighted by their likeness to the user.
It takes another with the sides swapped.
"""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.factors.side import Side, logits
from fastmc.kernels.factors.likelihood_terms import moderated_logit, sigmoid
from fastmc.runtime.workers import Workers, spans

# The work is dense, so these limits keep it within about two seconds.
_MAX_CELLS = 4_000_000
_MAX_NEIGHBOURS = 2048  # the rows with the most ratings
_ROWS_PER_TASK = 256

# Elsewhere, hardly any two rows are nearly identical, and the correction gains nothing.
_MIN_DENSITY = 0.03
_MAX_TRAINING_LOSS = 0.38

# A neighbour's weight falls by e with each such share of disagreements. A wider reach, or a longer step, gains more
# on real votes and loses on data that the factors describe fully.
_REACH = 0.035
_STEP_SIZE = 3
_MAX_EXPONENT = 30  # a smaller weight would become subnormal, which is slow


def suits_neighbours(ratings: ReadableRows, training_loss: float) -> bool:
    """Whether a fit to these ratings gains from the correction."""
    is_dense = ratings.n_cells >= _MIN_DENSITY * ratings.n_rows * ratings.n_columns
    return is_affordable(ratings) and is_dense and training_loss <= _MAX_TRAINING_LOSS


def is_affordable(ratings: ReadableRows) -> bool:
    return ratings.n_rows * ratings.n_columns <= _MAX_CELLS


class _Tables(NamedTuple):
    """Dense tables, with 0 where there is no rating."""

    signs: Array  # 1 for a like, and −1 for a dislike
    residuals: Array
    weights: Array


def neighbour_corrections(users: Side, items: Side, history: ReadableRows, first_like: int, workers: Workers) -> Array:
    """What to add to the moderated logit of each pair of rows, those of the unknown ids included."""
    cells = history.row_numbers(), history.columns
    liked = history.codes >= first_like
    p_like = sigmoid(moderated_logit(*logits(users, items, *cells)))
    tables = _Tables(*np.zeros((3, len(users), len(items)), np.float32))
    tables.signs[cells] = np.where(liked, 1, -1)
    tables.residuals[cells] = liked - p_like
    tables.weights[cells] = p_like * (1 - p_like)
    turned = _Tables(*(table.T for table in tables))
    return np.asarray(_STEP_SIZE * (_newton_steps(tables, workers) + _newton_steps(turned, workers).T))


def _newton_steps(tables: _Tables, workers: Workers) -> Array:
    """Σ K r / (1 + Σ K w) for each cell, over the other rows. K falls with the share on which two rows disagree."""
    counts = np.count_nonzero(tables.signs, axis=1)
    neighbours = np.argsort(-counts, kind="stable")[:_MAX_NEIGHBOURS]
    signs, residuals, weights = (table[neighbours] for table in tables)
    is_rated = np.abs(signs)

    def steps_of(rows: slice) -> Array:
        n_common = np.abs(tables.signs[rows]) @ is_rated.T
        n_disagreements = (n_common - tables.signs[rows] @ signs.T) / 2
        exponents = (n_disagreements + 1) / (_REACH * (n_common + 2))
        is_itself = np.arange(rows.start, rows.stop)[:, None] == neighbours
        likeness = np.exp(-np.minimum(exponents, _MAX_EXPONENT)) * ((n_common > 0) & ~is_itself)
        return np.asarray(likeness @ residuals / (1 + likeness @ weights))

    return np.concatenate(workers.map(steps_of, spans(len(counts), _ROWS_PER_TASK)))
