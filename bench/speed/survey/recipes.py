"""What cases need, and the peers' steps. `shape`, `folder` and `threads` are given."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet

import fastmc
from bench.peers.recommenders import Implicit, Libmf, LightFm, MyFm, NumberedSplit
from bench.speed.processes import DEPENDENCIES, python
from fastmc import report
from support.datasets import Split

# Rank, L2 penalty, learning rate and epochs. Few epochs keep the survey short, so each fit also shows its log-loss.
LIBMF_SETTINGS = 64, 0.005, 0.1, 5
LIGHTFM_SETTINGS = 16, 0.0, 0.1, 3
SCORED_PAIRS = 500_000_000  # lists are made for as many users, or items, as this allows
NEWCOMERS = 1000


# The table


def split(shape):
    table = shape.table()
    n_train = int(0.95 * len(table))
    test = table[n_train:].reset_index(drop=True)
    return Split(table[:n_train], test, test.rating.to_numpy() > 0, None)


def train(split):
    return split.train


def test(split):
    return split.test


def liked(split):
    return split.liked


def numbered(split):
    return NumberedSplit(split)


def train_file(train, folder):
    path = folder / "train.parquet"
    train.to_parquet(path)
    return path


def test_file(test, folder):
    path = folder / "test.parquet"
    test.to_parquet(path)
    return path


class Queried(NamedTuple):
    """Users or items, as ids for fastmc and as row numbers for the peers."""

    ids: np.ndarray
    rows: np.ndarray

    @classmethod
    def among(cls, ids, rows, count):
        rows = pd.unique(rows)[: max(1, count)]
        return cls(np.asarray(ids[rows]), rows)


def users(numbered):
    return Queried.among(numbered.user_ids, numbered.train[0], SCORED_PAIRS // numbered.shape[1])


def items(numbered):
    return Queried.among(numbered.item_ids, numbered.train[1], SCORED_PAIRS // numbered.shape[1])


def newcomers(train, users):
    """The ratings of the first of `users`, under new ids."""
    rows = train[train.user.isin(users.ids[:NEWCOMERS])]
    suffix_or_offset = "-new" if isinstance(users.ids[0], str) else train.user.max() + 1
    return rows.assign(user=rows.user + suffix_or_offset)


def newcomer(newcomers):
    return newcomers[newcomers.user == newcomers.user.iloc[0]]


def pair(train):
    return train[["user", "item"]][:1]


def pair_rows(numbered):
    return np.array([rows[:1] for rows in numbered.train], np.int32)


# What fastmc makes of it


def ratings(train, threads):
    return fastmc.Ratings.from_frame(train, n_jobs=threads)


def matrix(numbered):
    return numbered.matrix(numbered.signs)


def store(train_file, folder, threads):
    path = folder / "store"
    fastmc.prepare(train_file, path, n_jobs=threads)
    return path


def estimator(threads, **parameters):
    """Most held-out items of a long tail are unknown."""
    return fastmc.GS1MC(allow_unknown=True, n_jobs=threads, **parameters)


def model(train, threads):
    return estimator(threads).fit(train)


def model_file(model, folder):
    path = folder / "model.fastmc"
    model.save(path)
    return path


def p_like(model, test):
    return model.predict_proba(test)[:, 1]


def hits(liked):
    """Stand-ins for lists of ten, and for the number of relevant items of each."""
    lists = liked[: len(liked) // 10 * 10].reshape(-1, 10)
    return lists, lists.sum(axis=1) + 1


def evaluation(model, test):
    return fastmc.evaluate(model, test)


def page(evaluation, model, ratings):
    return report.evaluation_page(evaluation, model, ratings)


def groups(ratings, threads):
    return fastmc.CDMC(allow_unknown=True, n_jobs=threads).fit(ratings)


def points(model):
    return model.user_factors_.to_numpy()[:2000]


def detector(ratings, threads):
    return fastmc.AttackDetector(n_jobs=threads).fit(ratings)


def attack(ratings, threads):
    return fastmc.simulate_attack(ratings, n_jobs=threads)


def detector_of_attack(attack, threads):
    return detector(attack.ratings, threads)


# Where there is no peer, a step is compared with Arrow reading the same table from Parquet


def reading(train_file, threads):
    pyarrow.parquet.read_table(train_file, use_threads=threads > 1)


def reading_test(test_file, threads):
    reading(test_file, threads)


def reading_process(train_file, threads):
    """For commands: a process that imports the dependencies, and reads."""
    read = f"pyarrow.parquet.read_table(sys.argv[1], use_threads={threads > 1})"
    python("-c", f"{DEPENDENCIES}, pyarrow.parquet, sys; {read}", train_file)


def reading_test_process(test_file, threads):
    reading_process(test_file, threads)


# The peers


def unfitted_libmf(numbered):
    return Libmf(numbered)


def libmf(unfitted_libmf, threads):
    return unfitted_libmf.fitted(*LIBMF_SETTINGS, threads)


def unfitted_lightfm(numbered):
    return LightFm(numbered)


def lightfm(unfitted_lightfm, threads):
    return unfitted_lightfm.fitted(*LIGHTFM_SETTINGS, threads)


def unfitted_myfm(numbered):
    return MyFm(numbered)


def myfm(unfitted_myfm):
    return unfitted_myfm.fitted()


def implicit(numbered, threads):
    """It is not fitted, since the time of its lists and fold-ins does not depend on the factors' values."""
    return Implicit(numbered, threads, iterations=0)


def users_rated(implicit, users):
    return implicit.rated[users.rows]


def user_rated(users_rated):
    return users_rated[:1]


def newcomers_likes(implicit, users):
    return implicit.likes[users.rows[:NEWCOMERS]]


def newcomer_likes(newcomers_likes):
    return newcomers_likes[:1]
