"""What a model holds for its users, or for its items."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.kernels.arrays import aligned_copy, aligned_empty, aligned_zeros, padded_width
from fastmc.kernels.factors.evidence import RowParameters, SweepScratch
from fastmc.kernels.factors.logits import pair_logits
from fastmc.kernels.factors.newton import RowPriors, update_rows
from fastmc.kernels.factors.prior_passes import FACTOR, FREE, PRECISION
from fastmc.kernels.factors.residuals import add_residual_product
from fastmc.kernels.factors.row_evidence import gather_evidence, zero_evidence
from fastmc.kernels.simd.vector import LANES
from fastmc.runtime.workers import Pass, Workers, spans

MAX_RANK = 256
# The first two columns carry the biases: a side fits its own, and holds 1 in the other's.
BIAS_COLUMN = {"user": 0, "item": 1}
FIRST_FACTOR = 2

START_PRECISION = 3.0
START_VARIANCE = 0.02
_BIAS_PRECISION = 0.8
_FIXED = 1e12  # the precision of a column that is not fitted


@dataclass
class Effect:
    """One term of the prior mean: covariates @ coefficients."""

    coefficients: Array  # (covariates, width)
    ridge: Array  # (width,): the learned precision of the coefficients


@dataclass
class Side:
    """A Gaussian belief about each row's factors, and the prior that it leans on."""

    kind: Kind
    factors: Array  # (rows, 2, width): means, then variances
    prior_means: Array  # (rows, width)
    tightness: Array  # (rows,): scales the row's prior precisions
    shifts: Array  # (rows, 2): its leaning to high grades, among its dislikes and among its likes
    prior_table: Array  # (3, width): see kernels.priors
    effects: dict[str, Effect] = field(default_factory=dict)

    @classmethod
    def blank(cls, kind: Kind, n_rows: int, rank: int, biases: bool = True) -> "Side":
        """Rows at the origin."""
        width, own = width_for(rank), BIAS_COLUMN[kind]
        table = aligned_zeros(3, width)
        table[PRECISION] = _FIXED
        table[:, FIRST_FACTOR : FIRST_FACTOR + rank] = np.array([[START_PRECISION], [1], [1]])
        side = cls(
            kind,
            aligned_zeros(n_rows, 2, width),
            aligned_zeros(n_rows, width),
            np.ones(n_rows, np.float32),
            np.zeros((n_rows, 2), np.float32),
            table,
        )
        if biases:
            table[PRECISION, own], table[FREE, own] = _BIAS_PRECISION, 1
            side.prior_means[:, 1 - own] = 1
            side.factors[:] = np.array([np.arange(width) == 1 - own, START_VARIANCE * table[FREE]], np.float32)
        return side

    def __len__(self) -> int:
        return len(self.factors)

    @property
    def means(self) -> Array:
        return self.factors[:, 0]

    @property
    def variances(self) -> Array:
        return self.factors[:, 1]

    @property
    def precision(self) -> Array:
        return np.asarray(self.prior_table[PRECISION])

    @property
    def free(self) -> Array:
        """Marks the columns that are fitted."""
        return np.asarray(self.prior_table[FREE] > 0)

    @property
    def width(self) -> int:
        return int(self.factors.shape[2])

    @property
    def rank(self) -> int:
        return int(self.prior_table[FACTOR].sum())

    @property
    def factor_columns(self) -> slice:
        return slice(FIRST_FACTOR, FIRST_FACTOR + self.rank)

    def take(self, rows: Array) -> "Side":
        """A copy with these rows."""
        return self._with_rows(lambda array: array.take(rows, axis=0, out=_empty_rows(array, len(rows)), mode="clip"))

    def grown(self, n_rows: int) -> "Side":
        """A copy with its last row repeated."""
        return self._with_rows(lambda array: lengthened(array, n_rows))

    def put(self, rows: Array, source: "Side") -> None:
        """Overwrite these rows with those of `source`."""
        self.factors[rows], self.prior_means[rows] = source.factors, source.prior_means
        self.tightness[rows], self.shifts[rows] = source.tightness, source.shifts

    def clear(self, columns: Array, precision: float) -> None:
        """Forget all that was learned of these columns."""
        kept = np.isin(np.arange(self.width), columns, invert=True).astype(np.float32)
        self.factors[:, 0] *= kept  # several times faster than assigning to the columns
        self.prior_means *= kept
        self.precision[columns] = precision
        for effect in self.effects.values():
            effect.coefficients[:, columns], effect.ridge[columns] = 0, START_PRECISION

    def with_rank(self, rank: int) -> "Side":
        """A copy with more factors, the new ones at the origin, or with only the first `rank`."""
        side, kept = Side.blank(self.kind, len(self), rank), FIRST_FACTOR + min(rank, self.rank)
        side.tightness[:], side.shifts[:] = self.tightness, self.shifts
        copies = [(side.factors, self.factors), (side.prior_means, self.prior_means)]
        for name, old in self.effects.items():
            new = side.effects[name] = blank_effect(len(old.coefficients), side.width)
            copies += [(new.coefficients, old.coefficients), (new.ridge, old.ridge)]
        for target, source in [*copies, (side.prior_table, self.prior_table)]:
            target[..., :kept] = source[..., :kept]
        return side

    def _with_rows(self, rows_of: Callable[[Array], Array]) -> "Side":
        effects = {name: Effect(its.coefficients.copy(), its.ridge.copy()) for name, its in self.effects.items()}
        factors, prior_means = rows_of(self.factors), rows_of(self.prior_means)
        return Side(
            self.kind,
            factors,
            prior_means,
            rows_of(self.tightness),
            rows_of(self.shifts),
            aligned_copy(self.prior_table),
            effects,
        )


def lengthened(array: Array, n_rows: int) -> Array:
    """A copy with the last row repeated."""
    out = _empty_rows(array, n_rows)
    out[: len(array)], out[len(array) :] = array, array[-1]
    return out


def _empty_rows(like: Array, n_rows: int) -> Array:
    shape = n_rows, *like.shape[1:]
    return aligned_empty(*shape) if like.shape[-1] % LANES == 0 and like.ndim > 1 else np.empty(shape, like.dtype)


def width_for(rank: int) -> int:
    """The columns that hold `rank` factors and the biases, in whole vectors."""
    return padded_width(rank + FIRST_FACTOR)


def blank_effect(n_covariates: int, width: int) -> Effect:
    return Effect(np.zeros((n_covariates, width)), np.full(width, START_PRECISION))


def half_sweep(
    own: Side,
    other: Side,
    rows: ReadableRows,
    likelihood: Likelihood,
    workers: Workers,
    *,
    stride: float = 1.0,
    with_variances: bool = True,
) -> None:
    """Update each row of `own`, whose ratings are `rows`. `stride` scales the Newton steps."""
    given, shared = (own.prior_means, own.tightness), (other.factors, other.shifts, own.prior_table, likelihood)
    workers.over(rows, Pass(_update, given, (own.factors, own.shifts), shared=(*shared, stride, with_variances)))


def _update(
    rows: SparseRows,
    prior_means: Array,
    tightness: Array,
    factors: Array,
    shifts: Array,
    other_factors: Array,
    other_shifts: Array,
    prior_table: Array,
    likelihood: Likelihood,
    stride: float,
    with_variances: bool,
) -> None:
    own, other = RowParameters(factors, shifts), RowParameters(other_factors, other_shifts)
    prior, scratch = RowPriors(prior_means, prior_table, tightness), SweepScratch.for_rows(int(rows.counts.max()))
    update_rows(likelihood.rating_block(rows), own, other, prior, stride, with_variances, scratch)


def opinion_evidence(own: Side, other: Side, rows: ReadableRows, block: slice, likelihood: Likelihood) -> Array:
    """The first step of the half-sweep, for a block of rows: what their ratings say of their leading columns."""
    evidence = zero_evidence(block.stop - block.start)
    gather_evidence(
        likelihood.rating_block(rows.part(block)),
        RowParameters(own.factors[block], own.shifts[block]),
        RowParameters(other.factors, other.shifts),
        own.free[:LANES].astype(np.float32),
        SweepScratch.for_rows(int(rows.counts[block].max())),
        evidence,
    )
    return evidence


def residual_product(
    own: Side, other: Side, rows: ReadableRows, liked: Array, x: Array, workers: Workers
) -> tuple[Array, float]:
    """(y − σ(a·b) on the rated cells) @ x, and the logistic loss."""
    out = aligned_zeros(len(own), x.shape[1])
    losses = workers.over(
        rows, Pass(_residual_product, (own.factors,), filled=(out,), shared=(other.factors, liked, x))
    )
    return out, sum(losses)


def _residual_product(rows: SparseRows, own: Array, out: Array, other: Array, liked: Array, x: Array) -> float:
    return add_residual_product(rows.indptr, rows.columns, rows.codes, liked, own, other, x, out)


def logits(users: Side, items: Side, user_rows: Array, item_rows: Array) -> Array:
    """For each pair of uint32 rows: the logit's mean and its variance, in the shape (2, pairs)."""
    out = np.empty((2, len(user_rows)), np.float32)
    for at in spans(len(user_rows)):
        pair_logits(users.factors, items.factors, user_rows[at], item_rows[at], out[0, at], out[1, at])
    return out
