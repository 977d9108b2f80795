"""Which cells a split holds out."""

import numpy as np

from fastmc.data.building import Cells
from fastmc.errors import InputError
from fastmc.kernels.compiler import Array
from fastmc.runtime.workers import spans


def pairs_between(cells: Cells, low: float, high: float, seed: int) -> Array:
    """Marks the cells whose lot lies in [low, high). A lot is uniform on [0, 1), drawn by pair and seed alone."""
    salts = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    users, items = _mixed(cells.users.hashes ^ salts[0]), _mixed(cells.items.hashes ^ salts[1])
    rows, marked = cells.by_user, np.empty(cells.by_user.n_cells, bool)
    for span in spans(rows.n_cells):
        lots = (_mixed(users[rows.row_numbers(span)] + items[rows.columns[span]]) >> 11) / 2.0**53
        marked[span] = (low <= lots) & (lots < high)
    return marked


def latest_share(cells: Cells, share: float) -> Array:
    """Marks the newest cells. Cells of one moment stay together, so every marked one is newer than the rest."""
    if cells.times is None:
        raise InputError(f"Cannot split by time. {cells.no_times}")
    last_kept = max(0, round((1 - share) * len(cells.times)) - 1)
    moment = np.partition(cells.times, last_kept)[last_kept]
    newer = cells.times > moment
    return np.asarray(newer if newer.any() else cells.times == moment)


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser: each input bit reaches every output bit."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> 31))
