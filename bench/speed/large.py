"""Generated ratings that do not fit in memory, by the recipe of `fastmc.generate_ratings`."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import fastmc
from bench.speed.shapes import RANK
from fastmc.datasets.generators import Tastes, distinct_cells, draw_weights
from fastmc.runtime.workers import Workers, spans

RATINGS_PER_BAND = 2_000_000  # they are drawn at once, so this bounds the memory
RATINGS_PER_FILE = 5_000_000


def write_ratings(folder, n_ratings, n_users, n_items, *, seed=0, n_jobs=None):
    """Write shuffled Parquet files of user, item and rating into a new or empty folder, and return their paths.

    The ratings are drawn for one band of users at a time, and spread over all files. Then each file is shuffled.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty.")
    if 4 * n_ratings > n_users * n_items:
        raise ValueError("The ratings would fill over a quarter of the table.")
    random = np.random.default_rng(seed)
    activity, popularity = draw_weights(n_users, n_items, random)
    tastes = Tastes(n_users, n_items, RANK, random)
    bands = spans(n_users, math.ceil(n_users * RATINGS_PER_BAND / n_ratings))
    counts = random.multinomial(n_ratings, [activity[band].sum() / activity.sum() for band in bands])
    paths = [folder / f"part-{number:04}.parquet" for number in range(math.ceil(n_ratings / RATINGS_PER_FILE))]
    band_randoms = random.spawn(len(bands))
    file_randoms = random.spawn(len(paths))

    def draw_band(number):
        """Each rating as twice its cell's number, plus 1 for a like."""
        band = bands[number]
        band_random = band_randoms[number]
        cells = band.start * n_items + distinct_cells(counts[number], activity[band], popularity, band_random)
        users, items = np.divmod(cells, n_items)
        liked = band_random.random(len(cells)) < tastes.p_like(users, items)
        return 2 * cells + liked

    with Workers(n_jobs) as workers:
        for group in spans(len(bands), 2 * workers.count):
            for packed in workers.map(draw_band, range(group.start, group.stop)):
                for path, share in zip(paths, np.array_split(packed, len(paths)), strict=True):
                    with _unshuffled(path).open("ab") as file:
                        share.tofile(file)
        workers.map(lambda number: _write_shuffled(paths[number], n_items, file_randoms[number]), range(len(paths)))
    return paths


def large_store(scratch, n_ratings, n_users, n_items):
    """A store of such ratings. It is made only if the folder `scratch` does not hold it yet."""
    folder = scratch / f"store-{n_ratings}-{n_users}-{n_items}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=scratch) as parts:
            fastmc.prepare(write_ratings(parts, n_ratings, n_users, n_items), folder)
    return fastmc.open_store(folder)


def _unshuffled(path):
    return path.with_suffix(".unshuffled")


def _write_shuffled(path, n_items, random):
    packed = np.fromfile(_unshuffled(path), np.int64)
    random.shuffle(packed)
    users, items = np.divmod(packed >> 1, n_items)
    columns = {"user": users.astype(np.int32), "item": items.astype(np.int32), "rating": (packed & 1).astype(np.int8)}
    pyarrow.parquet.write_table(pa.table(columns), path, use_dictionary=["rating"])
    _unshuffled(path).unlink()
