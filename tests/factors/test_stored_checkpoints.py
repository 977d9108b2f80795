"""Checkpoints that release 0.2.0 wrote, from the training part of the table beside them. Never regenerate them."""

import shutil

import pytest

import fastmc
from tests.helpers import STORED


@pytest.mark.parametrize(
    ("folder", "solver", "n_sweeps", "last_loss", "least_auc"),
    [("checkpoint-1", "variational", 7, 0.421264, 0.78), ("checkpoint-1-map", "map", 3, 699.6765, 0.67)],
)
def test_a_fit_resumes_from_format_1(folder, solver, n_sweeps, last_loss, least_auc, tmp_path):
    train, test = fastmc.read_ratings(STORED / "checkpoint-1.csv", layout="wide").split(test=0.2)
    checkpoint = shutil.copytree(STORED / folder, tmp_path / "run")
    sweeps = []
    model = fastmc.GS1MC(solver=solver).fit(train, checkpoint=checkpoint, progress=sweeps.append)
    assert sweeps[0].number == n_sweeps + 1
    assert model.loss_curve_[n_sweeps - 1] == pytest.approx(last_loss, rel=1e-5)
    assert sweeps[0].loss < 1.01 * last_loss  # a first sweep from nothing ends higher
    assert model.converged_
    assert fastmc.evaluate(model, test)["auc"] > least_auc
