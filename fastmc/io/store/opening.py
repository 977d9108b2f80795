"""Opens the index of a store, for its latest version or for the one that a model refers to."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fastmc._typing import Array
from fastmc.errors import InputError
from fastmc.io.store.index import DIRECTIONS, FORMAT, Address, Index, PlainIndex, checked_plain_index
from fastmc.io.store.manifest import Manifest, checked_manifest, is_placeholder
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.merged_index import MergedIndex
from fastmc.io.store.parts import StorePart, open_part
from fastmc.io.store.store_folder import CELL_FILES, INDEX, has_data_files, index_digest, is_store, read_store_archive
from fastmc.io.store.versions import Versions, read_versions
from fastmc.runtime import schema as rules
from fastmc.runtime.locations import Place, as_place

Result = TypeVar("Result")

_HOW_TO_MAKE = "Make one with fastmc.prepare (fastmc prepare)."


@dataclass(frozen=True)
class PartedStore:
    """A store that has a manifest."""

    folder: Place
    manifest: Manifest
    versions: Versions
    parts: list[StorePart]

    def index(self, version: int) -> Index:
        versions = self.versions
        values = versions.values_at(version)
        n_rows = [versions.n_rows(direction, 0) for direction in DIRECTIONS]
        if not (len(values) and all(n_rows)):
            raise damaged_store(self.folder, f"{self.manifest.versions.name}: a version is empty")
        index = self._plain_index(version, values)
        index = index or MergedIndex(self.folder, self.parts, versions, version, self.manifest.contents)
        index.n_appends = version
        index.n_parts = sum(part.entry.first <= version and not part.entry.is_replaced for part in self.parts)
        return index

    def _plain_index(self, version: int, values: Array) -> Index | None:
        """For a version that one part holds just as a plain store would. It needs no merging."""
        versions = self.versions
        part, *others = (part for part in self.parts if part.entry.first <= version and not part.entry.is_replaced)
        last = part.entry.last
        has_same_types = np.array_equal(part.values, values) and versions.time_type(last) == versions.time_type(version)
        has_all_rows = all(len(part.rows[name].numbers) == versions.n_rows(name, version) for name in DIRECTIONS)
        if others or last > version or not has_same_types or not has_all_rows:
            return None
        address = Address(str(self.folder), versions.fingerprints[version])
        indptrs = {direction: part.rows[direction].indptr for direction in DIRECTIONS}
        files = {name: file for name, file in part.files.items() if name in CELL_FILES}
        return PlainIndex(address, len(values), indptrs, files, self.manifest.contents)


def read_store(folder: Place) -> PlainIndex | PartedStore:
    if not is_store(folder) and not has_data_files(folder):
        raise InputError(f"{folder} {'is not a store' if folder.exists() else 'does not exist'}. {_HOW_TO_MAKE}")
    document, arrays = read_index_file(folder)
    if is_placeholder(document):
        raise InputError(f"{folder} is not a store yet: the job that makes it has not finished. {_HOW_TO_MAKE}")
    with rules.refusing(lambda cause: damaged_store(folder, f"{INDEX}: {cause}")):
        if document["format"] < FORMAT:
            return checked_plain_index(folder, document, arrays)
        manifest = checked_manifest(document)
    versions = read_versions(folder, manifest.versions)
    return PartedStore(folder, manifest, versions, [open_part(folder, entry, versions) for entry in manifest.parts])


def read_index_file(folder: Place) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document and the arrays of the index, in any format that this release knows."""
    document, arrays = read_store_archive(folder, INDEX)
    with rules.refusing(lambda cause: damaged_store(folder, f"{INDEX}: {cause}")):
        rules.check_document(document, {"format": rules.whole(1)})
    if (number := document["format"]) > FORMAT:
        raise InputError(f"The store {folder} has format {number}, which needs a newer release. Upgrade fastmc.")
    return document, arrays


def latest_index(store: PlainIndex | PartedStore) -> Index:
    return store if isinstance(store, PlainIndex) else store.index(store.versions.latest)


def despite_commits(folder: Place, read: Callable[[], Result]) -> Result:
    """Calls `read` again if it fails while the store changes. A commit may remove files that it was about to open."""
    failed_at = None
    while True:
        try:
            return read()
        except (InputError, FileNotFoundError):
            digest = index_digest(folder)
            if digest == failed_at:
                raise
            failed_at = digest


@functools.lru_cache(maxsize=2)
def index_on_worker(address: Address) -> Index:
    """The index for the tasks of a cluster's worker. They share it, so that each block is checked only once."""
    if not as_place(address.folder).exists():
        raise InputError(
            f"The ratings are in the store {address.folder}, which a worker cannot see. Every worker needs it at "
            "that path. If it has moved, load the model with store= (--store)."
        )
    return index_at(address)


def index_at(address: Address) -> Index:
    """The index of the version that a model, or a pickled copy of some ratings, refers to."""
    folder = as_place(address.folder)
    if not folder.exists():
        raise InputError(
            f"The ratings are in the store {folder}, which this machine cannot see. If it has moved, load the model "
            "with store= (--store). If it was deleted, prepare it again from the same files, or fit a new model."
        )
    store = despite_commits(folder, lambda: read_store(folder))
    if isinstance(store, PlainIndex):
        if store.address == address:
            return store
    elif address.fingerprint in store.versions.fingerprints:
        return store.index(store.versions.fingerprints.index(address.fingerprint))
    raise InputError(
        f"The store {folder} now holds other ratings than those of this model. Load the model with the store "
        "that it was fitted to, with store= (--store), or fit it again."
    )
