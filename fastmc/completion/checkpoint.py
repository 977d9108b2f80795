"""A fit's state after each sweep, in a folder, from which a killed job goes on to the very same model."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastmc.completion.pattern import PATTERN_RANK, Pattern
from fastmc.completion.problem import Problem, Sweep
from fastmc.completion.side import Side
from fastmc.completion.storage import packed_side, unpacked_side
from fastmc.data.output_kinds import is_archive
from fastmc.data.rows import SparseRows
from fastmc.data.store.index import check_outside_stores
from fastmc.errors import InputError
from fastmc.kernels.compiler import Array, aligned_copy
from fastmc.kernels.likelihood import MAX_LEVELS
from fastmc.runtime.archive import checked_array, read_archive, require, write_archive
from fastmc.runtime.atomic import FilePath, check_destination, make_folder, remove_scratch_files
from fastmc.runtime.locations import local_path

FORMAT = 1
_STATE, _PATTERN = "state.npz", "pattern.npz"  # the pattern is large and never changes, so it is written once


@dataclass
class Snapshot:
    """All that a solver needs to go on."""

    users: Side
    items: Side
    level_table: Array
    pattern: Pattern | None = None
    schedule: dict[str, float] = field(default_factory=dict)
    margins: Array = field(default_factory=lambda: np.empty(0, np.float32))


class Checkpoint:
    """`job` says what is fitted, part by part. A checkpoint of any other job is refused."""

    def __init__(self, folder: FilePath, job: Mapping[str, str]) -> None:
        self._folder = local_path(folder)
        self._job = dict(job)
        self._has_pattern = False
        if self._folder.exists() and not self._folder.is_dir():
            raise InputError(f"The checkpoint {folder} is a file. Name a folder.")
        check_outside_stores(self._folder / _STATE)
        if (pattern := self._folder / _PATTERN).is_file() and pattern.stat().st_size and not is_archive(pattern):
            raise InputError(f"{folder} holds a {_PATTERN} that is not fastmc's. Name a new folder for the checkpoint.")
        make_folder(self._folder)
        check_destination(self._folder / _STATE)
        remove_scratch_files(self._folder)

    def save(self, snapshot: Snapshot, sweeps: list[Sweep]) -> None:
        if snapshot.pattern is not None and not self._has_pattern:
            write_archive(self._folder / _PATTERN, self._job, vars(snapshot.pattern))
            self._has_pattern = True
        document: dict[str, Any] = {"format": FORMAT, "job": self._job, "schedule": snapshot.schedule}
        document |= {"losses": [its.loss for its in sweeps], "converged": bool(sweeps[-1].converged)}
        arrays = {"level_table": snapshot.level_table, "margins": snapshot.margins}
        for side in snapshot.users, snapshot.items:
            document[side.kind] = {name: len(effect.coefficients) for name, effect in side.effects.items()}
            arrays |= packed_side(side)
        write_archive(self._folder / _STATE, document | {"has_pattern": self._has_pattern}, arrays)

    def load(self, problem: Problem, max_iter: int) -> tuple[Snapshot | None, list[Sweep]]:
        """The state and the sweeps so far; nothing for a new job."""
        if not (self._folder / _STATE).exists():
            return None, []
        try:
            document, arrays = self._read(_STATE)
            self._check_job(document, max_iter)
            losses = list(map(float, document["losses"]))
            sweeps = [Sweep(k, loss, k == len(losses) and document["converged"]) for k, loss in enumerate(losses, 1)]
            return self._snapshot(document, arrays, problem), sweeps
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self._refusal(f"is damaged ({error!r})") from error

    def _check_job(self, document: Mapping[str, Any], max_iter: int) -> None:
        if document["format"] > FORMAT:
            raise self._refusal("is from a newer release")
        if others := [part for part, ours in self._job.items() if document["job"][part] != ours]:
            raise self._refusal(f"is of a fit with other {' and '.join(others)}")
        if len(document["losses"]) > max_iter:
            raise self._refusal(f"is at sweep {len(document['losses'])}, past max_iter={max_iter}")

    def _snapshot(self, document: Mapping[str, Any], arrays: Mapping[str, Array], problem: Problem) -> Snapshot:
        n_users, n_items = problem.by_user.n_rows, problem.by_item.n_rows
        users = unpacked_side("user", n_users, document["user"], arrays)
        items = unpacked_side("item", n_items, document["item"], arrays)
        require(users.width == items.width, "the sides do not match")
        pattern = None
        if document["has_pattern"]:
            job, its = self._read(_PATTERN)
            require(job == self._job, "the pattern is of another fit")
            shapes = {"users": (n_users, PATTERN_RANK), "items": (n_items, PATTERN_RANK), "strengths": (PATTERN_RANK,)}
            pattern = Pattern(*(checked_array(its, name, np.float32, *shape) for name, shape in shapes.items()))
            self._has_pattern = True
        table = aligned_copy(checked_array(arrays, "level_table", np.float32, 4, MAX_LEVELS))
        return Snapshot(users, items, table, pattern, dict(document["schedule"]), arrays["margins"])

    def _read(self, name: str) -> tuple[Any, dict[str, Array]]:
        try:
            return read_archive(self._folder / name)
        except InputError as error:
            raise self._refusal(f"cannot be read ({name}: {error.__cause__ or error})") from error

    def _refusal(self, trouble: str) -> InputError:
        return InputError(
            f"The checkpoint {self._folder} {trouble}. To start afresh, delete it or name another folder."
        )


def digest(parts: Iterable[Array | SparseRows]) -> str:
    """Tells these arrays and rows from any others."""
    hashed = hashlib.sha256()
    for part in parts:
        for array in [part.indptr, *part.checksums()] if isinstance(part, SparseRows) else [part]:
            hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
