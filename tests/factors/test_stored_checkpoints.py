"""Checkpoints in format 1, from the training part of the table beside them. Never regenerate them."""

import shutil

import pandas as pd
import pytest

import fastmc
from tests.helpers import STORED

FEATURES = pd.DataFrame(
    {"kind": [f"k{number % 3}" for number in range(40)], "size": [number / 10 for number in range(40)]},
    index=[f"i{number}" for number in range(40)],
)


@pytest.mark.parametrize(
    ("folder", "parameters", "arguments", "n_sweeps", "last_loss", "least_auc"),
    [
        ("checkpoint-1", {}, {}, 7, 0.421264, 0.78),
        ("checkpoint-1-early", {}, {}, 2, 0.487254, 0.78),
        (
            "checkpoint-1-features",
            {"graded": False, "who_rated_what": False},
            {"item_features": FEATURES},
            10,
            0.444428,
            0.7,
        ),
        ("checkpoint-1-map", {"solver": "map"}, {}, 3, 699.6765, 0.67),
    ],
)
def test_a_fit_resumes_from_format_1(folder, parameters, arguments, n_sweeps, last_loss, least_auc, tmp_path):
    train, test = fastmc.read_ratings(STORED / "checkpoint-1.csv", layout="wide").split(test=0.2)
    checkpoint = shutil.copytree(STORED / folder, tmp_path / "run")
    sweeps = []
    model = fastmc.GS1MC(**parameters).fit(train, checkpoint=checkpoint, progress=sweeps.append, **arguments)
    assert sweeps[0].number == n_sweeps + 1
    assert model.loss_curve_[n_sweeps - 1] == pytest.approx(last_loss, rel=1e-5)
    assert sweeps[0].loss < 1.1 * last_loss
    assert model.converged_
    assert fastmc.evaluate(model, test)["auc"] > least_auc


def test_a_finished_fit_in_format_1_needs_no_sweep(tmp_path):
    train, test = fastmc.read_ratings(STORED / "checkpoint-1.csv", layout="wide").split(test=0.2)
    checkpoint = shutil.copytree(STORED / "checkpoint-1-finished", tmp_path / "run")
    model = fastmc.GS1MC().fit(train, checkpoint=checkpoint)
    assert (model.n_iter_, model.loss_curve_[-1]) == (17, pytest.approx(0.410262, rel=1e-5))
    assert fastmc.evaluate(model, test)["auc"] > 0.78
