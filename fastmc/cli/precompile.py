"""Compiles every kernel ahead, by running each job on small made-up ratings. Only `doctor` imports this."""

import importlib
import itertools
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


def cache_folder() -> str | None:
    return next((kernel.stats.cache_path for kernel in kernels() if kernel.stats.cache_path), None)


def kernels() -> list[Any]:
    """The Numba loops that Python calls."""
    modules = (f"fastmc.kernels.{module.name}" for module in pkgutil.iter_modules(fastmc.kernels.__path__))
    members = (member for name in modules for member in vars(importlib.import_module(name)).values())
    compiled = (member for member in members if numba.extending.is_jitted(member))
    return list(dict.fromkeys(kernel for kernel in compiled if kernel.targetoptions.get("nogil")))


def kernel_counts() -> tuple[int, int]:
    """How many versions of the kernels this process has compiled, and how many it found in the cache."""
    stats = [kernel.stats for kernel in kernels()]
    return sum(len(its.cache_misses) for its in stats), sum(len(its.cache_hits) for its in stats)


def rehearse() -> None:
    """A kernel is compiled for each type of array that it meets, so the ratings come in every form."""
    stars = film_club_ratings()
    stars = stars.assign(item=stars["item"].factorize()[0], time=stars["user"] * 1000 + stars.index % 500)
    _sort(stars)
    few = stars[stars["user"] < 400]
    with tempfile.TemporaryDirectory() as folder:
        for frame in (
            few,
            few.assign(rating=few["rating"] > 3),
            few.assign(rating=few["rating"] + few.index % 100 / 100),
        ):
            ratings = fastmc.Ratings.from_frame(frame)
            for its in ratings, _stored(frame, Path(folder)):
                _complete(its, Path(folder, "model"))
                _detect(its)
        for its in ratings, _stored(few, Path(folder)):
            _cluster(its, Path(folder, "model"))


def _stored(frame: pd.DataFrame, folder: Path) -> fastmc.Ratings:
    """A store's arrays are read-only, unless they have been recoded."""
    frame.to_parquet(folder / "ratings.parquet")
    return fastmc.prepare(folder / "ratings.parquet", folder / "store")


def _sort(stars: pd.DataFrame) -> None:
    for sign, bits in itertools.product(("", "u"), (8, 16, 32, 64)):
        small_ids = stars[:1000].astype({"user": f"{sign}int{bits}"})
        for table in small_ids, pa.table(small_ids):  # Arrow's arrays are read-only
            fastmc.Ratings.from_frame(table).split()
    for n_values in 5, 200, 1000, len(stars):
        fastmc.Ratings.from_frame(stars.assign(rating=stars.index % n_values / 2)).split()


def _complete(ratings: fastmc.Ratings, path: Path) -> None:
    train, test = ratings.split()
    items = pd.Index(ratings.items.ids)
    features = pd.DataFrame({"size": np.arange(len(items)), "kind": np.resize(["a", "b"], len(items))}, items)
    models = [
        fastmc.GS1MC().fit(train, item_features=features),
        fastmc.GS1MC(rank=20, max_iter=6).fit(train),
        fastmc.GS1MC(solver="map", max_iter=3).fit(train),
    ]
    for model in models:
        _query(model, test, path)
    for model in fastmc.GS1MC().fit(ratings, init=models[0]), fastmc.GS1MC(solver="map", max_iter=3).fit(ratings):
        _query(model, ratings, path)


def _query(model: fastmc.GS1MC, test: fastmc.Ratings, path: Path) -> None:
    model.save(path)
    for its in model, fastmc.load(path):
        fastmc.evaluate(its, test)
        its.fold_in(test).recommend(exclude=test)
        its.similar_items()


def _cluster(ratings: fastmc.Ratings, path: Path) -> None:
    test = ratings.split()[1]
    for groups in fastmc.CDMC(3, 3), fastmc.CDMC(3, 3, by="choice"), fastmc.CDMC(3, 3, method="ssc", max_iter=2):
        _query(groups.fit(ratings), test, path)
        groups.distinctive_items()
        groups.coordinates()
    points, _ = fastmc.generate_subspace_points(300)
    for form in points, scipy.sparse.csr_array(points):
        fastmc.SparseSubspaceClustering(5).fit(form)


def _detect(ratings: fastmc.Ratings) -> None:
    attack = fastmc.simulate_attack(ratings, kinds=("average", "camouflaged"), per_target=10, burst=0.005)
    for its in attack.ratings, ratings:
        fastmc.AttackDetector().fit(its)
        fastmc.UMA(max_iter=3).fit(its)
