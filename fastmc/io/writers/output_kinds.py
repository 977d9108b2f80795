"""The kinds of output, and how an older one is recognised. Those of earlier releases must stay recognisable."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

from fastmc.io.store.store_folder import CONTENTS, INDEX, commit_of, has_data_files
from fastmc.runtime.locations import Place, arrow_source
from fastmc.runtime.remote_outputs import INCOMPLETE

PART_NAME = "part-{:05d}.parquet"

_PART = re.compile(r"part-\d{5,}\.parquet")
_END_BYTES = 1 << 20  # that are read at one end of a file; enough for a row of JSON with long ids
_BLOCK_BYTES = 1 << 22  # that are parsed at once


@dataclass(frozen=True)
class OutputKind:
    name: str  # as a message calls it
    recognises: Callable[[Place], bool]  # takes the output itself, or a file in its folder
    is_folder: bool = False
    is_table: bool = False


def is_archive(file: Place) -> bool:
    """Whether it begins as fastmc's models, stores and checkpoints do. One that was cut short still does."""
    start = _start(file)
    first_member = start[30:]  # where a zip file names it
    return start.startswith(b"PK\x03\x04") and first_member.startswith(b"fastmc.json")


def _is_model(file: Place) -> bool:
    return is_archive(file) and b'"estimator": ' in _start(file)


def _is_page(file: Place) -> bool:
    with file.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - _END_BYTES))
        return b"<dt>Made by</dt><dd>fastmc " in stream.read()


def _is_store_file(file: Place) -> bool:
    """Anybody may call a file index.npz. Beside a store's own files it counts even if it is damaged."""
    if file.name not in (INDEX, CONTENTS):
        return commit_of(file.name) is not None
    return is_archive(file) or has_data_files(file.parent)


def _table(name: str, *layouts: str) -> OutputKind:
    """A table is known by its columns. With one more, such as somebody's notes, fastmc must not replace it.

    A layout is a regular expression for the columns' names, with spaces between them.
    """
    known = re.compile("|".join(layouts))
    return OutputKind(f"a table of {name} that fastmc wrote", lambda file: _has_columns(file, known), is_table=True)


def _is_part(file: Place) -> bool:
    if file.name == INCOMPLETE:  # a job was killed while it exchanged the parts
        return True
    return bool(_PART.fullmatch(file.name)) and (PREDICTIONS.recognises(file) or LISTS.recognises(file))


def _has_columns(file: Place, layouts: re.Pattern[str]) -> bool:
    """Whether the columns have one of these layouts. In text, any line could add a column, so all lines are read."""

    def is_known(names: list[str]) -> bool:
        return bool(layouts.fullmatch(" ".join(names)))

    try:
        with pa.input_stream(arrow_source(file), compression=None) as stream:
            if stream.read(4) == b"PAR1":
                return is_known(pyarrow.parquet.read_schema(stream).names)
        first_line = _start(file).partition(b"\n")[0].decode()
        if first_line.startswith("{"):
            keys = list(json.loads(first_line))
            return is_known(keys) and _has_only_keys(file, set(keys))
        separator = "\t" if "\t" in first_line else ","
        names = first_line.split(separator)
        return is_known(names) and _has_even_rows(file, separator, names[0])
    except (ValueError, RecursionError, pa.ArrowException):
        return False


def _has_only_keys(file: Place, keys: set[str]) -> bool:
    """Whether no line of a JSON Lines file has another key."""
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            block += stream.readline()
            options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
            if not keys.issuperset(pyarrow.json.read_json(pa.BufferReader(block), options).column_names):
                return False
    return True


def _has_even_rows(file: Place, separator: str, first_name: str) -> bool:
    """Whether every row of delimited text has as many cells as the header."""
    try:
        with (
            pa.input_stream(arrow_source(file), compression=None) as stream,
            pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types={first_name: pa.binary()}, include_columns=[first_name]),
            ) as batches,
        ):
            for _ in batches:  # Arrow refuses a row of another length
                pass
    except pa.ArrowInvalid:
        return False
    return True


def _start(file: Place) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_END_BYTES)


MODEL = OutputKind("a fastmc model", _is_model)
PAGE = OutputKind("a page that fastmc wrote", _is_page)
STORE = OutputKind("a store", _is_store_file, is_folder=True)
PARTS = OutputKind("a folder of parts that fastmc wrote", _is_part, is_folder=True)

PREDICTIONS = _table(
    "predictions", "user item p_like( expected_rating)?( p_low p_high logit_std)? unseen_user unseen_item"
)
LISTS = _table("recommendations", "user item rank score( p_like)? unseen_user unseen_item( because)?")
USER_CLUSTERS = _table("users' clusters", "user cluster probability")
ITEM_CLUSTERS = _table("items' clusters", "item cluster probability")
VOTE_SHARES = _table("clusters' votes", r"item( agree_\d+ disagree_\d+ pass_\d+ votes_\d+)+")
USER_SCORES = _table("users' scores", "user score score_se")
ITEM_SCORES = _table("items' scores", "item score score_se slope slope_se")
SUSPECT_USERS = _table(
    "suspect users",
    r"user score judged flagged reason n_ratings kind( fake_account)? coherence"
    r"( \w+_evidence)+( \w+_probability)+( resemblance)?",  # of any signals
    "user score judged flagged reason n_ratings n_suspect",
)
SUSPECT_RATINGS = _table("suspect ratings", "user item rating expected direction score")
ATTACKED_ITEMS = _table("attacked items", "item direction score n_suspect n_ratings mean clean_mean shift")
ROBUST_MEANS = _table("items' robust means", "item n_ratings mean robust_mean")
CHANGED_USERS = _table("changed flags", "user change score earlier_score reason")
ATTACK_LABELS = _table("attackers", "user attacker attack direction target")
RATINGS = OutputKind("known to be fastmc's, as one table of ratings looks like another", lambda _: False, is_table=True)
