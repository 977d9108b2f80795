"""`prepare(..., append=True)`: from a day's input to a commit."""

import logging
from pathlib import Path
from typing import Any

from fastmc.data.cells import RatingCells
from fastmc.data.ratings import Ratings
from fastmc.errors import NoRatingsError
from fastmc.io.preparation import retries
from fastmc.io.preparation.next_version import NextVersion
from fastmc.io.preparation.plain_store import write_plain_store
from fastmc.io.preparation.retries import HashedFile, Receipt
from fastmc.io.preparation.store_rules import ReadingRules, check_columns, reading_rules
from fastmc.io.readers.input_paths import are_paths, named_store
from fastmc.io.readers.read_options import ReadingOptions
from fastmc.io.store import manifest as manifests
from fastmc.io.store.commits import add_receipts, adopt_plain_store, commit_plain_store, has_ratings, receipts_of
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
    _write_with_receipts(source, options, day_folder, workers)
    commit_plain_store(day_folder, folder)


def write_first_version(source: Any, options: ReadingOptions, folder: Path, workers: Workers) -> None:
    """Fill an empty folder with a plain store, which may be appended to later.

    Ratings that come again only replace themselves, so receipts are worth a pass over the input only for clicks.
    """
    is_store = are_paths(source) and named_store(source)
    if is_store or options.request.is_implicit or (isinstance(source, Ratings) and source.is_implicit):
        _write_with_receipts(source, options, folder, workers)
    else:
        write_plain_store(source, options, folder, workers)


def _write_with_receipts(source: Any, options: ReadingOptions, folder: Path, workers: Workers) -> None:
    """The copy of a store holds the same input as the original, so it gets the same receipts."""
    original = named_store(source) if are_paths(source) else None
    inherited = Receipts() if original is None else receipts_of(original, read_store(original))
    files = retries.hashed_files(source, workers)
    parts = [file.part for file in files]  # a pattern may match more by now
    write_plain_store(parts or source, options, folder, workers)
    workers.map(HashedFile.check_unchanged, files)
    ratings = open_store(folder)
    inputs = [file.receipt(ratings.cells) for file in files] or [retries.receipt_of_ratings(ratings)]
    add_receipts(folder, retries.with_inputs(Receipts(), inputs) if original is None else inherited)


def _add_day(source: Any, options: ReadingOptions, folder: Place, day_folder: Path, workers: Workers) -> None:
    """A plain store gets its manifest only once the day is accepted, so a refusal leaves it as it was."""
    scratch = day_folder.parent
    digest = index_digest(folder)
    store = read_store(folder)
    index = latest_index(store)
    stored = ratings_of(index)
    receipts = receipts_of(folder, store)
    rules = reading_rules(stored.cells, options)
    day, inputs = _read_day(source, options, stored.cells, rules, receipts, day_folder, workers)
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
    source: Any,
    options: ReadingOptions,
    stored: RatingCells,
    rules: ReadingRules,
    receipts: Receipts,
    folder: Path,
    workers: Workers,
) -> tuple[Ratings | None, list[Receipt]]:
    """The ratings that the store lacks, if any, as a plain store in `folder`; and the receipts of all input."""
    files = retries.hashed_files(source, workers)
    new_files = [file for file in files if not file.receipt(stored).is_among(receipts)]
    if n_known := len(files) - len(new_files):
        logger.info("Left out %s of %s files, which have been appended before.", n_known, len(files))
        if not new_files:
            return None, []
    parts = workers.map(lambda file: file.new_rows(stored, receipts, rules.dialect.encoding), new_files)
    for part in parts:
        if part.n_skipped_bytes:
            logger.info("Left out the beginning of %s, which has been appended before.", part.name)
    try:
        write_plain_store(parts or source, options, folder, workers, rules)
    except NoRatingsError as error:  # a quiet day must not stop a nightly job
        logger.info("Nothing was appended. %s", error)
        return None, []
    workers.map(HashedFile.check_unchanged, new_files)
    day = open_store(folder)
    if files:
        return day, [file.receipt(stored) for file in files]
    receipt = retries.receipt_of_ratings(day)
    if receipt.is_among(receipts):
        logger.info("Nothing was appended. These ratings have been appended before.")
        return None, []
    return day, [receipt]
