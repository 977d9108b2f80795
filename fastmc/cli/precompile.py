"""Compiles every kernel in advance, by running each job on small made-up ratings. Only `doctor` imports this.

Numba compiles a kernel once for each combination of array types, and read-only arrays count as another type. So the
jobs here get their input in every form.
"""

import contextlib
import importlib
import itertools
import os
import pkgutil
import tempfile
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

import fastmc.kernels
from fastmc.datasets.film_club import film_club_ratings

_N_USERS = 400  # few, so that the fits are quick, but enough for clusters and attacks


def kernels() -> list[Any]:
    """The Numba functions that Python calls. Only those release the GIL."""
    functions = []
    for module in pkgutil.walk_packages(fastmc.kernels.__path__, "fastmc.kernels."):
        for member in vars(importlib.import_module(module.name)).values():
            if numba.extending.is_jitted(member) and member.targetoptions.get("nogil") and member not in functions:
                functions.append(member)
    return functions


def cache_folder() -> str | None:
    """The folder under which Numba caches the kernels, or None if no folder is writable."""
    folders = [kernel.stats.cache_path for kernel in kernels() if kernel.stats.cache_path]
    return os.path.commonpath(folders) if folders else None


def kernel_counts() -> tuple[int, int]:
    """How many versions of the kernels this process has compiled, and how many it has found in the cache."""
    statistics = [kernel.stats for kernel in kernels()]
    n_compiled = sum(len(entry.cache_misses) for entry in statistics)
    n_cached = sum(len(entry.cache_hits) for entry in statistics)
    return n_compiled, n_cached


def compile_all_kernels() -> None:
    all_stars = _timed_stars()
    _run_sorting(all_stars)
    stars = all_stars[all_stars["user"] < _N_USERS]
    thumbs = stars.assign(rating=stars["rating"] > 3)
    fine_grades = stars.assign(rating=stars["rating"] + stars.index % 100 / 100)  # too many values for 8-bit codes
    with tempfile.TemporaryDirectory() as folder_name:
        folder = Path(folder_name)
        for table in stars, thumbs, fine_grades:
            for ratings in _in_memory_and_stored(table, folder):
                _run_prediction(ratings, folder / "model")
                _run_detection(ratings)
        for table in stars, fine_grades:
            for ratings in _in_memory_and_stored(table, folder):
                _run_clustering(ratings, folder / "model")
    _run_subspace_clustering()


def _timed_stars() -> pd.DataFrame:
    stars = film_club_ratings()
    item_numbers, _ = stars["item"].factorize()
    return stars.assign(item=item_numbers, time=stars["user"] * 1000 + stars.index % 500)


def _in_memory_and_stored(table: pd.DataFrame, folder: Path) -> list[fastmc.Ratings]:
    """A store's arrays are read-only, so they need kernels of their own."""
    table.to_parquet(folder / "ratings.parquet")
    return [fastmc.Ratings.from_frame(table), fastmc.prepare(folder / "ratings.parquet", folder / "store")]


def _run_sorting(stars: pd.DataFrame) -> None:
    """With ids of every integer type, and with codes of every width."""
    for integer_type, bits in itertools.product(("int", "uint"), (8, 16, 32, 64)):
        frame = stars[:1000].astype({"user": f"{integer_type}{bits}"})
        for table in frame, pa.table(frame):  # Arrow's arrays are read-only
            fastmc.Ratings.from_frame(table).split()
    for n_values in 5, 200, 1000, len(stars):
        fastmc.Ratings.from_frame(stars.assign(rating=stars.index % n_values / 2)).split()


def _run_prediction(ratings: fastmc.Ratings, model_file: Path) -> None:
    train, test = ratings.split()
    items = pd.Index(ratings.items.ids)
    features = pd.DataFrame({"size": np.arange(len(items)), "kind": np.resize(["a", "b"], len(items))}, items)
    first_model = fastmc.GS1MC().fit(train, item_features=features)
    models = [
        first_model,
        fastmc.GS1MC(rank=20, max_iter=6).fit(train),
        fastmc.GS1MC(solver="map", max_iter=3).fit(train),
    ]
    for model in models:
        _run_queries(model, test, model_file)

    # A split is held in memory. Only these fits read a store itself.
    for model in fastmc.GS1MC().fit(ratings, init=first_model), fastmc.GS1MC(solver="map", max_iter=3).fit(ratings):
        _run_queries(model, test, model_file)
        _run_queries(model, ratings, model_file)


def _run_queries(model: fastmc.GS1MC, test: fastmc.Ratings, model_file: Path) -> None:
    """On the model itself, and on its copies from a file with and without the history."""
    models = [model]
    for history in True, False:
        model.save(model_file, history=history)
        models.append(fastmc.load(model_file))
    for queried in models:
        queried.recommend(exclude=test)
        queried.similar_items()
        # These refuse ratings that the model was trained on, or that need a history which it lacks.
        with contextlib.suppress(fastmc.InputError):
            fastmc.evaluate(queried, test)
        with contextlib.suppress(fastmc.InputError):
            queried.fold_in(test).recommend(exclude=test)


def _run_clustering(ratings: fastmc.Ratings, model_file: Path) -> None:
    _, test = ratings.split()
    for model in fastmc.CDMC(3, 3), fastmc.CDMC(3, 3, by="choice"), fastmc.CDMC(3, 3, method="ssc", max_iter=2):
        model.fit(ratings)
        _run_queries(model, test, model_file)
        model.distinctive_items()
        model.coordinates()


def _run_subspace_clustering() -> None:
    points, _ = fastmc.generate_subspace_points(300)
    for matrix in points, scipy.sparse.csr_array(points):
        fastmc.SparseSubspaceClustering(5).fit(matrix)


def _run_detection(ratings: fastmc.Ratings) -> None:
    attack = fastmc.simulate_attack(ratings, kinds=("average", "camouflaged"), per_target=10, burst=0.005)
    for examined in attack.ratings, ratings:
        fastmc.AttackDetector().fit(examined)
        fastmc.UMA(max_iter=3).fit(examined)
