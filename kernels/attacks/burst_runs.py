"""Runs of extreme ratings in an item's history: the candidates for bursts.

A rating is given as a 32-bit *event*. Its high bits hold a timestamp, and its low bits say at which extreme of the
scale the rating is.
"""

from fastmc._typing import Array
from fastmc.kernels.compiler import inlined, kernel

NEITHER, HIGHEST, LOWEST = range(3)  # the extremes
EXTREME_BITS = 2
EXTREME_MASK = (1 << EXTREME_BITS) - 1
MAX_TIMESTAMP = (1 << (32 - EXTREME_BITS)) - 1

# A hit is a rating at the extreme that is searched for, and adds 1 to the score of a run.
_MISS_COST = 0.5  # what any other rating takes away; a lower cost lets runs hold more honest ratings
_MAX_DROP = 3.0  # a run ends this far below its best score; a larger drop joins runs across longer pauses


@kernel
def find_runs(indptr: Array, events: Array, extreme: int, last_timestamp: int, min_hits: int, out: Array) -> int:
    """Find the periods in which an item's hits come faster than all its ratings do on average.

    The events are the low 32 bits of the int64 `events`, in ascending order within each row. Ratings with the same
    timestamp stay together. Each run of at least `min_hits` hits fills a row of `out` with its item's row, its first
    cell, and the cell after its last. Returns the number of runs.
    """
    n_runs = 0
    for row in range(len(indptr) - 1):
        cell = indptr[row]
        stop = indptr[row + 1]
        if stop - cell < min_hits:
            continue
        previous_timestamp = _timestamp(events[cell])
        mean_rate = (stop - cell) / (last_timestamp - previous_timestamp + 1)
        score = best_score = 0.0
        n_hits = best_n_hits = 0
        run_start = run_stop = cell
        while True:
            timestamp = _timestamp(events[min(cell, stop - 1)])
            score -= mean_rate * (timestamp - previous_timestamp)
            if cell == stop or score <= max(0.0, best_score - _MAX_DROP):
                if best_n_hits >= min_hits:
                    out[n_runs, 0] = row
                    out[n_runs, 1] = run_start
                    out[n_runs, 2] = run_stop
                    n_runs += 1
                score = best_score = 0.0
                n_hits = best_n_hits = 0
                run_start = cell
            if cell == stop:
                break
            while cell < stop and _timestamp(events[cell]) == timestamp:
                is_hit = (events[cell] & EXTREME_MASK) == extreme
                score += 1.0 if is_hit else -_MISS_COST
                n_hits += is_hit
                cell += 1
            if score > best_score:
                best_score = score
                best_n_hits = n_hits
                run_stop = cell
            previous_timestamp = timestamp
    return n_runs


@inlined
def _timestamp(event: int) -> int:
    return (event >> EXTREME_BITS) & MAX_TIMESTAMP
