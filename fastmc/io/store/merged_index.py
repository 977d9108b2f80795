"""A version of an appended store. Its parts are merged as they are read, a block of rows at a time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets
from fastmc.data.row_merging import read_cells
from fastmc.data.rows import SparseRows
from fastmc.data.validation import rows_ascend
from fastmc.io.store.index import Address, Direction, Field, Index
from fastmc.io.store.layers import Layer, merged_rows
from fastmc.io.store.manifest import STAMP_FILES
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.merge_cache import MergeCache
from fastmc.io.store.parts import StorePart
from fastmc.io.store.store_folder import Archive
from fastmc.io.store.versions import Versions
from fastmc.runtime.locations import Place
from fastmc.runtime.remote_path import RemotePath


class MergedIndex(Index):
    def __init__(
        self, folder: Place, parts: Sequence[StorePart], versions: Versions, version: int, contents: Archive
    ) -> None:
        self.address = Address(str(folder), versions.fingerprints[version])
        self.n_values = len(versions.values_at(version))
        self.has_times = bool(versions.time_types)
        self.contents = contents
        self._folder = folder
        self._versions = versions
        self._version = version
        parts = [part for part in parts if part.entry.first <= version]
        self._all_layers = [Layer(_with_needed_files(part, version), versions, version) for part in parts]
        self._layers = [layer for layer in self._all_layers if layer.part.files]
        self._indptrs: dict[Direction, Array] = {}
        self._caches: dict[Direction, MergeCache] = {}

    def n_rows(self, direction: Direction) -> int:
        return self._versions.n_rows(direction, self._version)

    def indptr(self, direction: Direction) -> Array:
        if direction not in self._indptrs:
            counts = np.zeros(self.n_rows(direction))
            for layer in self._all_layers:
                counts += np.bincount(layer.row_numbers[direction].clip(0), layer.n_added(direction), len(counts))
            if not counts.all():
                raise damaged_store(self._folder, "a user or an item has no rating")
            if direction == "by_item" and counts.sum() != self.indptr("by_user")[-1]:
                raise damaged_store(self._folder, "its ratings by user and by item differ")
            self._indptrs[direction] = offsets(counts.astype(np.int64))
        return self._indptrs[direction]

    def cells(self, direction: Direction, places: slice | Array) -> tuple[Array, Array]:
        return self._cache(direction).cells(places, partial(self._merged, direction, "codes"))

    def try_to_map(self, direction: Direction) -> bool:
        return self._cache(direction).keep_all(partial(self._merged, direction, "codes"))

    def times(self, places: slice | Array) -> Array:
        return read_cells(self.indptr("by_user"), places, partial(self._merged, "by_user", "times"))[1]

    def checksums(self, direction: Direction) -> list[Array]:
        return [np.frombuffer(f"{direction} {self.address.fingerprint}".encode(), np.uint8)]

    def prefetch(self, direction: Direction, rows: slice) -> None:
        for layer in self._layers:
            _, places = layer.locate(direction, rows)
            for field in "columns", "codes":
                layer.part.files[f"{direction}.{field}"].prefetch(places)

    def release(self) -> None:
        for layer in self._layers:
            layer.part.release()
        for cache in list(self._caches.values()):
            cache.release()

    def _cache(self, direction: Direction) -> MergeCache:
        if direction not in self._caches:
            code_type = np.min_scalar_type(self.n_values)
            # To fetch a block again costs far more than to merge it again, so the parts keep their room on the disk.
            files = [file for layer in self._layers for file in layer.part.files.values()]
            n_spare_bytes = sum(file.n_bytes for file in files) if isinstance(self._folder, RemotePath) else 0
            self._caches.setdefault(direction, MergeCache(self.indptr(direction), code_type, n_spare_bytes))
        return self._caches[direction]

    def _merged(self, direction: Direction, field: Field, rows: slice | Array) -> SparseRows:
        """Some rows, with the `field` in place of their codes. An array of rows must ascend."""
        tables = [layer.read(direction, rows, field) for layer in self._layers]
        merged = merged_rows(direction, self._layers, tables)
        indptr = self.indptr(direction)
        is_sound = np.array_equal(merged.counts, indptr[1:][rows] - indptr[:-1][rows])
        if is_sound and self._layers[-1].has_later_cells:  # only these have cells whose order is not checked yet
            is_sound = not merged.n_cells or rows_ascend(merged.indptr, merged.columns, slice(None))
        if not is_sound:
            raise damaged_store(self._folder, "its parts do not fit together")
        return merged


def _with_needed_files(part: StorePart, version: int) -> StorePart:
    """Stamps and replaced ratings serve only a version that the part has outlived. Open files are scarce."""
    if version < part.entry.last:
        return part
    needed = {name: file for name, file in part.files.items() if name not in STAMP_FILES}
    return replace(part, files={} if part.entry.is_replaced else needed)
