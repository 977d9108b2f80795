"""Puts a plain store under a manifest, as version 0."""

import contextlib
from pathlib import Path

import numpy as np

from fastmc.errors import InputError
from fastmc.io.store import manifest as manifests
from fastmc.io.store.contents import ratings_of
from fastmc.io.store.index import DIRECTIONS, PlainIndex
from fastmc.io.store.manifest import Manifest, PartEntry, checked_manifest, commit_placeholder, is_placeholder
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.opening import PartedStore, read_index_file, read_store
from fastmc.io.store.parts import PartRows, write_part_archive
from fastmc.io.store.store_folder import (
    CONTENTS,
    FILES,
    INDEX,
    Archive,
    commit_of,
    concurrent_commit_error,
    has_data_files,
    index_digest,
    new_prefix,
)
from fastmc.io.store.versions import FOREVER, Receipts, Versions, time_type_of
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import Place


def commit_plain_store(source: Path, folder: Place) -> None:
    """Move the plain store in the local folder `source` into `folder`, in place of any store there.

    It keeps its fingerprint. Nothing in `folder` is renamed.
    """
    if index_digest(folder) is None and not has_data_files(folder):
        (source / "placeholder").mkdir()
        commit_placeholder(folder, source / "placeholder")
    digest = index_digest(folder)
    last_commit, in_use = _last_commit(folder) if digest else (0, set())
    prefix = new_prefix(last_commit + 1)
    manifest = _first_version(source, source, last_commit + 1, prefix, prefix)
    for name in set(FILES) - {INDEX}:
        if (source / name).exists():
            (source / name).rename(source / (prefix + name))
    manifests.commit(folder, source, manifest, digest, in_use)


def adopt_plain_store(folder: Place, scratch: Path, digest: str | None) -> None:
    """Give a plain store a manifest. Its data files stay as they are. `digest` is that of its index."""
    manifest = _first_version(folder, scratch, 1, new_prefix(1), "")
    manifests.commit(folder, scratch, manifest, digest, set())


def add_receipts(plain: Path, receipts: Receipts) -> None:
    """Note them in the index of a new plain store. They are no part of its fingerprint."""
    document, arrays = read_index_file(plain)
    write_archive(plain / INDEX, document | receipts.as_document(), arrays)


def receipts_of(folder: Place, store: PlainIndex | PartedStore) -> Receipts:
    if isinstance(store, PartedStore):
        return store.versions.receipts
    document, _ = read_index_file(folder)
    with rules.refusing(lambda cause: damaged_store(folder, f"{INDEX}: {cause}")):
        return Receipts.in_document(document)


def has_ratings(folder: Place) -> bool:
    """False where a first commit is still to come."""
    if index_digest(folder) is not None:
        return not is_placeholder(read_index_file(folder)[0])
    if has_data_files(folder):
        raise damaged_store(folder, f"{INDEX} is missing")
    return False


def _first_version(plain: Place, scratch: Path, commit: int, prefix: str, data_prefix: str) -> Manifest:
    """Write the archives that a plain store lacks. Its own files are to get the `data_prefix`."""
    index = read_store(plain)
    if not isinstance(index, PlainIndex):
        raise concurrent_commit_error(plain)
    cells = ratings_of(index).cells
    time_type = time_type_of(cells)
    versions = Versions(
        fingerprints=[index.address.fingerprint],
        time_types=[] if time_type is None else [time_type.str],
        first_versions={direction: np.zeros(index.n_rows(direction), np.uint32) for direction in DIRECTIONS},
        values=cells.values.astype(np.float64),
        value_spans=np.full((index.n_values, 2), [0, FOREVER], np.uint32),
        receipts=receipts_of(plain, index),
    )
    counts = {direction: np.diff(index.indptr(direction)) for direction in DIRECTIONS}
    rows = {direction: PartRows.of(np.arange(len(own)), own, own) for direction, own in counts.items()}
    archive = write_part_archive(scratch / f"{prefix}part.npz", cells.values, rows, index.files)
    contents = Archive(data_prefix + CONTENTS, index.contents.digest)
    part = PartEntry(archive, data_prefix, 0, 0)
    return Manifest(commit, contents, versions.write(scratch / f"{prefix}versions.npz"), [part])


def _last_commit(folder: Place) -> tuple[int, set[str]]:
    """Its number, and its files. A damaged store can be replaced too."""
    names = {file.name for file in folder.iterdir()}
    last_number = max((commit_of(name) or 0 for name in names), default=0)
    with contextlib.suppress(InputError, ValueError):
        manifest = checked_manifest(read_index_file(folder)[0])
        return manifest.commit, manifest.file_names
    return last_number, names & set(FILES)
