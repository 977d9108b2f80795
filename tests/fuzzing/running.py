"""Runs the cases in a child process, so that a crash or a hang is a finding like any other."""

import multiprocessing
import shutil
import traceback
import warnings
from typing import NamedTuple

import numpy as np

import fastmc
from tests.fuzzing.edits import pick
from tests.fuzzing.samples import copy_of, make_samples

_SECONDS_FOR_A_CASE = 120  # a case takes well under one, unless it has to compile a kernel


class Outcome(NamedTuple):
    case: int
    edit: str
    verdict: str  # "refused", "harmless" or "failed"
    cause: str


def outcomes(cases, folder):
    """The outcome of each case. A case's number is its seed."""
    samples = make_samples(folder)
    work = folder / "work"
    for sample in samples.values():  # the sound files must pass, and the children need not compile
        sample.use(copy_of(sample, _empty_folder(work)))
    pending = list(cases)
    while pending:
        for outcome in _outcomes_of_one_child(pending, samples, work):
            pending = pending[1:]
            yield outcome


def _outcomes_of_one_child(cases, samples, work):
    """Ends with the first case that the child does not survive."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=_run, args=(cases, samples, work, sender), daemon=True)
    child.start()
    sender.close()
    try:
        for case in cases:
            edit = receiver.recv()
            if not receiver.poll(_SECONDS_FOR_A_CASE):
                yield Outcome(case, edit, "failed", "it hangs")
                return
            try:
                yield Outcome(case, edit, *receiver.recv())
            except EOFError:
                child.join()
                yield Outcome(case, edit, "failed", f"the process ends with {child.exitcode}")
                return
    finally:
        child.kill()
        child.join()


def outcome_in_this_process(case, samples, work):
    sample, copy, edit = _edited(case, samples, work)
    return Outcome(case, edit, *_verdict(sample, copy))


def _run(cases, samples, work, sender):
    for case in cases:
        sample, copy, edit = _edited(case, samples, work)
        sender.send(edit)
        sender.send(_verdict(sample, copy))


def _edited(case, samples, work):
    """The case's sample, its edited copy, and the edit in words."""
    random = np.random.default_rng(case)
    name = pick(random, samples)
    copy = copy_of(samples[name], _empty_folder(work))
    return samples[name], copy, f"{name}: {samples[name].edit(random, copy)}"


def _verdict(sample, copy):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)  # an overflow is a wrong answer on its way
            sample.use(copy)
    except fastmc.InputError as error:
        return "refused", str(error)
    except Exception as error:
        frames = [f"{frame.name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
        return "failed", f"{ascii(error)[:200]} in {' > '.join(frames[2:])}"
    return "harmless", ""


def _empty_folder(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
