"""A fit's state after each sweep, in a folder, from which a killed job goes on to the same model."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows
from fastmc.errors import InputError, StorageError
from fastmc.factors.pattern import PATTERN_RANK, Pattern
from fastmc.factors.serialization.limits import first_out_of_range
from fastmc.factors.serialization.side_format import check_sides, packed_side, unpacked_likelihood, unpacked_side
from fastmc.factors.solvers.solver import Problem, Setup, Snapshot, Solver, Sweep
from fastmc.io.store.store_folder import check_outside_stores
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import read_archive, write_archive
from fastmc.runtime.atomic import check_destination, make_folder, remove_scratch_files
from fastmc.runtime.locations import FilePath, Place, resolved
from fastmc.runtime.schema import checked_array, require

FORMAT = 2
_STATE = "state.npz"
_PATTERN = "pattern.npz"  # the pattern is large and never changes, so it is written once
# How both files begin, even if they were cut short: a zip header, and then the document.
_START = re.compile(rb'PK\x03\x04.{26}fastmc\.json\{("format": \d+, "job": |"ratings": )', re.DOTALL)

_DOCUMENT: rules.Schema = {
    "job": rules.mapping_to(rules.is_text),
    "schedule": {},  # each solver checks its own
    "losses": rules.list_of(rules.number(0)),
    "converged": rules.is_flag,
    "has_pattern": rules.is_flag,
    "is_core?": rules.is_flag,
    "user": rules.mapping_to(rules.whole()),
    "item": rules.mapping_to(rules.whole()),
}


class Checkpoint:
    """`job` says what is fitted, part by part. A checkpoint of any other job is refused."""

    def __init__(self, folder: FilePath, job: Mapping[str, str]) -> None:
        self._folder = resolved(folder)
        self._job = dict(job)
        self._has_pattern = False
        if self._folder.exists() and not self._folder.is_dir():
            raise InputError(f"The checkpoint {folder} is a file. Name a folder.")
        check_outside_stores(self._folder / _STATE)
        for file in self._folder / _STATE, self._folder / _PATTERN:
            if file.exists() and not _is_ours(file):
                raise InputError(
                    f"The checkpoint would replace {file}, which is not a checkpoint's file or is damaged. "
                    "Move that file, or name another folder."
                )
        make_folder(self._folder)
        check_destination(self._folder / _STATE)
        remove_scratch_files(self._folder, _is_ours)

    def holds_all_rows(self) -> bool:
        """Whether the folder holds a fit of the whole table. In format 1, even a long-tailed table has no core."""
        if not (self._folder / _STATE).exists():
            return False
        document, _ = self._read(_STATE)
        return isinstance(document, dict) and not document.get("is_core")

    def save(self, snapshot: Snapshot, sweeps: list[Sweep], is_core: bool) -> None:
        if snapshot.pattern is not None and not self._has_pattern:
            write_archive(self._folder / _PATTERN, self._job, vars(snapshot.pattern.fetched()))
            self._has_pattern = True
        document: dict[str, Any] = {
            "format": FORMAT,
            "job": self._job,
            "schedule": snapshot.schedule,
            "losses": [sweep.loss for sweep in sweeps],
            "converged": bool(sweeps[-1].converged),
            "has_pattern": self._has_pattern,
            "is_core": is_core,
        }
        arrays = {"level_table": snapshot.likelihood.table, "margins": snapshot.margins}
        for side in snapshot.users, snapshot.items:
            document[side.kind] = {name: len(effect.coefficients) for name, effect in side.effects.items()}
            arrays |= packed_side(side.fetched())
        write_archive(self._folder / _STATE, document, arrays)

    def load(self, solver: type[Solver], setup: Setup, max_iter: int) -> tuple[Snapshot | None, list[Sweep]]:
        """The state and the sweeps so far. A new job has none."""
        if not (self._folder / _STATE).exists():
            return None, []
        with rules.refusing(lambda cause: self._refusal(f"is damaged ({cause})")):
            document, arrays = self._read(_STATE)
            self._check_job(document, max_iter)
            require(document["losses"], "there are no losses")
            snapshot = self._snapshot(document, arrays, setup.problem)
            check_sides(snapshot.users, snapshot.items, solver.has_biases)
            solver.check_snapshot(snapshot, setup)
        sweeps = [Sweep(number, float(loss), False) for number, loss in enumerate(document["losses"], 1)]
        sweeps[-1] = replace(sweeps[-1], converged=document["converged"])
        return snapshot, sweeps

    def _check_job(self, document: Any, max_iter: int) -> None:
        rules.check_document(document, {"format": rules.whole(1)})
        if document["format"] > FORMAT:
            raise self._refusal("is from a newer release")
        rules.check_document(document, _DOCUMENT)
        others = [part for part, ours in self._job.items() if document["job"][part] != ours]
        if others:
            raise self._refusal(f"is of a fit with other {' and '.join(others)}")
        if len(document["losses"]) > max_iter:
            raise self._refusal(f"is at sweep {len(document['losses'])}, past max_iter={max_iter}")

    def _snapshot(self, document: Mapping[str, Any], arrays: Mapping[str, Array], problem: Problem) -> Snapshot:
        users = unpacked_side("user", problem.by_user.n_rows, document["user"], arrays)
        items = unpacked_side("item", problem.by_item.n_rows, document["item"], arrays)
        likelihood = unpacked_likelihood(arrays, problem.first_like, problem.n_levels)
        margins = checked_array(arrays, "margins", np.float32, arrays["margins"].size)  # the map solver has none
        _check_ranges(arrays)
        pattern = self._pattern(len(users), len(items)) if document["has_pattern"] else None
        return Snapshot(users, items, likelihood, pattern, dict(document["schedule"]), margins)

    def _pattern(self, n_users: int, n_items: int) -> Pattern:
        job, arrays = self._read(_PATTERN)
        require(job == self._job, "the pattern is of another fit")
        shapes = {"users": (n_users, PATTERN_RANK), "items": (n_items, PATTERN_RANK), "strengths": (PATTERN_RANK,)}
        pattern = Pattern(*(checked_array(arrays, name, np.float32, *shape) for name, shape in shapes.items()))
        _check_ranges(arrays)
        self._has_pattern = True
        return pattern

    def _read(self, name: str) -> tuple[Any, dict[str, Array]]:
        try:
            return read_archive(self._folder / name)
        except MemoryError:  # the guard's refusal is an InputError too, and no sign of damage
            raise
        except InputError as error:
            raise self._refusal(f"cannot be read ({name}: {error.__cause__ or error})") from error

    def _refusal(self, trouble: str) -> InputError:
        return InputError(
            f"The checkpoint {self._folder} {trouble}. To start afresh, delete its {_STATE} or name another folder."
        )


def _is_ours(file: Place) -> bool:
    """An empty file counts, as a killed writer leaves one and nothing is lost with it."""
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            start = stream.read(100)
    except StorageError:
        raise
    except OSError:
        return False
    return not start or bool(_START.match(start))


def _check_ranges(arrays: Mapping[str, Array]) -> None:
    name = first_out_of_range(arrays)
    require(name is None, f"{name} has a value out of range")


def digest(parts: Iterable[Array | ReadableRows]) -> str:
    """Tells these arrays and rows from any others."""
    hashed = hashlib.sha256()
    for part in parts:
        for array in [part] if isinstance(part, np.ndarray) else [part.indptr, *part.checksums()]:
            hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
