"""Merges the newest parts of a store into one, so that their number stays small."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import offsets, pair_keys, recoded
from fastmc.data.rows import SparseRows
from fastmc.io.store.index import DIRECTIONS, Direction
from fastmc.io.store.layers import Layer, merged_rows
from fastmc.io.store.manifest import PartEntry
from fastmc.io.store.parts import StorePart
from fastmc.io.store.store_writer import PartWriter
from fastmc.io.store.versions import Versions
from fastmc.runtime.workers import Workers, row_blocks, spans

# Where merging is cheap, a part stays only if it is so many times as large as all later ones together. A higher ratio
# means fewer parts to open and to read, and more rewriting in the appends.
SIZE_RATIO = 10

# A merge is cheap if it rewrites at most this share of the store. It then takes about as long as appending 1% does.
CHEAP_SHARE = 0.05


class _Cells(NamedTuple):
    rows: SparseRows
    stamps: Array
    times: Array | None


def first_to_merge(parts: Sequence[StorePart]) -> int:
    """The parts from this one on are due to be merged.

    A large part waits until the later ones have outgrown it. So the whole store is rewritten only once it has doubled.
    """
    sizes: dict[int, int] = {}  # by first version, so that replaced ratings count with their part
    for part in parts:
        sizes[part.entry.first] = sizes.get(part.entry.first, 0) + part.n_cells
    n_cells = sum(sizes.values())
    n_later = n_cells
    for first, size in sizes.items():
        n_later -= size
        is_cheap = size + n_later <= CHEAP_SHARE * n_cells
        if size < (SIZE_RATIO if is_cheap else 1) * n_later:
            return [part.entry.first for part in parts].index(first)
    return len(parts)


def merge_parts(
    parts: Sequence[StorePart], versions: Versions, commit: int, scratch: Path, workers: Workers
) -> list[PartEntry]:
    """Write the newest parts as one. What they have replaced among themselves is kept apart, for older models."""
    layers = [Layer(part, versions, versions.latest) for part in parts]
    all_values = np.unique(np.concatenate([part.values for part in parts]))
    span = parts[0].entry.first, versions.latest
    with (
        PartWriter(scratch, commit, versions.values_at(versions.latest), *span) as current,
        PartWriter(scratch, commit, all_values, *span) as replaced,
    ):

        def write(direction: Direction) -> None:
            merge = _BlockMerge(layers, direction, versions, all_values)
            blocks = merge.blocks()
            for batch in spans(len(blocks), max(1, workers.count // len(DIRECTIONS))):
                for current_cells, replaced_cells in workers.map(merge.run, blocks[batch]):
                    current.append(direction, *current_cells)
                    replaced.append(direction, *replaced_cells)
                for part in parts:
                    part.release()
                if workers.is_cancelled:  # the thread that failed raises the error
                    return

        workers.map(write, DIRECTIONS)  # each has its own files, so one can merge while the other writes
        row_numbers = {direction: np.arange(versions.n_rows(direction, versions.latest)) for direction in DIRECTIONS}
        return [*replaced.finish(row_numbers, is_replaced=True), *current.finish(row_numbers)]


class _BlockMerge:
    """Merges blocks of rows in one direction."""

    def __init__(self, layers: Sequence[Layer], direction: Direction, versions: Versions, all_values: Array) -> None:
        self._layers = layers
        self._direction = direction
        self._n_rows = versions.n_rows(direction, versions.latest)
        self._has_times = direction == "by_user" and bool(versions.time_types)
        code_type = np.min_scalar_type(len(all_values))
        self._code_maps = [all_values.searchsorted(layer.part.values).astype(code_type) for layer in layers]
        self._current_codes = versions.values_at(versions.latest).searchsorted(all_values)
        self._current_codes = self._current_codes.astype(np.min_scalar_type(self._current_codes[-1]))

    def blocks(self) -> list[slice]:
        counts = np.zeros(self._n_rows, np.int64)
        for layer in self._layers:
            counts[layer.row_numbers[self._direction]] += np.diff(layer.part.rows[self._direction].indptr)
        return row_blocks(offsets(counts))

    def run(self, block: slice) -> tuple[_Cells, _Cells]:
        """The cells that count, and those that they have replaced. The merge carries each cell's position."""
        tables, codes, stamps, times = self._read(block)
        live = [number for number, layer in enumerate(self._layers) if not layer.part.entry.is_replaced]
        live_layers = [self._layers[number] for number in live]
        merged = merged_rows(self._direction, live_layers, [tables[number] for number in live])

        def cells_at(positions: SparseRows) -> _Cells:
            rows = positions.with_codes(codes.take(positions.codes))
            return _Cells(rows, stamps.take(positions.codes), None if times is None else times.take(positions.codes))

        current = cells_at(merged)
        return current._replace(rows=current.rows.recoded(self._current_codes)), cells_at(self._others(tables, merged))

    def _read(self, block: slice) -> tuple[list[SparseRows], Array, Array, Array | None]:
        """Each layer's rows, with positions in place of codes; and the codes, stamps and times at those positions."""
        direction = self._direction
        tables, codes, stamps, times = [], [], [], []
        n_earlier = 0
        for layer, code_map in zip(self._layers, self._code_maps, strict=True):
            indptr, places = layer.locate(direction, block)
            positions = np.arange(n_earlier, n_earlier + indptr[-1])
            n_earlier += indptr[-1]
            tables.append(SparseRows(indptr, layer.field(direction, "columns", places), positions, 0))
            codes.append(recoded(layer.field(direction, "codes", places), code_map))
            stamps.append(layer.field(direction, "stamps", places))
            if self._has_times:
                times.append(layer.field(direction, "times", places))
        return tables, np.concatenate(codes), np.concatenate(stamps), np.concatenate(times) if times else None

    def _others(self, tables: Sequence[SparseRows], merged: SparseRows) -> SparseRows:
        """The cells of the tables that `merged` lacks. Those of one pair stay in their order, the oldest first."""
        n_cells = sum(table.n_cells for table in tables)
        if n_cells == merged.n_cells:
            return SparseRows.empty(merged.n_rows, 0)
        is_other = np.ones(n_cells, bool)
        is_other[merged.codes] = False
        positions = np.flatnonzero(is_other)
        keys = []
        n_earlier = 0
        for layer, table in zip(self._layers, tables, strict=True):
            cells = np.flatnonzero(is_other[n_earlier : n_earlier + table.n_cells])
            rows = table.indptr.searchsorted(cells, "right") - 1
            keys.append(pair_keys(rows, layer.renumbered(self._direction, table.columns[cells])))
            n_earlier += table.n_cells
        all_keys = np.concatenate(keys)
        order = np.argsort(all_keys, kind="stable")
        indptr = offsets(np.bincount(all_keys >> 32, minlength=merged.n_rows))
        return SparseRows(indptr, all_keys[order].astype(np.uint32), positions[order], 0)
