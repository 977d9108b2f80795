"""A command's output. Results go to standard output or to files, and everything else goes to standard error."""

import contextlib
import logging
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TextIO

import fastmc
from fastmc.cli.json_output import print_json, print_json_with_rows
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import STANDARD_STREAM
from fastmc.cli.terminal import binary_stdout, progress_bar, write_printable

if TYPE_CHECKING:
    import pandas as pd

    from fastmc.factors.solvers.solver import Progress

MISSING_NUMBER = "-"


def format_number(value: float, digits: int = 4) -> str:
    return MISSING_NUMBER if math.isnan(value) else f"{value:.{digits}f}"


@dataclass
class Output:
    """A command gives its result twice: as text with `show`, and as data with `record`. `--json` chooses."""

    as_json: Annotated[bool, OUTPUT.option("Print the result as one JSON object.", "--json")] = False
    quiet: Annotated[bool, OUTPUT.option("Print nothing but errors to standard error.", "--quiet", "-q")] = False
    _facts: dict[str, Any] = field(default_factory=dict, init=False)
    _broken_pipe: BrokenPipeError | None = field(default=None, init=False)

    def show(self, text: str) -> None:
        """Print a part of the result for a person."""
        if not self.as_json:
            self._print(text, sys.stdout)

    def show_table(self, table: "pd.DataFrame", *, index: bool = True) -> None:
        self.show(table.to_string(index=index, float_format=format_number, na_rep=MISSING_NUMBER, col_space=10))

    def record(self, **facts: Any) -> None:
        """Add keys to the JSON object."""
        self._facts |= facts

    def note(self, text: str) -> None:
        """Print a remark about the work to standard error."""
        if not self.quiet:
            self._print(text, sys.stderr)

    def note_written(self, path: Path | str, n_rows: int | None = None) -> None:
        self.note(f"wrote {path}" if n_rows is None else f"wrote {n_rows:,} rows to {path}")
        self._facts.setdefault("written", []).append(str(path))

    @contextlib.contextmanager
    def section(self, key: str, heading: str) -> Iterator[None]:
        """Put the output of one of several jobs under a heading, or under a key of the JSON object."""
        self.show(f"\n{heading}\n{'=' * len(heading)}")
        outer_facts = self._facts
        self._facts = {}
        outer_facts[key] = self._facts
        yield
        self._facts = outer_facts

    @contextlib.contextmanager
    def noting_log(self) -> Iterator[None]:
        """Within the block, what the library logs at INFO or above is noted."""
        logger = logging.getLogger("fastmc")
        handler = _NoteHandler(self)
        old_level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(old_level)

    def progress(self, title: str) -> "contextlib.AbstractContextManager[Progress | None]":
        """A progress bar, if standard error is a terminal. The context gives the callback for `fit`, or None."""
        if self.quiet or not sys.stderr.isatty():
            return contextlib.nullcontext()
        return progress_bar(title)

    def close(self) -> None:
        """Finish the output of a command that has succeeded."""
        if self.as_json:
            self._print_json()
        sys.stdout.flush()
        if self._broken_pipe:
            raise self._broken_pipe

    def _print(self, text: str, stream: TextIO) -> None:
        try:
            write_printable(f"{text}\n", stream)
        except BrokenPipeError as error:
            # A reader such as `head` has stopped. The command must still write its files, so `close` raises this.
            self._broken_pipe = error

    def _print_json(self) -> None:
        print_json(self._facts)


class _NoteHandler(logging.Handler):
    def __init__(self, output: Output) -> None:
        super().__init__()
        self._output = output

    def emit(self, record: logging.LogRecord) -> None:
        self._output.note(record.getMessage())


@dataclass
class FileOutput(Output):
    """The output of a command that writes files."""

    force: Annotated[
        bool,
        OUTPUT.option("Replace files that are not fastmc's own output of that kind.", "--force"),
    ] = False


@dataclass
class TableOutput(FileOutput):
    """The output of a command that writes tables.

    A destination is a file, `STANDARD_STREAM` for a printed table, or None for a table that was not asked for.
    """

    csv_ids: Annotated[
        Literal["exact", "spreadsheet"] | None,
        OUTPUT.option("For text that starts like a formula: keep it exact, or put ' in front.", "--csv-ids"),
    ] = None
    _json_rows: "Iterable[pd.DataFrame] | None" = field(default=None, init=False)

    def check_csv_ids(self, destinations: Iterable[Path | None]) -> None:
        """Refuse `--csv-ids spreadsheet` if it would have no effect. The other formats are always exact."""
        if self.csv_ids == "spreadsheet" and not self._has_csv(destinations):
            raise fastmc.InputError("--csv-ids spreadsheet is for CSV and TSV, and none is written. Leave it out.")

    def check_no_formulas(self, columns: Iterable[Any], destinations: Iterable[Path | None]) -> None:
        """Refuse, before the work, the ids that the CSV writer would refuse after it."""
        from fastmc.io.writers.result_tables import check_no_formula

        if self.csv_ids is None and self._has_csv(destinations):
            for column in columns:
                check_no_formula(column)

    def write_table(self, batches: "Iterable[pd.DataFrame]", destination: Path, threads: int | None = 1) -> None:
        """Write batches of rows, without their index."""
        from fastmc.io.writers.result_tables import write_csv, write_table

        if destination != STANDARD_STREAM:
            with self.progress(f"Writing {destination}"):
                n_rows = write_table(batches, destination, self.csv_ids, threads)
            self.note_written(destination, n_rows)
        elif self.as_json:
            self._json_rows = batches
        else:
            write_csv(batches, binary_stdout(), ",", self.csv_ids, threads)

    def _has_csv(self, destinations: Iterable[Path | None]) -> bool:
        return any(self._is_csv(destination) for destination in destinations if destination is not None)

    def _is_csv(self, destination: Path) -> bool:
        from fastmc.io.writers.result_tables import is_for_spreadsheets

        return not self.as_json if destination == STANDARD_STREAM else is_for_spreadsheets(destination)

    def _print_json(self) -> None:
        if self._json_rows is None:
            print_json(self._facts)
        else:
            print_json_with_rows(self._facts, self._json_rows)
