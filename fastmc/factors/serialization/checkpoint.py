"""A fit's state after each sweep, in a folder, from which a killed job goes on to the very same model."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastmc._typing import Array
from fastmc.data.columns import PAIR
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.errors import InputError
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.pattern import PATTERN_RANK, WHO_RATED_WHAT, Pattern
from fastmc.factors.priors.regression import Covariates
from fastmc.factors.serialization.limits import first_out_of_range
from fastmc.factors.serialization.model_format import check_sides, packed_side, unpacked_likelihood, unpacked_side
from fastmc.factors.side import Side
from fastmc.factors.solvers.monitor import sample_size
from fastmc.factors.solvers.solver import Problem, Sweep
from fastmc.io.store.index import check_outside_stores
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import read_archive, write_archive
from fastmc.runtime.atomic import check_destination, make_folder, remove_scratch_files
from fastmc.runtime.locations import FilePath, local_path
from fastmc.runtime.schema import checked_array, require

FORMAT = 1
_STATE, _PATTERN = "state.npz", "pattern.npz"  # the pattern is large and never changes, so it is written once
# How both files begin, even if they were cut short: a zip header, and then the document.
_START = re.compile(rb'PK\x03\x04.{26}fastmc\.json\{("format": \d+, "job": |"ratings": )', re.DOTALL)

_DOCUMENT: rules.Schema = {
    "job": rules.mapping_to(rules.is_text),
    "schedule": {},  # see below; the map solver has none
    "losses": rules.list_of(rules.number(0)),
    "converged": rules.is_flag,
    "has_pattern": rules.is_flag,
    "user": rules.mapping_to(rules.whole()),
    "item": rules.mapping_to(rules.whole()),
}
_SCHEDULE: rules.Schema = {
    "age": rules.whole(1),
    "tolerance": rules.number(1e-9, 0.1),
    "stride": rules.number(0.1, 2),  # from 2 on, the steps diverge
    "last_move": rules.number(0, 1e30),
}


@dataclass
class Snapshot:
    """All that a solver needs to go on."""

    users: Side
    items: Side
    likelihood: Likelihood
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
        for file in self._folder / _STATE, self._folder / _PATTERN:
            if file.exists() and not _is_ours(file):
                raise InputError(
                    f"The checkpoint would replace {file}, which is not a checkpoint's file or is damaged. "
                    "Move that file, or name another folder."
                )
        make_folder(self._folder)
        check_destination(self._folder / _STATE)
        remove_scratch_files(self._folder, _is_ours)

    def save(self, snapshot: Snapshot, sweeps: list[Sweep]) -> None:
        if snapshot.pattern is not None and not self._has_pattern:
            write_archive(self._folder / _PATTERN, self._job, vars(snapshot.pattern))
            self._has_pattern = True
        document: dict[str, Any] = {"format": FORMAT, "job": self._job, "schedule": snapshot.schedule}
        document |= {"losses": [sweep.loss for sweep in sweeps], "converged": bool(sweeps[-1].converged)}
        arrays = {"level_table": snapshot.likelihood.table, "margins": snapshot.margins}
        for side in snapshot.users, snapshot.items:
            document[side.kind] = {name: len(effect.coefficients) for name, effect in side.effects.items()}
            arrays |= packed_side(side)
        write_archive(self._folder / _STATE, document | {"has_pattern": self._has_pattern}, arrays)

    def load(
        self, problem: Problem, solver: str, covariates: Iterable[Mapping[str, Covariates]], max_iter: int
    ) -> tuple[Snapshot | None, list[Sweep]]:
        """The state and the sweeps so far; nothing for a new job. `covariates` are the users', then the items'."""
        if not (self._folder / _STATE).exists():
            return None, []
        with rules.refusing(lambda cause: self._refusal(f"is damaged ({cause})")):
            document, arrays = self._read(_STATE)
            self._check_job(document, max_iter)
            _check_progress(document, solver)
            for kind, terms in zip(PAIR, covariates, strict=True):
                expected = _effect_sizes(terms, solver, document["has_pattern"])
                require(document[kind] == expected, f"the {kind}s' effects are not those of this fit")
            snapshot = self._snapshot(document, arrays, problem, solver)
        losses = list(map(float, document["losses"]))
        sweeps = [Sweep(k, loss, k == len(losses) and document["converged"]) for k, loss in enumerate(losses, 1)]
        return snapshot, sweeps

    def _check_job(self, document: Any, max_iter: int) -> None:
        rules.check_document(document, {"format": rules.whole(1)})
        if document["format"] > FORMAT:
            raise self._refusal("is from a newer release")
        rules.check_document(document, _DOCUMENT)
        if others := [part for part, ours in self._job.items() if document["job"][part] != ours]:
            raise self._refusal(f"is of a fit with other {' and '.join(others)}")
        if len(document["losses"]) > max_iter:
            raise self._refusal(f"is at sweep {len(document['losses'])}, past max_iter={max_iter}")

    def _snapshot(
        self, document: Mapping[str, Any], arrays: Mapping[str, Array], problem: Problem, solver: str
    ) -> Snapshot:
        users = unpacked_side("user", problem.by_user.n_rows, document["user"], arrays)
        items = unpacked_side("item", problem.by_item.n_rows, document["item"], arrays)
        check_sides(users, items, solver)
        likelihood = unpacked_likelihood(arrays, problem.first_like, problem.n_levels)
        n_margins = 0 if solver == "map" else sample_size(problem.by_user.n_cells)
        margins = checked_array(arrays, "margins", np.float32, n_margins)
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


def _is_ours(file: Path) -> bool:
    """An empty file counts, as a killed writer leaves one and nothing is lost with it."""
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                start = stream.read(100)
            return not start or bool(_START.match(start))
    return False


def _check_progress(document: Mapping[str, Any], solver: str) -> None:
    require(document["losses"], "there are no losses")
    if solver != "map":
        rules.check_document(document["schedule"], _SCHEDULE, "schedule")


def _check_ranges(arrays: Mapping[str, Array]) -> None:
    name = first_out_of_range(arrays)
    require(name is None, f"{name} has a value out of range")


def _effect_sizes(covariates: Mapping[str, Covariates], solver: str, has_pattern: bool) -> dict[str, int]:
    """The effects that a solver keeps for these covariates, each with its number of coefficients."""
    sizes = {
        name: values.n_columns if isinstance(values, SparseRows) else values.shape[1]
        for name, values in covariates.items()
    }
    if has_pattern:
        sizes[WHO_RATED_WHAT] = PATTERN_RANK
    return {name: size for name, size in sizes.items() if size or solver == "map"}


def digest(parts: Iterable[Array | ReadableRows]) -> str:
    """Tells these arrays and rows from any others."""
    hashed = hashlib.sha256()
    for part in parts:
        for array in [part] if isinstance(part, np.ndarray) else [part.indptr, *part.checksums()]:
            hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()
