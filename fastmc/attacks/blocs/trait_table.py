"""Stores traits as *normal scores*: ranks among the accounts, mapped to a standard normal distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.data.array_ops import recoded
from fastmc.kernels.attacks.class_sums import N_BINS, N_CLASSES
from fastmc.runtime.workers import spans

SCORE_UNIT = 32  # a normal score is stored as an int8, in steps of 1/32
_MAX_SAMPLE = 50_000  # accounts that define the ranks

_LOWER_EDGES = SCORE_UNIT * ndtri(0.5 ** np.arange(N_CLASSES, 0, -1))
_EDGES = np.concatenate([_LOWER_EDGES, -_LOWER_EDGES[-2::-1]])
_BIN_OF_BYTE = np.searchsorted(_EDGES, np.arange(256, dtype=np.uint8).view(np.int8)).astype(np.uint8)


class Tails(NamedTuple):
    """How a reason describes the accounts at each end of a trait. An empty text marks an end that is not tested."""

    low: str
    high: str


class Trait(NamedTuple):
    """A fact about the account behind each rating, which the rating itself does not affect."""

    tails: Tails
    values: Callable[[slice], Array]  # for each rating of a block of users
    shows_fabrication: bool = True  # an odd value says that the account is made up, and not just that it is new here
    min_outside_share: float = 0.0  # of an item's raters, which a class must leave for comparison
    fits_fans: bool = False  # the fans of a series have it too


@dataclass(frozen=True)
class TraitTable:
    """Some traits of all ratings."""

    tails: list[Tails]
    shows_fabrication: Array  # these three have one entry for each trait
    min_outside_shares: Array
    fits_fans: Array
    scores: Array  # (cells by user, traits)
    class_shares: Array  # (2, traits, bins): the share of the accounts, and of the ratings, in each bin's class

    @classmethod
    def of(cls, context: SignalContext, traits: list[Trait]) -> "TraitTable":
        by_user = context.ratings.by_user
        users = np.arange(0, by_user.n_rows, by_user.n_rows // _MAX_SAMPLE + 1)
        sampled_cells = by_user.indptr[users] + np.random.default_rng(context.seed).integers(by_user.counts[users])
        scores = np.empty((by_user.n_cells, len(traits)), np.int8)
        shares = np.empty((2, len(traits), N_BINS))
        for column, trait in enumerate(traits):
            scores[:, column], shares[:, column] = _normal_scores(_keys(context, trait), sampled_cells)
        shares[..., :N_CLASSES] = shares[..., :N_CLASSES].cumsum(axis=-1)
        shares[..., : N_CLASSES - 1 : -1] = shares[..., : N_CLASSES - 1 : -1].cumsum(axis=-1)
        return cls(
            tails=[trait.tails for trait in traits],
            shows_fabrication=np.array([trait.shows_fabrication for trait in traits]),
            min_outside_shares=np.array([trait.min_outside_share for trait in traits]),
            fits_fans=np.array([trait.fits_fans for trait in traits]),
            scores=scores,
            class_shares=shares,
        )

    @property
    def is_tested(self) -> Array:
        """A mask of the shape (traits, bins)."""
        return np.asarray(np.array(self.tails) != "").repeat(N_CLASSES, axis=1)

    def describe(self, trait: int, class_bin: int) -> str:
        return self.tails[trait].low if class_bin < N_CLASSES else self.tails[trait].high


def bins_of(scores: Array) -> Array:
    """The bin of each normal score. Each bin towards an end holds half as many accounts as the one before."""
    return np.asarray(_BIN_OF_BYTE.take(scores.view(np.uint8)))


def is_in_class(scores: Array, class_bin: int) -> Array:
    return np.asarray(bins_of(scores) <= class_bin if class_bin < N_CLASSES else bins_of(scores) >= class_bin)


def _keys(context: SignalContext, trait: Trait) -> Array:
    """The upper half of each value's float32. It is precise enough for a rank, and small enough to index a table."""
    by_user = context.ratings.by_user
    keys = np.empty(by_user.n_cells, np.uint16)

    def fill(block: slice) -> None:
        bounds = by_user.bounds(block)
        keys[bounds[0] : bounds[-1]] = trait.values(block).astype(np.float32).view(np.uint32) >> 16

    context.workers.map(fill, by_user.blocks)
    return keys


def _normal_scores(keys: Array, sampled_cells: Array) -> tuple[Array, Array]:
    """The scores of all ratings, and the share of the accounts and of the ratings in each bin."""
    key_counts = np.zeros(1 << 16, np.int64)
    for span in spans(len(keys)):
        key_counts += np.bincount(keys[span], minlength=1 << 16)
    used_keys = np.flatnonzero(key_counts)
    sample = np.sort(_as_floats(keys[sampled_cells]))
    values = _as_floats(used_keys)
    mid_ranks = (sample.searchsorted(values) + sample.searchsorted(values, "right") + 1) / (2 * len(sample) + 2)
    table = np.zeros(1 << 16, np.int8)
    table[used_keys] = np.rint(np.clip(SCORE_UNIT * ndtri(mid_ranks), -127, 127))

    by_account = np.bincount(bins_of(table[keys[sampled_cells]]), minlength=N_BINS) / len(sample)
    by_rating = np.bincount(bins_of(table[used_keys]), key_counts[used_keys], N_BINS) / len(keys)
    return recoded(keys, table), np.array([by_account, by_rating])


def _as_floats(keys: Array) -> Array:
    return np.asarray((keys.astype(np.uint32) << 16).view(np.float32))
