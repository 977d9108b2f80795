"""The index of a store that has been appended to. It only names the other files, and writing it commits them."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fastmc.io.store.index import FORMAT
from fastmc.io.store.store_folder import CELL_FILES, INDEX, PREFIX, Archive, commit_files, commit_of, remove_unused
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import Place
from fastmc.runtime.schema import require

STAMP_FILES = "by_user.stamps", "by_item.stamps"


class PartEntry(NamedTuple):
    """A part holds what the versions from `first` to `last` have brought."""

    archive: Archive
    prefix: str  # of its raw files; empty for those of a plain store
    first: int
    last: int
    is_replaced: bool = False  # it holds the ratings that later ones of these same versions have replaced

    @property
    def file_names(self) -> set[str]:
        """The names that its files may have."""
        return {self.archive.name, *(self.prefix + name for name in (*CELL_FILES, *STAMP_FILES))}


@dataclass(frozen=True)
class Manifest:
    commit: int
    contents: Archive
    versions: Archive
    parts: list[PartEntry]  # the oldest first; replaced ratings come before the part that has replaced them

    @property
    def file_names(self) -> set[str]:
        return {self.contents.name, self.versions.name}.union(*(part.file_names for part in self.parts))


def is_placeholder(document: Mapping[str, Any]) -> bool:
    """Whether this index only marks a first commit as begun. Files without any index are then known to be damage."""
    return document.get("format") == FORMAT and document.get("commit") == 0


def commit_placeholder(folder: Place, scratch: Path) -> None:
    write_archive(scratch / INDEX, {"format": FORMAT, "commit": 0}, {})
    commit_files(folder, [], scratch / INDEX, None)


def commit(folder: Place, scratch: Path, manifest: Manifest, replaced_digest: str | None, in_use: set[str]) -> None:
    """Make `manifest` the state of the store. Its new files lie in `scratch`.

    `in_use` names the files of the state before. They stay until the next commit, for readers on other machines.
    """
    document = {
        "format": FORMAT,
        "commit": manifest.commit,
        "contents": manifest.contents,
        "versions": manifest.versions,
        "parts": [part._asdict() for part in manifest.parts],
    }
    write_archive(scratch / INDEX, document, {})
    new_files = [scratch / name for name in sorted(manifest.file_names) if (scratch / name).exists()]
    commit_files(folder, new_files, scratch / INDEX, replaced_digest)
    remove_unused(folder, manifest.file_names | in_use, manifest.commit)


def _is_file_name(name: Any) -> bool:
    return isinstance(name, str) and commit_of(name) is not None


def _is_prefix(prefix: Any) -> bool:
    return isinstance(prefix, str) and bool(re.fullmatch(f"({PREFIX})?", prefix))


_ARCHIVE = rules.pair(_is_file_name, rules.is_text)
_DOCUMENT: rules.Schema = {"commit": rules.whole(1), "contents": _ARCHIVE, "versions": _ARCHIVE, "parts": rules.is_list}
_PART: rules.Schema = {
    "archive": _ARCHIVE,
    "prefix": _is_prefix,
    "first": rules.whole(),
    "last": rules.whole(),
    "is_replaced": rules.is_flag,
}


def checked_manifest(document: Mapping[str, Any]) -> Manifest:
    """Raises ValueError where the parts do not fit together."""
    rules.check_document(document, _DOCUMENT)
    parts = []
    for entry in document["parts"]:
        rules.check_document(entry, _PART, "parts")
        archive = Archive(*entry["archive"])
        parts.append(PartEntry(archive, entry["prefix"], entry["first"], entry["last"], entry["is_replaced"]))
    is_ordered = all(_may_follow(*neighbours) for neighbours in itertools.pairwise(parts))
    require(parts and is_ordered and parts[0].first == 0 and not parts[-1].is_replaced, "its parts are out of order")
    return Manifest(document["commit"], Archive(*document["contents"]), Archive(*document["versions"]), parts)


def _may_follow(earlier: PartEntry, later: PartEntry) -> bool:
    if earlier.is_replaced:
        return (earlier.first, earlier.last) == (later.first, later.last) and not later.is_replaced
    return earlier.last < later.first <= later.last
