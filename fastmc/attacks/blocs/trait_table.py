"""Turns traits into *normal scores*: ranks among the accounts, mapped to a standard normal distribution."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fastmc._typing import Array
from fastmc.attacks.blockwise import small_blocks
from fastmc.attacks.blocs.raters import Raters
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rank_keys import N_KEYS, key_values
from fastmc.kernels.attacks.class_sums import N_BINS, N_CLASSES

SCORE_UNIT = 32  # a normal score is stored as an int8, in steps of 1/32
_MAX_SAMPLE = 50_000  # accounts that define the ranks

_LOWER_EDGES = SCORE_UNIT * ndtri(0.5 ** np.arange(N_CLASSES, 0, -1))
_EDGES = np.concatenate([_LOWER_EDGES, -_LOWER_EDGES[-2::-1]])
_BIN_OF_BYTE = np.searchsorted(_EDGES, np.arange(256, dtype=np.uint8).view(np.int8)).astype(np.uint8)

KeysOfRatings = Callable[[Raters], Array]


class Tails(NamedTuple):
    """How a reason describes the accounts at each end of a trait. An empty text marks an end that is not tested."""

    low: str
    high: str


class Trait(NamedTuple):
    """A fact about the account behind each rating, which the rating itself does not affect."""

    tails: Tails
    keys: Array | KeysOfRatings  # the `rank_keys` of its values: for each account, or for any ratings
    shows_fabrication: bool = True  # an odd value says that the account is made up, and not just that it is new here
    min_outside_share: float = 0.0  # of an item's raters, which a class must leave for comparison
    fits_fans: bool = False  # the fans of a series have it too


@dataclass(frozen=True)
class TraitTable:
    """Some traits of all ratings. It keeps nothing for each rating, and computes the scores that are asked for."""

    traits: list[Trait]
    shows_fabrication: Array  # these three have one entry for each trait
    min_outside_shares: Array
    fits_fans: Array
    key_scores: Array  # (traits, keys)
    account_scores: Array  # (users, traits); 0 for a trait that differs among an account's ratings
    class_shares: Array  # (2, traits, bins): the share of the accounts, and of the ratings, in each bin's class

    @classmethod
    def of(cls, context: SignalContext, traits: list[Trait]) -> "TraitTable":
        key_scores = np.empty((len(traits), N_KEYS), np.int8)
        account_scores = np.zeros((len(context.ratings.users), len(traits)), np.int8)
        shares = np.empty((2, len(traits), N_BINS))
        for column, (trait, counts) in enumerate(zip(traits, _count_keys(context, traits), strict=True)):
            key_scores[column], shares[:, column] = _normal_scores(*counts)
            if not callable(trait.keys):
                account_scores[:, column] = key_scores[column, trait.keys]
        shares[..., :N_CLASSES] = shares[..., :N_CLASSES].cumsum(axis=-1)
        shares[..., : N_CLASSES - 1 : -1] = shares[..., : N_CLASSES - 1 : -1].cumsum(axis=-1)
        return cls(
            traits=traits,
            shows_fabrication=np.array([trait.shows_fabrication for trait in traits]),
            min_outside_shares=np.array([trait.min_outside_share for trait in traits]),
            fits_fans=np.array([trait.fits_fans for trait in traits]),
            key_scores=key_scores,
            account_scores=account_scores,
            class_shares=shares,
        )

    def scores(self, raters: Raters) -> Array:
        """A row for each rating, with a column for each trait."""
        return self._look_up(raters, self.account_scores, self.key_scores)

    def bins(self, raters: Raters) -> Array:
        """The bins of those scores."""
        return self._look_up(raters, *self._bin_tables)

    @cached_property
    def _bin_tables(self) -> tuple[Array, Array]:
        return _BIN_OF_BYTE[self.account_scores.view(np.uint8)], _BIN_OF_BYTE[self.key_scores.view(np.uint8)]

    def _look_up(self, raters: Raters, by_account: Array, by_key: Array) -> Array:
        out = by_account.take(raters.users, axis=0)
        for column, trait in enumerate(self.traits):
            if callable(trait.keys):
                out[:, column] = by_key[column].take(trait.keys(raters))
        return np.asarray(out)

    @property
    def is_tested(self) -> Array:
        """A mask of the shape (traits, bins)."""
        return np.asarray(np.array([trait.tails for trait in self.traits]) != "").repeat(N_CLASSES, axis=1)

    def describe(self, trait: int, class_bin: int) -> str:
        tails = self.traits[trait].tails
        return tails.low if class_bin < N_CLASSES else tails.high


def bins_of(scores: Array) -> Array:
    """The bin of each normal score. Each bin towards an end holds half as many accounts as the one before."""
    return np.asarray(_BIN_OF_BYTE.take(scores.view(np.uint8)))


def is_in_class(scores: Array, class_bin: int) -> Array:
    return np.asarray(bins_of(scores) <= class_bin if class_bin < N_CLASSES else bins_of(scores) >= class_bin)


def _count_keys(context: SignalContext, traits: list[Trait]) -> Iterator[Array]:
    """For each trait, two rows: how often each key occurs in a sample of the accounts, and among all ratings."""
    lengths = context.ratings.by_user.counts
    sampled_users = np.arange(0, len(lengths), len(lengths) // _MAX_SAMPLE + 1)
    functions = [trait.keys for trait in traits if callable(trait.keys)]
    of_functions = iter(_count_keys_of_ratings(context, functions, sampled_users))
    for trait in traits:
        if callable(trait.keys):
            yield next(of_functions)
        else:
            in_sample = np.bincount(trait.keys[sampled_users], minlength=trait.keys.max() + 1)
            yield np.array([in_sample, np.bincount(trait.keys, lengths)], np.int64)


def _count_keys_of_ratings(context: SignalContext, functions: list[KeysOfRatings], sampled_users: Array) -> Array:
    """One pass serves all these traits. One random rating stands for each sampled account."""
    by_user = context.ratings.by_user
    by_item = context.ratings.by_item
    positions = np.random.default_rng(context.seed).integers(by_user.counts[sampled_users])
    sampled_items = np.full(by_user.n_rows, -1, np.int32)
    sampled_items[sampled_users], _ = by_user.cells(by_user.indptr[sampled_users] + positions)
    counts = np.zeros((len(functions), 2, N_KEYS), np.int64)
    lock = threading.Lock()

    def count_block(block: slice) -> None:
        raters = Raters.of(by_item, np.arange(block.start, block.stop))
        sampled = np.flatnonzero(sampled_items.take(raters.users) == raters.items)
        for keys_of, (in_sample, in_all) in zip(functions, counts, strict=True):
            keys = keys_of(raters)
            block_counts = np.bincount(keys)
            with lock:
                np.add.at(in_sample, keys[sampled], 1)
                in_all[: len(block_counts)] += block_counts

    context.workers.map(count_block, small_blocks(by_item.counts))
    return counts


def _normal_scores(sample_counts: Array, rating_counts: Array) -> tuple[Array, Array]:
    """The score of each key, and the share of the accounts and of the ratings in each bin."""
    used_keys = np.flatnonzero(rating_counts)
    values = key_values(used_keys)
    sample = np.sort(values.repeat(sample_counts[used_keys]))
    mid_ranks = (sample.searchsorted(values) + sample.searchsorted(values, "right") + 1) / (2 * len(sample) + 2)
    scores = np.zeros(N_KEYS, np.int8)
    scores[used_keys] = np.rint(np.clip(SCORE_UNIT * ndtri(mid_ranks), -127, 127))

    bins = bins_of(scores[used_keys])
    shares = [np.bincount(bins, counts[used_keys], N_BINS) / counts.sum() for counts in (sample_counts, rating_counts)]
    return scores, np.array(shares)
