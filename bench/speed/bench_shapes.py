"""Every public function and command on every shape, compared with its peers or with reading its input once.

    pytest bench/speed/bench_shapes.py -q -k "not 100m"
    pytest bench/speed/bench_shapes.py -q -k "3-a-user and (single or GS1MC)" --threads 2
    pytest bench/speed/bench_shapes.py -q --scale 0.001

This survey looks for slow spots. A slow step runs once, and a quick one is repeated for a tenth of a second. A ratio
is the peer's time over ours, so a small one marks a slow spot.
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
from bench.speed.survey.step_runner import StepRunner, Unfinished
from fastmc.cli import COMMANDS
from support.datasets import held_out_loss

LEAST_SECONDS = 0.1  # a quick step is repeated for this long
# A step is stopped after the larger of these two limits, in seconds.
LEAST_LIMIT = 20
LIMIT_PER_RATING = 4e-6
FOR_THE_PACKAGE = {"CDMC.plan_fit", "GS1MC.plan_fit", "Ratings.summary_with", "Ratings.with_meaning"}


class Runners:
    """Holds the runner of one shape at a time, and tiny ones on which the kernels are loaded."""

    def __init__(self, options, folders):
        self._options = options
        self._folders = folders
        self._shape_name = None
        self._runner = None
        self._tiny_runners = {}
        for has_text_ids in False, True:
            shape = Shape(20_000, 400, 300, has_text_ids=has_text_ids)
            self._tiny_runners[has_text_ids] = StepRunner(shape, folders.mktemp("tiny"), options.threads)

    def for_shape(self, name):
        if name != self._shape_name:
            self.clear()
            shape = SHAPES[name].scaled(self._options.scale)
            limit = self._options.limit or max(LEAST_LIMIT, LIMIT_PER_RATING * shape.n_ratings)
            folder = self._folders.mktemp(name)
            self._runner = StepRunner(shape, folder, self._options.threads, least_seconds=LEAST_SECONDS, limit=limit)
            self._shape_name = name
        return self._runner

    def warm_up(self, step):
        with contextlib.suppress(Unfinished):
            self._tiny_runners[self._runner.shape.has_text_ids].outcome(step)

    def clear(self):
        if self._runner is not None:
            shutil.rmtree(self._runner.folder)
        self._shape_name = None
        self._runner = None
        gc.collect()


@pytest.fixture(scope="module")
def runners(pytestconfig, tmp_path_factory):
    runners = Runners(pytestconfig.option, tmp_path_factory)
    with threadpool_limits(pytestconfig.option.threads):
        yield runners
    runners.clear()


@functools.cache
def compile_for_commands():
    command("doctor")


def time_and_description(runner, case, step):
    """A step's seconds, or None if it did not finish; and the text for the table."""
    try:
        outcome = runner.outcome(step, case.rounds)
    except Unfinished as error:
        return None, f"[{str(error)[:110]}]"
    text = f"{1e3 * outcome.seconds:,.3f} ms"
    if outcome.times[0] > 3 * outcome.seconds + 0.001:
        text += f" (first {1e3 * outcome.times[0]:,.0f})"
    if case.is_fit:
        model = outcome.result
        split = runner.outcome(recipes.split).result
        loss = held_out_loss(model, split) if isinstance(model, fastmc.GS1MC) else model.loss()
        text += f" (log-loss {loss:.4f})"
    return outcome.seconds, text


@pytest.mark.parametrize(
    ("shape", "name"), [(shape, name) for shape in SHAPES for name, case in CASES.items() if shape in case.shapes]
)
def test_on(runners, report, capsys, shape, name):
    runner = runners.for_shape(shape)
    case = CASES[name]
    if case.warm_up:
        runners.warm_up(case.ours)
    else:
        compile_for_commands()
    our_time, our_text = time_and_description(runner, case, case.ours)
    for peer, step in case.peers.items():
        if shape not in PEER_SHAPES.get(peer, SHAPES):
            continue
        their_time, their_text = time_and_description(runner, case, step)
        figure = f"{shape} {name}: {peer} over ours"
        ratio = f"{their_time / our_time:,.3f}×" if our_time and their_time else "–"
        detail = f"{their_text} against {our_text}"
        report(figure, ratio, detail)
        with capsys.disabled():
            print(f"\n{figure:<66} {ratio:>11}  {detail}", end=" ", flush=True)


def public_functions():
    """The names of the public functions, and of the public classes' methods, as in "GS1MC.fit"."""
    members = [getattr(module, name) for module in (fastmc, fastmc.report) for name in module.__all__]
    for module in fastmc.metrics, fastmc.datasets:
        members += [member for member in vars(module).values() if inspect.getmodule(member) is module]
    names = {member.__name__ for member in members if is_public_function(member)}

    # A method that several classes share counts once, for the first of them.
    methods = {}
    for owner in sorted(filter(inspect.isclass, members), key=lambda owner: len(owner.__mro__)):
        for name, method in inspect.getmembers(owner, is_public_function):
            methods.setdefault(method.__qualname__, f"{owner.__name__}.{name}")
    return (names | set(methods.values())) - FOR_THE_PACKAGE


def is_public_function(member):
    is_ours = str(getattr(member, "__module__", "")).startswith("fastmc")
    return inspect.isroutine(member) and is_ours and not member.__name__.startswith("_")


def test_nothing_public_lacks_a_case():
    assert public_functions() - {name.split("-")[0] for name in CASES} == set()
    assert {f"command-{command.name}" for command in COMMANDS} - set(CASES) == set()
