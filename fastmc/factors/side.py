"""One side of the factorisation: the parameters of the users, or those of the items."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros, padded_width, read_only
from fastmc.kernels.factors.logits import pair_logits
from fastmc.kernels.factors.prior_passes import FACTOR, FREE, PRECISION
from fastmc.runtime.workers import spans
from fastmc.sharding.partition import Partition
from fastmc.sharding.placement import Like, beside, fetch_into, partition_of, zero_rows

MAX_RANK = 256
# The first two columns carry the biases. A side fits its own bias, and holds 1 in the other side's column.
BIAS_COLUMN = {"user": 0, "item": 1}
FIRST_FACTOR = 2

START_PRECISION = 3.0
START_VARIANCE = 0.02
_START_BIAS_PRECISION = 0.8
_PADDING_PRECISION = 1e6  # higher than any that a fit learns
_FIXED_PRECISION = 1e12  # of a column that is not fitted


@dataclass
class Effect:
    """One term of the prior mean: covariates @ coefficients."""

    coefficients: Array  # (covariates, width)
    ridge: Array  # (width,): the learned precision of the coefficients

    @classmethod
    def zeros(cls, n_covariates: int, width: int) -> "Effect":
        return cls(np.zeros((n_covariates, width)), np.full(width, START_PRECISION))

    def copy(self) -> "Effect":
        return Effect(self.coefficients.copy(), self.ridge.copy())


@dataclass
class Side:
    """A Gaussian posterior for each row's factors, and the parameters of its Gaussian prior."""

    kind: Kind
    factors: Array  # (rows, 2, width): the means, then the variances
    prior_means: Array  # (rows, width)
    tightness: Array  # (rows,): multiplies the prior precisions of the row's factors
    shifts: Array  # (rows, 2): the row's tendency to high grades, among its dislikes and among its likes
    prior_table: Array  # (3, width): each column's precision, whether it is fitted, and whether it is a factor
    effects: dict[str, Effect] = field(default_factory=dict)

    @classmethod
    def blank(cls, kind: Kind, like: Like, rank: int, biases: bool = True) -> "Side":
        """Rows at the origin. `like` is their number, or something that has them."""
        width = width_for(rank)
        table = aligned_zeros(3, width)
        table[PRECISION] = _FIXED_PRECISION
        factor_columns = slice(FIRST_FACTOR, FIRST_FACTOR + rank)
        table[PRECISION, factor_columns] = START_PRECISION
        table[[FREE, FACTOR], factor_columns] = 1
        side = cls(
            kind=kind,
            factors=zero_rows(like, 2, width),
            prior_means=zero_rows(like, width),
            tightness=zero_rows(like),
            shifts=zero_rows(like, 2),
            prior_table=table,
        )
        side.tightness[:] = 1
        if biases:
            own_column = BIAS_COLUMN[kind]
            other_column = 1 - own_column
            table[PRECISION, own_column] = _START_BIAS_PRECISION
            table[FREE, own_column] = 1
            side.prior_means[:, other_column] = 1
            means = np.arange(width) == other_column
            side.factors[:] = np.array([means, START_VARIANCE * table[FREE]], np.float32)
        return side

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def partition(self) -> Partition | None:
        """None unless the rows are on a cluster's workers."""
        return partition_of(self.factors)

    @property
    def row_arrays(self) -> list[Array]:
        return [self.factors, self.prior_means, self.tightness, self.shifts]

    @property
    def means(self) -> Array:
        return self.factors[:, 0]

    @property
    def variances(self) -> Array:
        return self.factors[:, 1]

    @property
    def precision(self) -> Array:
        """The prior's precision of each column."""
        return np.asarray(self.prior_table[PRECISION])

    @property
    def free(self) -> Array:
        """Marks the columns that are fitted."""
        return np.asarray(self.prior_table[FREE] > 0)

    @property
    def has_biases(self) -> bool:
        return bool(self.free[BIAS_COLUMN[self.kind]])

    @property
    def width(self) -> int:
        return int(self.factors.shape[2])

    @property
    def rank(self) -> int:
        return int(self.prior_table[FACTOR].sum())

    @property
    def rank_in_use(self) -> int:
        """The rank without the factors that `padded` has added."""
        return int(np.count_nonzero(self.precision[self.factor_columns] != _PADDING_PRECISION))

    @property
    def factor_columns(self) -> slice:
        return slice(FIRST_FACTOR, FIRST_FACTOR + self.rank)

    def take(self, rows: Array) -> "Side":
        """A copy with these rows."""
        return self._with_rows(lambda array: array.take(rows, axis=0, out=_empty_rows(array, len(rows)), mode="clip"))

    def grown(self, n_rows: int) -> "Side":
        """A copy with its last row repeated. It lies in this process."""
        if self.partition is None:
            return self._with_rows(lambda array: lengthened(array, n_rows))
        side = self.empty_like(n_rows)
        fetch_into(self.row_arrays, side.view(slice(len(self))).row_arrays)
        for array in side.row_arrays:
            array[len(self) :] = array[len(self) - 1]
        return side

    def fetched(self) -> "Side":
        """This side in this process."""
        return self if self.partition is None else self.grown(len(self))

    def beside(self, like: Like) -> "Side":
        """This side where those rows are."""
        return self if partition_of(like) is None else self._with_rows(lambda array: beside(like, array))

    def empty_like(self, like: Like) -> "Side":
        """The same prior, with rows of zeros."""
        return self._with_rows(lambda array: zero_rows(like, *array.shape[1:]))

    def view(self, rows: slice) -> "Side":
        """These rows. They share all their arrays with this side."""
        arrays = self.factors[rows], self.prior_means[rows], self.tightness[rows], self.shifts[rows]
        return Side(self.kind, *arrays, self.prior_table, self.effects)

    def without_last_row(self) -> "Side":
        return self.view(slice(-1))

    def prior_variances(self, tightness: float) -> Array:
        """Those of a row with this tightness. A column that is not fitted has 0."""
        scales = np.where(self.prior_table[FACTOR] > 0, tightness, 1)
        return np.asarray(self.free / (self.precision * scales), np.float32)

    def put(self, rows: Array, source: "Side") -> None:
        """Overwrite these rows with those of `source`."""
        self.factors[rows] = source.factors
        self.prior_means[rows] = source.prior_means
        self.tightness[rows] = source.tightness
        self.shifts[rows] = source.shifts

    def clear(self, columns: Array, precision: float) -> None:
        """Forget all that was learned of these columns."""
        is_kept = np.isin(np.arange(self.width), columns, invert=True).astype(np.float32)
        self.factors[:, 0] *= is_kept  # several times faster than assigning to the columns
        self.prior_means *= is_kept
        self.precision[columns] = precision
        for effect in self.effects.values():
            effect.coefficients[:, columns] = 0
            effect.ridge[columns] = START_PRECISION

    def with_rank(self, rank: int) -> "Side":
        """A copy with more factors, the new ones at the origin, or with only the first `rank`."""
        side = Side.blank(self.kind, self.factors, rank)
        kept = slice(FIRST_FACTOR + min(rank, self.rank))
        side.factors[..., kept] = self.factors[..., kept]
        side.prior_means[:, kept] = self.prior_means[:, kept]
        side.prior_table[:, kept] = self.prior_table[:, kept]
        side.tightness[:] = self.tightness
        side.shifts[:] = self.shifts
        for name, old in self.effects.items():
            effect = Effect.zeros(len(old.coefficients), side.width)
            effect.coefficients[:, kept] = old.coefficients[:, kept]
            effect.ridge[kept] = old.ridge[kept]
            side.effects[name] = effect
        return side

    def padded(self, rank: int) -> "Side":
        """This side with at least `rank` factors. The new ones are switched off, and change no prediction."""
        if rank <= self.rank:
            return self
        side = self.with_rank(rank)
        new_columns = slice(self.factor_columns.stop, side.factor_columns.stop)
        side.precision[new_columns] = _PADDING_PRECISION
        side.variances[:, new_columns] = 1 / _PADDING_PRECISION
        return side

    def _with_rows(self, make_rows: Callable[[Array], Array]) -> "Side":
        return Side(
            kind=self.kind,
            factors=make_rows(self.factors),
            prior_means=make_rows(self.prior_means),
            tightness=make_rows(self.tightness),
            shifts=make_rows(self.shifts),
            prior_table=aligned_copy(self.prior_table),
            effects={name: effect.copy() for name, effect in self.effects.items()},
        )


def width_for(rank: int) -> int:
    """The number of columns for `rank` factors and the biases, with padding."""
    return padded_width(rank + FIRST_FACTOR)


def lengthened(array: Array, n_rows: int) -> Array:
    """A copy with the last row repeated."""
    out = _empty_rows(array, n_rows)
    out[: len(array)] = array
    out[len(array) :] = array[-1]
    return out


def logits(users: Side, items: Side, user_rows: Array, item_rows: Array) -> Array:
    """The mean and the variance of the logit of each pair of uint32 rows, in the shape (2, pairs)."""
    # A store's rows are read-only. If all rows are, one compiled kernel serves.
    user_rows = read_only(user_rows)
    item_rows = read_only(item_rows)
    out = np.empty((2, len(user_rows)), np.float32)
    for span in spans(len(user_rows)):
        pair_logits(users.factors, items.factors, user_rows[span], item_rows[span], out[0, span], out[1, span])
    return out


def _empty_rows(like: Array, n_rows: int) -> Array:
    shape = n_rows, *like.shape[1:]
    return aligned_empty(*shape) if like.dtype == np.float32 else np.empty(shape, like.dtype)
