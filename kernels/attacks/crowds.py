"""Accounts that act together: beliefs passed along ratings, and runs of ratings in time."""

import math

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

# A stamp is a rating's moment, shifted left, and in its low bits which end of the scale it is at.
STAMP_BITS, NEITHER, HIGHEST, LOWEST = 2, 0, 1, 2
DISSENT_COST = 0.5  # to a run's score, to which each rating at the extreme adds 1
LARGEST_DROP = 3.0  # below its best score, at which a run ends

_MOMENT_MASK = (1 << (32 - STAMP_BITS)) - 1


@kernel
def relay_beliefs(
    indptr: Array, columns: Array, own: Array, other: Array, step: int, inside: float, stray: float, out: Array
) -> None:
    """A step of belief propagation: out[row] = Σ log(what each column tells the row).

    A ring has the share `inside` of a member's ratings, and `stray` of an outsider's. own[row, t] or
    other[column, t], whichever side moved at step t, is a node's likelihood ratio for being in a ring. No
    message is stored: each is worked out again from these, with what the receiver had sent divided out.
    """
    for row in range(len(out)):
        logs, running = 0.0, 1.0
        for cell in range(indptr[row], indptr[row + 1]):
            column, message = columns[np.uintp(cell)], 1.0
            for earlier in range(step):
                ratio = other[column, earlier] if (step - earlier) % 2 else own[row, earlier]
                message = (ratio * inside + message * (1 - inside)) / (ratio * stray + message * (1 - stray))
            running *= message
            if not 1e-200 < running < 1e200:
                logs, running = logs + math.log(running), 1.0
        out[row] = logs + math.log(running)


@kernel
def find_runs(indptr: Array, keys: Array, extreme: int, end: int, least: int, out: Array) -> int:
    """Stretches in which an item's ratings at one extreme come faster than all its ratings do on average.

    The low 32 bits of the int64 `keys` are stamps, ascending within a row, and `end` is the last moment of all.
    Ratings of one moment stay together. Each run of `least` such ratings or more gets a row of `out`: its row,
    and the first cell in it and after it. Returns their number.
    """
    count = 0
    for row in range(len(indptr) - 1):
        cell, stop = indptr[row], indptr[row + 1]
        if stop - cell < least:
            continue
        last = _moment(keys[cell])
        rate = (stop - cell) / (end - last + 1)
        score = best = 0.0
        first = after = cell
        hits = best_hits = 0
        while True:
            moment = _moment(keys[min(cell, stop - 1)])
            score -= rate * (moment - last)
            if cell == stop or score <= max(0.0, best - LARGEST_DROP):
                if best_hits >= least:
                    out[count, 0], out[count, 1], out[count, 2] = row, first, after
                    count += 1
                score, best, first, hits, best_hits = 0.0, 0.0, cell, 0, 0
            if cell == stop:
                break
            while cell < stop and _moment(keys[cell]) == moment:
                hit = keys[cell] % (1 << STAMP_BITS) == extreme
                score, hits, cell = score + (1.0 if hit else -DISSENT_COST), hits + hit, cell + 1
            if score > best:
                best, best_hits, after = score, hits, cell
            last = moment
    return count


@inlined
def _moment(key: int) -> int:
    return (key >> STAMP_BITS) & _MOMENT_MASK
