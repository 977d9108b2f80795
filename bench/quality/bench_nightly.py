"""Fold-in and warm starts beside a full refit."""

import numpy as np
import pytest

from fastmc import GS1MC
from support.datasets import held_out_loss, reference_split

NIGHTLY_GROWTH = 1.02

pytestmark = pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "amazon", "bowling-green", "senate"])


def test_fold_in(report, name):
    """A tenth of the users arrive after the fit."""
    split = reference_split(name)
    users = split.train.user.unique()
    new_users = np.random.default_rng(0).choice(users, len(users) // 10, replace=False)
    is_late = split.train.user.isin(new_users)
    is_tested = split.test.user.isin(new_users).to_numpy()
    new_users_split = split._replace(test=split.test[is_tested], liked=split.liked[is_tested])
    folded = GS1MC().fit(split.train[~is_late]).fold_in(split.train[is_late])
    refitted = GS1MC().fit(split.train)
    gap = held_out_loss(folded, new_users_split) - held_out_loss(refitted, new_users_split)
    report(f"{name}: log-loss of users folded in, over a refit", f"{gap:+.4f}")


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_fold_in_batches(report, name, share):
    """A share of the ratings is fitted, and the rest arrives in one call or in many."""
    split = reference_split(name)
    n_fitted = int(share * len(split.train))
    older = GS1MC().fit(split.train[:n_fitted])
    losses = []
    for n_calls in 1, 10, 30, 100, 300:
        model = older
        for rows in np.array_split(np.arange(n_fitted, len(split.train)), n_calls):
            model = model.fold_in(split.train.iloc[rows], allow_unknown=True)
        losses.append(held_out_loss(model, split))
    gap = max(np.array(losses[1:]) - losses[0], key=abs)
    report(f"{name}, {share:.0%} fitted: log-loss of 10 to 300 fold-ins over one, at worst", f"{gap:+.4f}")


def test_warm_start(race, report, name):
    train = reference_split(name).train
    yesterday = GS1MC().fit(train[: int(len(train) / NIGHTLY_GROWTH)])
    warm = GS1MC(n_jobs=1)
    cold = GS1MC(n_jobs=1)
    race(f"{name}: cold fit over warm", lambda: warm.fit(train, init=yesterday), lambda: cold.fit(train))
    report(f"{name}: sweeps, warm", f"{warm.n_iter_}", f"cold {cold.n_iter_}")


def test_sixty_nights(report, name):
    split = reference_split(name)
    model = None
    sweeps = []
    for nights_left in range(60, -1, -1):
        n_ratings = int(len(split.train) / NIGHTLY_GROWTH**nights_left)
        model = GS1MC().fit(split.train[:n_ratings], init=model)
        sweeps.append(model.n_iter_)
    gap = held_out_loss(model, split) - held_out_loss(GS1MC().fit(split.train), split)
    report(
        f"{name}: log-loss after 60 nights, over a cold fit", f"{gap:+.4f}", f"{np.mean(sweeps[1:]):.1f} sweeps a night"
    )
