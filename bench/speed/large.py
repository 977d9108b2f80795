"""Generated ratings that outgrow memory, by the recipe of `fastmc.generate_ratings`."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from bench.speed.shapes import RANK
from fastmc.datasets.generators import Tastes, distinct_cells, draw_weights
from fastmc.io.preparation.spill import append_to
from fastmc.runtime.workers import Workers, spans

BAND = 2_000_000  # ratings that are drawn at once
PART = 5_000_000  # ratings in a file


def write_ratings(folder, n_ratings, n_users, n_items, *, seed=0, n_jobs=None):
    """Write shuffled Parquet parts of user, item and rating into a new or empty folder, and return their paths.

    Each band of users draws its ratings and deals them out among all parts. Then each part is shuffled.
    """
    folder, random = Path(folder), np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty.")
    if 4 * n_ratings > n_users * n_items:
        raise ValueError("The ratings would fill over a quarter of the table.")
    activity, popularity = draw_weights(n_users, n_items, random)
    tastes = Tastes(n_users, n_items, RANK, random)
    bands = spans(n_users, math.ceil(n_users * BAND / n_ratings))
    counts = random.multinomial(n_ratings, [activity[band].sum() / activity.sum() for band in bands])
    paths = [folder / f"part-{at:04}.parquet" for at in range(math.ceil(n_ratings / PART))]
    band_randoms, part_randoms = random.spawn(len(bands)), random.spawn(len(paths))

    def draw(at):
        """Each rating as twice its cell's number, plus 1 for a like."""
        band, its_random = bands[at], band_randoms[at]
        cells = band.start * n_items + distinct_cells(counts[at], activity[band], popularity, its_random)
        return 2 * cells + (its_random.random(len(cells)) < tastes.p_like(*np.divmod(cells, n_items)))

    def finish(at):
        packed = np.fromfile(scratch := paths[at].with_suffix(".dealt"), np.int64)
        part_randoms[at].shuffle(packed)
        users, items = (ids.astype(np.int32) for ids in np.divmod(packed >> 1, n_items))
        table = pa.table({"user": users, "item": items, "rating": (packed & 1).astype(np.int8)})
        pyarrow.parquet.write_table(table, paths[at], use_dictionary=["rating"])
        scratch.unlink()

    with Workers(n_jobs) as workers:
        for turn in spans(len(bands), 2 * workers.count):
            for packed in workers.map(draw, range(turn.start, turn.stop)):
                for path, share in zip(paths, np.array_split(packed, len(paths)), strict=True):
                    append_to(path.with_suffix(".dealt"), share)
        workers.map(finish, range(len(paths)))
    return paths
