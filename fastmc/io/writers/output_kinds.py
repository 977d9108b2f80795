"""The kinds of output, and how an older one is recognised. Those of earlier releases must stay recognisable."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from fastmc.io.store.index import CONTENTS, FILES, INDEX

PART_NAME = "part-{:05d}.parquet"

_PART = re.compile(r"part-\d{5,}\.parquet")
_LOOKED_AT = 1 << 20  # bytes at one end of a file; enough for a row of JSON with long ids


@dataclass(frozen=True)
class OutputKind:
    name: str  # as a message calls it
    recognises: Callable[[Path], bool]  # a file: the output itself, or one in its folder
    is_folder: bool = False
    is_table: bool = False


def is_archive(file: Path) -> bool:
    """Whether it begins as fastmc's models, stores and checkpoints do. One that was cut short still does."""
    start = _start(file)
    return start.startswith(b"PK\x03\x04") and start[30:].startswith(b"fastmc.json")


def _is_model(file: Path) -> bool:
    return is_archive(file) and b'"estimator": ' in _start(file)


def _is_page(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _LOOKED_AT))
        return b"<dt>Made by</dt><dd>fastmc " in stream.read()


def _is_of_store(file: Path) -> bool:
    """Anybody may call a file index.npz. Beside a store's own files it counts even if it is damaged."""
    if file.name not in (INDEX, CONTENTS):
        return file.name in FILES
    return is_archive(file) or any(file.with_name(name).exists() for name in set(FILES) - {INDEX, CONTENTS})


def _table(name: str, *layouts: str) -> OutputKind:
    """Known by its columns. With one more, such as somebody's notes, it is no longer fastmc's to replace."""
    known = [layout.split() for layout in layouts]
    return OutputKind(f"a table of {name} that fastmc wrote", lambda file: _columns(file) in known, is_table=True)


def _is_part(file: Path) -> bool:
    return bool(_PART.fullmatch(file.name)) and (PREDICTIONS.recognises(file) or LISTS.recognises(file))


def _columns(file: Path) -> list[str]:
    start = _start(file)
    try:
        if start.startswith(b"PAR1"):
            return list(pyarrow.parquet.read_schema(file).names)
        first_line = start.partition(b"\n")[0].decode()
        return list(json.loads(first_line)) if first_line.startswith("{") else re.split(r"[,\t]", first_line)
    except (ValueError, RecursionError, pa.ArrowException):
        return []


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_LOOKED_AT)


MODEL = OutputKind("a fastmc model", _is_model)
PAGE = OutputKind("a page that fastmc wrote", _is_page)
STORE = OutputKind("a store", _is_of_store, is_folder=True)
PARTS = OutputKind("a folder of parts that fastmc wrote", _is_part, is_folder=True)

PREDICTIONS = _table(
    "predictions",
    "user item p_like unseen_user unseen_item",
    "user item p_like p_low p_high logit_std unseen_user unseen_item",
)
LISTS = _table("recommendations", "user item rank score p_like unseen_user unseen_item")
USER_CLUSTERS = _table("users' clusters", "user cluster probability")
ITEM_CLUSTERS = _table("items' clusters", "item cluster probability")
SUSPECT_USERS = _table(
    "suspect users",
    "user score judged flagged reason n_ratings kind coherence choice_evidence taste_evidence target_evidence "
    "edit_evidence ring_probability burst_probability",
    "user score judged flagged reason n_ratings n_suspect",
)
SUSPECT_RATINGS = _table("suspect ratings", "user item rating expected direction score")
ATTACKED_ITEMS = _table("attacked items", "item direction score n_suspect n_ratings mean clean_mean shift")
ATTACK_LABELS = _table("attackers", "user attacker attack direction target")
RATINGS = OutputKind("known to be fastmc's, as one table of ratings looks like another", lambda _: False, is_table=True)
