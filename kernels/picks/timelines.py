"""What the times of picks say: each user's latest picks, and each item's recent number of picks."""

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel
from fastmc.kernels.simd.elementwise import clamped_exp
from fastmc.kernels.simd.vector import LANES, add_to, flush_to_zero, load

N_DECAY_RATES = LANES

_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread


@kernel
def latest_cells(indptr: Array, items: Array, times: Array, out_indptr: Array, out: Array) -> None:
    """Fill each row of `out` with the places of that row's latest cells, the latest first."""
    for row in range(len(indptr) - 1):
        places = out[out_indptr[row] : out_indptr[row + 1]]
        salt = indptr[row + 1] - indptr[row]
        length = 0
        for cell in range(indptr[row], indptr[row + 1]):
            slot = length
            while slot > 0 and _is_later(cell, places[slot - 1], items, times, salt):
                if slot < len(places):
                    places[slot] = places[slot - 1]
                slot -= 1
            if slot < len(places):
                places[slot] = cell
            length = min(length + 1, len(places))


@inlined
def _is_later(cell: int, other: int, items: Array, times: Array, salt: int) -> bool:
    """A hash orders the picks of one moment. The items' own order would look like a habit that all users share."""
    if times[cell] != times[other]:
        return bool(times[cell] > times[other])
    return bool(_hash(items[cell], salt) > _hash(items[other], salt))


@inlined
def _hash(item: int, salt: int) -> np.uint64:
    mixed = (np.uint64(item) + (np.uint64(salt) << np.uint64(32))) * _HASH_FACTOR
    return np.uint64((mixed ^ (mixed >> np.uint64(29))) * _HASH_FACTOR)


@kernel
def add_decayed_counts(items: Array, times: Array, now: float, rates: Array, out: Array) -> None:
    """Add exp(−rate × age) to out[item] for each of the 16 rates. Picks after `now` are left out."""
    for cell in range(len(items)):
        if -np.inf < times[cell] <= now:
            weights = clamped_exp(load(rates, 0) * np.float32(times[cell] - now))
            add_to(out, LANES * np.intp(items[cell]), flush_to_zero(weights))


@kernel
def weigh_by_age(latest_indptr: Array, latest: Array, times: Array, weights_of_ages: Array, out: Array) -> None:
    """out[channel, cell] = weights_of_ages[channel, age] for the cells in `latest`, which `latest_cells` has filled.

    The cells of one moment share their weights equally.
    """
    for row in range(len(latest_indptr) - 1):
        places = latest[latest_indptr[row] : latest_indptr[row + 1]]
        first_age = 0
        while first_age < len(places):
            end_age = first_age + 1
            while end_age < len(places) and times[places[end_age]] == times[places[first_age]]:
                end_age += 1
            for channel in range(len(out)):
                total_weight = np.float32(0)
                for age in range(first_age, end_age):
                    total_weight += weights_of_ages[channel, age]
                for age in range(first_age, end_age):
                    out[channel, places[age]] = total_weight / (end_age - first_age)
            first_age = end_age
