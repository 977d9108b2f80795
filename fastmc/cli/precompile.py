"""Compiles every kernel in advance, by running each job on small made-up ratings. Only `doctor` imports this.

Numba compiles a kernel once for each combination of array types, and read-only arrays count as another type. So the
jobs here get their input in every form.
"""

import importlib
import itertools
import os
import pickle
import pkgutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

import fastmc.kernels
from fastmc.datasets.film_club import film_club_ratings
from fastmc.factors.model import Model
from fastmc.runtime.workers import Workers

_N_USERS = 400  # few, so that the fits are quick, but enough for clusters and attacks


class _Workload(NamedTuple):
    train: fastmc.Ratings
    test: fastmc.Ratings  # other pairs, of the same users
    new_users: pd.DataFrame  # the only ratings that a model without its history can fold in
    model_file: Path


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
    for table, is_stored in itertools.product((stars, thumbs, fine_grades), (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            workload = _make_workload(table, is_stored, Path(folder))
            _run_prediction(workload)
            _run_clicks(table, is_stored, Path(folder))
            _run_detection(workload.train)
            if table is not thumbs:  # thumbs have the same array types as stars
                _run_clustering(workload)
    _run_appending(stars)
    _run_appending(fine_grades)
    _run_subspace_clustering()
    fastmc.AttackDetector().fit(_with_a_ring(stars))
    fastmc.GS1MC(max_iter=2).fit(fastmc.generate_ratings(150_000, 300_000, 1_000, long_tailed=True))  # it has a tail


def _timed_stars() -> pd.DataFrame:
    stars = film_club_ratings()
    item_numbers, _ = stars["item"].factorize()
    return stars.assign(item=item_numbers, time=stars["user"] * 1000 + stars.index % 500)


def _with_a_ring(stars: pd.DataFrame) -> pd.DataFrame:
    """Twenty more users, who praise the same twenty new items."""
    users, items = np.divmod(np.arange(400), 20)
    ring = pd.DataFrame({"user": _N_USERS + users, "item": stars["item"].max() + 1 + items, "rating": 5})
    return pd.concat([stars.drop(columns="time"), ring])


def _make_workload(table: pd.DataFrame, is_stored: bool, folder: Path) -> _Workload:
    """A store's arrays are read-only, so they need kernels of their own."""

    def as_ratings(rows: pd.DataFrame, name: str) -> fastmc.Ratings:
        return fastmc.prepare(rows, folder / name) if is_stored else fastmc.Ratings.from_frame(rows)

    test_rows = table.sample(frac=0.05, random_state=0)
    first_users = table[table["user"] < 3]
    return _Workload(
        train=as_ratings(table.drop(test_rows.index), "train"),
        test=as_ratings(test_rows, "test"),
        new_users=first_users.assign(user=first_users["user"] + _N_USERS),
        model_file=folder / "model",
    )


def _run_sorting(stars: pd.DataFrame) -> None:
    """With ids of every integer type, and with codes of every width."""
    for integer_type, bits in itertools.product(("int", "uint"), (8, 16, 32, 64)):
        frame = stars[:1000].astype({"user": f"{integer_type}{bits}"})
        for table in frame, pa.table(frame):  # Arrow's arrays are read-only
            fastmc.Ratings.from_frame(table).split()
    for n_values in 5, 200, 1000, len(stars):
        fastmc.Ratings.from_frame(stars.assign(rating=stars.index % n_values / 2)).split()


def _run_prediction(workload: _Workload) -> None:
    ratings = workload.train
    items = pd.Index(ratings.items.ids)
    features = pd.DataFrame({"size": np.arange(len(items)), "kind": np.resize(["a", "b"], len(items))}, items)
    first_model = fastmc.GS1MC().fit(ratings, item_features=features)
    models = [
        first_model,
        fastmc.GS1MC().fit(ratings, init=first_model),
        fastmc.GS1MC(rank=20, max_iter=6).fit(ratings),
        fastmc.GS1MC(solver="map", max_iter=3).fit(ratings),
    ]
    for model in models:
        _run_queries(model, workload)
    _run_cluster_kernels(first_model.model_, ratings)

    for train, test in ratings.split(), ratings.split(by="time"):
        fastmc.evaluate(fastmc.GS1MC(max_iter=3).fit(train), test)


def _run_cluster_kernels(model: Model, ratings: fastmc.Ratings) -> None:
    """Those that only a fit on a cluster calls. This changes the model."""
    assert model.history is not None
    with Workers() as workers:
        model.half_sweep(model.users.side.without_last_row(), model.history, workers).newton_step_from_sums()
        for rows in ratings.by_user, ratings.by_user.recoded(np.zeros(len(ratings.values), np.uint8)):
            rows.part(slice(0, 1)).transposed(workers)


def _run_queries(model: fastmc.GS1MC, workload: _Workload) -> None:
    """On the model itself, and on its copies from a file with and without the history."""
    model.save(workload.model_file)
    for with_history in model, fastmc.load(workload.model_file):
        fastmc.evaluate(with_history, workload.test)
        with_history.recommend(exclude=workload.test)
        with_history.similar_items()
        with_history.recommend_for(workload.new_users, candidates=workload.new_users, explain=True)
        # The second call meets pairs that the model holds already, and compares their times.
        with_history.fold_in(workload.test).fold_in(workload.test).recommend(exclude=workload.test)

    model.save(workload.model_file, history=False)
    without_history = fastmc.load(workload.model_file)
    fastmc.evaluate(without_history, workload.test)
    without_history.recommend(exclude=workload.train)
    without_history.fold_in(workload.new_users)


def _run_clicks(table: pd.DataFrame, is_stored: bool, folder: Path) -> None:
    """The ratings serve as counts, so that those too come in each type."""
    counted = table.rename(columns={"rating": "count"})
    clicks = fastmc.Ratings.from_frame(counted, implicit=True)
    train, test = clicks.split(by="time")
    model = fastmc.ImplicitRecommender().fit(fastmc.prepare(train, folder / "clicks") if is_stored else train)
    fastmc.evaluate(model, test)
    model.recommend_for(test, explain=True)
    model.fold_in(test).recommend(explain=True)


def _run_appending(table: pd.DataFrame) -> None:
    """The second day is merged with the first, and the third is small enough to stay a part of its own."""
    days = table[::3], table, table[:9].assign(user=-1)
    with tempfile.TemporaryDirectory() as folder:
        versions = [fastmc.prepare(day, folder, append=True) for day in days]
        for ratings in pickle.loads(pickle.dumps(versions)):  # as models open them again
            fastmc.GS1MC(max_iter=1).fit(ratings).recommend()


def _run_clustering(workload: _Workload) -> None:
    for model in fastmc.CDMC(3, 3), fastmc.CDMC(3, 3, by="choice"), fastmc.CDMC(3, 3, method="ssc", max_iter=2):
        model.fit(workload.train)
        _run_queries(model, workload)
        model.typical_members()
        model.distinctive_items()
        model.coordinates()
        model.scores()


def _run_subspace_clustering() -> None:
    points, _ = fastmc.generate_subspace_points(300)
    for matrix in points, scipy.sparse.csr_array(points):
        fastmc.SparseSubspaceClustering(5).fit(matrix)


def _run_detection(ratings: fastmc.Ratings) -> None:
    attack = fastmc.simulate_attack(ratings, kinds=("average", "camouflaged"), per_target=10, burst=0.005)
    for examined in attack.ratings, ratings:
        fastmc.AttackDetector().fit(examined)
        fastmc.UMA(max_iter=3).fit(examined)
