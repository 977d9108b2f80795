"""Adds a day's ratings to a store, as its next version."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastmc._typing import Array
from fastmc.data.cells import RatingCells
from fastmc.data.meaning import Meaning
from fastmc.data.ratings import Ratings
from fastmc.data.times import time_unit
from fastmc.data.values import integers_if_whole
from fastmc.io.preparation.compaction import first_to_merge, merge_parts
from fastmc.io.preparation.day_part import DayPart, Tally
from fastmc.io.preparation.id_growth import grown_ids, renumbered
from fastmc.io.preparation.store_rules import check_values, joined_spellings, joined_time_type
from fastmc.io.store.contents import write_contents
from fastmc.io.store.index import DIRECTIONS, Direction
from fastmc.io.store.layers import Layer
from fastmc.io.store.manifest import Manifest
from fastmc.io.store.mapped_columns import damaged_store
from fastmc.io.store.opening import PartedStore
from fastmc.io.store.parts import open_part
from fastmc.io.store.store_folder import CONTENTS, Archive, new_prefix
from fastmc.io.store.versions import Receipts, Versions
from fastmc.runtime.locations import Place
from fastmc.runtime.workers import Workers


class NextVersion:
    """Making one checks that the day fits the store, and writes nothing."""

    def __init__(self, stored: Ratings, day: Ratings, meaning: Meaning) -> None:
        check_values(stored.cells, day.cells)
        self._stored = stored
        self._day = day
        self._meaning = meaning
        self._time_type = joined_time_type(stored.cells, day.cells)
        self._users = grown_ids(stored.users, day.users, "user")
        self._items = grown_ids(stored.items, day.items, "item")

    def write(self, store: PartedStore, receipts: Receipts, scratch: Path, workers: Workers) -> Manifest:
        """Write the new files into `scratch`. The manifest is still to be committed."""
        commit = store.manifest.commit + 1
        prefix = new_prefix(commit)
        versions = self._with_new_ids(store.versions)
        layers = [Layer(part, versions, versions.latest) for part in store.parts if not part.entry.is_replaced]
        day, row_numbers = self._day_in_store_order(scratch, workers)
        day_part = DayPart(day, row_numbers, self._time_type, scratch)
        tally = day_part.compare(layers, self._stored.cells.time_error, workers)
        values, value_counts = self._counted_values(tally, store.folder)
        entries = day_part.write(commit, versions.latest, values, workers)

        write_contents(scratch / (prefix + CONTENTS), self._cells(values, tally.n_repeated), value_counts)
        contents = Archive.of(scratch / (prefix + CONTENTS))
        digests = [store.versions.fingerprints[-1], contents.digest, *(entry.archive.digest for entry in entries)]
        fingerprint = hashlib.sha256(" ".join(digests).encode()).hexdigest()
        all_values, value_spans = store.versions.next_values(values)
        fingerprints = [*store.versions.fingerprints, fingerprint]
        versions = replace(
            versions, fingerprints=fingerprints, values=all_values, value_spans=value_spans, receipts=receipts
        )

        parts = [*store.parts, *(open_part(scratch, entry, versions) for entry in entries)]
        n_kept = first_to_merge(parts)
        entries = [part.entry for part in parts[:n_kept]]
        if n_kept < len(parts):
            entries += merge_parts(parts[n_kept:], versions, commit, scratch, workers)
        return Manifest(commit, contents, versions.write(scratch / f"{prefix}versions.npz"), entries)

    def _with_new_ids(self, versions: Versions) -> Versions:
        """With the new version, as far as it is known before the ratings are compared."""
        sides = zip(DIRECTIONS, (self._users, self._items), strict=True)
        return replace(
            versions,
            fingerprints=[*versions.fingerprints, ""],
            time_types=[] if self._time_type is None else [*versions.time_types, self._time_type.str],
            first_versions={
                name: ids.inserted(versions.first_versions[name], versions.latest + 1) for name, ids in sides
            },
        )

    def _day_in_store_order(self, scratch: Path, workers: Workers) -> tuple[Ratings, dict[Direction, Array]]:
        """The day, and the store's numbers for its users and items, which ascend.

        Ids of another type come in another order: as text, 10 stands before 9.
        """
        numbers = self._users.day_rows, self._items.day_rows
        if all((rows[1:] > rows[:-1]).all() for rows in numbers):
            return self._day, dict(zip(DIRECTIONS, numbers, strict=True))
        day = renumbered(self._day, *numbers, scratch / "renumbered", workers)
        return day, {"by_user": day.users.ids.astype(np.uint32), "by_item": day.items.ids.astype(np.uint32)}

    def _counted_values(self, tally: Tally, folder: Place) -> tuple[Array, Array]:
        """A rating stays among the values once it has been read. A count of clicks goes with its last pair."""
        stored = self._stored
        values, counts, _ = Tally.of(
            [stored.values, self._day.values, tally.values],
            [stored.value_counts, np.zeros(len(self._day.values)), tally.changes],
            0,
        )
        if counts.min() < 0:
            raise damaged_store(folder, "its ratings do not fit the counts of their values")
        return (values[counts > 0], counts[counts > 0]) if stored.is_implicit else (values, counts)

    def _cells(self, values: Array, n_repeated: int) -> RatingCells:
        """All that the new version says about its ratings. Its rows are still the old ones."""
        stored = self._stored.cells
        day = self._day.cells
        values = integers_if_whole(values)
        labels, words = joined_spellings(stored, day, values, self._meaning)
        return replace(
            stored,
            users=self._users.ids,
            items=self._items.ids,
            values=values,
            labels=labels,
            words=words,
            meaning=self._meaning,
            time_unit=None if self._time_type is None else time_unit(self._time_type),
            day_first=day.day_first if stored.day_first is None else stored.day_first,
            n_repeated=stored.n_repeated + day.n_repeated + n_repeated,
            n_empty=stored.n_empty + day.n_empty,
            origin=day.origin,
        )
