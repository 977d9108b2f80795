"""Every public function and command on every shape, beside its peers or beside reading its input once.

    pytest bench/speed/bench_shapes.py -q -k "not 100m"
    pytest bench/speed/bench_shapes.py -q -k "3-a-user and (single or GS1MC)" --threads 2
    pytest bench/speed/bench_shapes.py -q --scale 0.001

It is a survey that finds gaps: a slow step runs once, and a quick one for a tenth of a second. A ratio is the peer's
time over ours, so a small one is a gap.
"""

import contextlib
import functools
import gc
import inspect
import shutil

import pytest
from threadpoolctl import threadpool_limits

import fastmc
from bench.speed.processes import command
from bench.speed.shapes import SHAPES, Shape
from bench.speed.survey import recipes
from bench.speed.survey.cases import CASES, PEER_SHAPES
from bench.speed.survey.scene import Scene, Unfinished
from fastmc.cli import COMMANDS
from support.datasets import held_out_loss

PATIENCE = 0.1
LEAST_LIMIT, LIMIT_A_RATING = 20, 4e-6  # seconds
FOR_THE_PACKAGE = {"Ratings.explained"}


class Stage:
    """Holds the scene of one shape at a time, and tiny ones on which kernels are loaded."""

    def __init__(self, options, folders):
        self._options, self._folders, self._name, self._scene = options, folders, None, None
        self._tiny = {
            has_text: Scene(Shape(20_000, 400, 300, has_text_ids=has_text), folders.mktemp("tiny"), options.threads)
            for has_text in (False, True)
        }

    def scene(self, name):
        if name != self._name:
            self.clear()
            shape = SHAPES[name].scaled(self._options.scale)
            limit = self._options.limit or max(LEAST_LIMIT, LIMIT_A_RATING * shape.n_ratings)
            folder, threads = self._folders.mktemp(name), self._options.threads
            self._name, self._scene = name, Scene(shape, folder, threads, patience=PATIENCE, limit=limit)
        return self._scene

    def warm_up(self, step):
        with contextlib.suppress(Unfinished):
            self._tiny[self._scene.shape.has_text_ids].outcome(step)

    def clear(self):
        if self._scene:
            shutil.rmtree(self._scene.folder)
        self._name = self._scene = None
        gc.collect()


@pytest.fixture(scope="module")
def stage(pytestconfig, tmp_path_factory):
    stage = Stage(pytestconfig.option, tmp_path_factory)
    with threadpool_limits(pytestconfig.option.threads):
        yield stage
    stage.clear()


@functools.cache
def compile_for_commands():
    command("doctor")


def described(scene, case, step):
    """A step's seconds, and the words for them."""
    try:
        outcome = scene.outcome(step, case.rounds)
    except Unfinished as error:
        return None, f"[{str(error)[:110]}]"
    words = f"{1e3 * outcome.seconds:,.3f} ms"
    if outcome.times[0] > 3 * outcome.seconds + 0.001:
        words += f" (first {1e3 * outcome.times[0]:,.0f})"
    if case.is_fit:
        model, split = outcome.result, scene.outcome(recipes.split).result
        words += f" (log-loss {held_out_loss(model, split) if isinstance(model, fastmc.GS1MC) else model.loss():.4f})"
    return outcome.seconds, words


@pytest.mark.parametrize(
    ("shape", "name"), [(shape, name) for shape in SHAPES for name, case in CASES.items() if shape in case.shapes]
)
def test_on(stage, report, capsys, shape, name):
    scene, case = stage.scene(shape), CASES[name]
    peers = {peer: step for peer, step in case.peers.items() if shape in PEER_SHAPES.get(peer, SHAPES)}
    if case.warm_up:
        stage.warm_up(case.ours)
    else:
        compile_for_commands()
    our_time, ours = described(scene, case, case.ours)
    for peer, step in peers.items():
        their_time, theirs = described(scene, case, step)
        figure, detail = f"{shape} {name}: {peer} over ours", f"{theirs} against {ours}"
        ratio = f"{their_time / our_time:,.3f}×" if our_time and their_time else "–"
        report(figure, ratio, detail)
        with capsys.disabled():
            print(f"\n{figure:<66} {ratio:>11}  {detail}", end=" ", flush=True)


def public_functions():
    """The qualified names of the public functions, and of the public classes' own methods."""
    members = [getattr(module, name) for module in (fastmc, fastmc.report) for name in module.__all__]
    for owner in fastmc.metrics, fastmc.datasets:
        members += [its for its in vars(owner).values() if inspect.getmodule(its) is owner]
    members += [its for owner in filter(inspect.isclass, members) for _, its in inspect.getmembers(owner)]
    ours = (
        its for its in members if inspect.isroutine(its) and str(getattr(its, "__module__", "")).startswith("fastmc")
    )
    return {its.__qualname__ for its in ours if not its.__name__.startswith("_")} - FOR_THE_PACKAGE


def test_nothing_public_lacks_a_case():
    assert public_functions() - {name.split("-")[0] for name in CASES} == set()
    assert {f"command-{command.name}" for command in COMMANDS} - set(CASES) == set()
