"""`prepare(..., append=True)`: from a day's input to a commit."""

import logging
from pathlib import Path
from typing import Any

from fastmc.data.ratings import Ratings
from fastmc.errors import NoRatingsError
from fastmc.io.preparation import retries
from fastmc.io.preparation.next_version import NextVersion
from fastmc.io.preparation.plain_store import write_plain_store
from fastmc.io.preparation.retries import Receipt
from fastmc.io.preparation.store_rules import ReadingRules, check_columns, reading_rules
from fastmc.io.readers.input_paths import Part, are_paths, named_store, table_parts
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.store import manifest as manifests
from fastmc.io.store.commits import adopt_plain_store, commit_plain_store, has_ratings
from fastmc.io.store.contents import open_store, ratings_of
from fastmc.io.store.opening import PartedStore, latest_index, read_store
from fastmc.io.store.store_folder import concurrent_commit_error, index_digest
from fastmc.io.store.versions import Receipts
from fastmc.runtime.locations import Place
from fastmc.runtime.workers import Workers

logger = logging.getLogger("fastmc")


def append_ratings(source: Any, options: ReadingOptions, folder: Place, scratch: Path, workers: Workers) -> None:
    """Add ratings to the store in `folder`, or make it of them. The caller holds its lock."""
    day_folder = scratch / "day"
    day_folder.mkdir()
    if has_ratings(folder):
        _add_day(source, options, folder, day_folder, workers)
        return
    listed_files = _listed_files(source, options.request.is_implicit, workers)
    write_plain_store(source, options, day_folder, workers)
    inputs = [receipt for _, receipt in listed_files] or [retries.receipt_of_ratings(open_store(day_folder))]
    commit_plain_store(day_folder, folder, retries.with_inputs(Receipts(), inputs))


def _add_day(source: Any, options: ReadingOptions, folder: Place, day_folder: Path, workers: Workers) -> None:
    """A plain store gets its manifest only once the day is accepted, so a refusal leaves it as it was."""
    scratch = day_folder.parent
    digest = index_digest(folder)
    store = read_store(folder)
    index = latest_index(store)
    stored = ratings_of(index)
    receipts = store.versions.receipts if isinstance(store, PartedStore) else Receipts()
    rules = reading_rules(stored.cells, options)
    day, inputs = _read_day(source, options, rules, receipts, day_folder, workers)
    if day is None:
        return
    if not isinstance(source, Ratings) and not (are_paths(source) and named_store(source)):
        check_columns(stored.cells, day.cells, rules.request)
    next_version = NextVersion(stored, day, rules.request.meaning)
    if not isinstance(store, PartedStore):
        adopt_plain_store(folder, scratch, digest)
        digest = index_digest(folder)
        store = read_store(folder)
    if not isinstance(store, PartedStore) or store.versions.fingerprints[-1] != index.address.fingerprint:
        raise concurrent_commit_error(folder)
    manifest = next_version.write(store, retries.with_inputs(receipts, inputs), scratch, workers)
    manifests.commit(folder, scratch, manifest, digest, store.manifest.file_names)


def _read_day(
    source: Any, options: ReadingOptions, rules: ReadingRules, receipts: Receipts, folder: Path, workers: Workers
) -> tuple[Ratings | None, list[Receipt]]:
    """The ratings that the store lacks, if any, as a plain store in `folder`; and the receipts of all input."""
    listed_files = _listed_files(source, rules.request.is_implicit, workers)
    new_files = [file for file, receipt in listed_files if not receipt.is_among(receipts)]
    if len(new_files) < len(listed_files):
        n_known = len(listed_files) - len(new_files)
        logger.info("Left out %s of %s files, which have been appended before.", n_known, len(listed_files))
        if not new_files:
            return None, []
        source = new_files
    try:
        write_plain_store(source, options, folder, workers, rules)
    except NoRatingsError as error:  # a quiet day must not stop a nightly job
        logger.info("Nothing was appended. %s", error)
        return None, []
    day = open_store(folder)
    if listed_files:
        return day, [receipt for _, receipt in listed_files]
    receipt = retries.receipt_of_ratings(day)
    if receipt.is_among(receipts):
        logger.info("Nothing was appended. These ratings have been appended before.")
        return None, []
    return day, [receipt]


def _listed_files(source: Any, is_implicit: bool, workers: Workers) -> list[tuple[Part, Receipt]]:
    """The files of the source, each with its receipt. There are none unless it is all files."""
    files = table_parts(source) if are_paths(source) and not named_store(source) else []
    if not all(map(retries.can_be_read_twice, files)):
        return []
    return list(zip(files, workers.map(lambda file: retries.receipt_of_file(file, is_implicit), files), strict=True))
