import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError
from tests.helpers import p_like
from tests.mishaps import flipped


class Killed(Exception):
    pass


def killed_after(number):
    def progress(sweep):
        if sweep.number == number:
            raise Killed

    return progress


def interrupted(estimator, data, folder, stops, **options):
    """Fit, with a crash after each of these sweeps. Returns the sweeps of the last run."""
    for stop in stops:
        with pytest.raises(Killed):
            estimator.fit(data, checkpoint=folder, progress=killed_after(stop), **options)
    sweeps = []
    estimator.fit(data, checkpoint=folder, progress=lambda sweep: sweeps.append(sweep.number), **options)
    return sweeps


@pytest.mark.parametrize("make", [GS1MC, lambda: GS1MC(solver="map"), lambda: GS1MC(rank=20), lambda: CDMC(3, 3)])
def test_a_fit_killed_after_every_sweep_gives_the_same_model(make, train, held_out, tmp_path):
    groups = {"item_groups": {f"i{k}": k % 4 for k in range(120)}}
    whole = make().fit(train, **groups)
    resumed = make()
    stops = range(1, min(whole.n_iter_, 14))
    assert interrupted(resumed, train, tmp_path / "run", stops, **groups)[0] == stops[-1] + 1
    assert resumed.loss_curve_ == whole.loss_curve_
    assert_array_equal(p_like(resumed, held_out), p_like(whole, held_out))
    pd.testing.assert_frame_equal(resumed.recommend(), whole.recommend())


def test_a_growing_rank_and_a_warm_start_resume(tmp_path):
    random = np.random.default_rng(0)
    likes = random.normal(size=(300, 24)) @ random.normal(size=(24, 300)) > random.logistic(size=(300, 300))
    ratings = fastmc.Ratings.from_matrix(likes)
    whole = GS1MC().fit(ratings)
    resumed = GS1MC()
    interrupted(resumed, ratings, tmp_path / "cold", [8, 9, 10])
    assert (resumed.rank_, resumed.loss_curve_) == (30, whole.loss_curve_)
    interrupted(resumed, ratings, tmp_path / "warm", [1], init=whole)
    assert resumed.loss_curve_ == GS1MC().fit(ratings, init=whole).loss_curve_


def test_a_finished_or_shortened_fit_goes_on_from_where_it_is(train, model, tmp_path):
    GS1MC(max_iter=5).fit(train, checkpoint=tmp_path)
    assert interrupted(GS1MC(n_jobs=1), train.iloc[::-1], tmp_path, [])[0] == 6
    again = GS1MC()
    assert interrupted(again, train, tmp_path, []) == []
    assert (again.converged_, again.loss_curve_) == (True, model.loss_curve_)


def test_a_checkpoint_of_another_job_is_refused_and_kept(train, model, tmp_path):
    GS1MC(max_iter=4).fit(train, checkpoint=tmp_path)
    before = (tmp_path / "state.npz").read_bytes()
    one_changed = train.assign(rating=train.rating.where(train.index != 7, 1 + train.rating % 5))
    for estimator, data, options, cause in [
        (GS1MC(), one_changed, {}, "other ratings"),
        (GS1MC(rank=5), train, {}, "other settings"),
        (GS1MC(like_at=3), train, {}, "other likes or grades"),
        (GS1MC(random_state=1), train, {}, "other seed"),
        (GS1MC(), train, {"user_groups": {"u1": "a", "u2": "b"}}, "other groups or features"),
        (GS1MC(), train, {"init": model}, "other init"),
        (GS1MC(max_iter=3), train, {}, "at sweep 4, past max_iter=3"),
    ]:
        with pytest.raises(InputError, match=cause):
            estimator.fit(data, checkpoint=tmp_path, **options)
    assert (tmp_path / "state.npz").read_bytes() == before


@pytest.mark.parametrize("name", ["state.npz", "pattern.npz"])
def test_a_damaged_checkpoint_is_named(train, tmp_path, name):
    GS1MC(max_iter=4).fit(train, checkpoint=tmp_path)
    content = (tmp_path / name).read_bytes()
    for damaged in content[:-100], flipped(content, len(content) // 2, 3):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match=f"checkpoint .* cannot be read .{name}.*start afresh"):
            GS1MC().fit(train, checkpoint=tmp_path)


def test_the_command_resumes_after_a_real_kill(run, tmp_path):
    die = "import os, logging, sys, fastmc.cli; log = logging.getLogger('fastmc'); log.setLevel(10); "
    die += "log.addFilter(lambda record: record.args[0] == 3 and os.kill(os.getpid(), 9)); fastmc.cli.main()"
    command = "fit ratings.csv --checkpoint run --out resumed.fastmc"
    assert subprocess.run([sys.executable, "-c", die, *command.split()], check=False).returncode == -signal.SIGKILL
    (tmp_path / "run" / ".fastmc-0123.part").touch()
    run(command)
    run("fit ratings.csv --out unbroken.fastmc")
    assert (tmp_path / "resumed.fastmc").read_bytes() == (tmp_path / "unbroken.fastmc").read_bytes()
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == ["pattern.npz", "state.npz"]
