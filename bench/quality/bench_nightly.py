"""Fold-in and warm starts beside a full refit."""

import numpy as np
import pytest

from fastmc import GS1MC
from support.datasets import held_out_loss, reference_split

pytestmark = pytest.mark.parametrize("name", ["ml-100k", "ml-1m", "douban", "amazon", "bowling-green", "senate"])


def test_fold_in(report, name):
    """A tenth of the users arrive after the fit."""
    split = reference_split(name)
    users = split.train.user.unique()
    new = np.random.default_rng(0).choice(users, len(users) // 10, replace=False)
    late, theirs = split.train.user.isin(new), split.test.user.isin(new).to_numpy()
    their_split = split._replace(test=split.test[theirs], liked=split.liked[theirs])
    models = GS1MC().fit(split.train[~late]).fold_in(split.train[late]), GS1MC().fit(split.train)
    folded, refitted = (held_out_loss(model, their_split) for model in models)
    report(f"{name}: log-loss of users folded in, over a refit", f"{folded - refitted:+.4f}")


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_fold_in_batches(report, name, share):
    """A share of the ratings is fitted, and the rest arrives in one call or in many."""
    split = reference_split(name)
    cut = int(share * len(split.train))
    older = GS1MC().fit(split.train[:cut])
    losses = []
    for n_calls in 1, 10, 30, 100, 300:
        model = older
        for rows in np.array_split(np.arange(cut, len(split.train)), n_calls):
            model = model.fold_in(split.train.iloc[rows], allow_unknown=True)
        losses.append(held_out_loss(model, split))
    gap = max(np.array(losses[1:]) - losses[0], key=abs)
    report(f"{name}, {share:.0%} fitted: log-loss of 10 to 300 fold-ins over one, at worst", f"{gap:+.4f}")


def test_warm_start(race, report, name):
    train = reference_split(name).train
    yesterday, warm, cold = GS1MC().fit(train[: int(len(train) / 1.02)]), GS1MC(n_jobs=1), GS1MC(n_jobs=1)
    race(f"{name}: cold fit over warm", lambda: warm.fit(train, init=yesterday), lambda: cold.fit(train))
    report(f"{name}: sweeps, warm", f"{warm.n_iter_}", f"cold {cold.n_iter_}")


def test_sixty_nights(report, name):
    split, model, sweeps = reference_split(name), None, []
    for night in range(60, -1, -1):
        model = GS1MC().fit(split.train[: int(len(split.train) / 1.02**night)], init=model)
        sweeps.append(model.n_iter_)
    gap = held_out_loss(model, split) - held_out_loss(GS1MC().fit(split.train), split)
    report(
        f"{name}: log-loss after 60 nights, over a cold fit", f"{gap:+.4f}", f"{np.mean(sweeps[1:]):.1f} sweeps a night"
    )
