"""Where a command's words and tables go: results to standard output, and everything else to standard error."""

import contextlib
import io
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, TextIO, cast

import fastmc
from fastmc.cli.panels import OUTPUT

if TYPE_CHECKING:
    import pandas as pd

    from fastmc.factors.solvers.solver import Progress

_USUAL_SWEEPS = 15
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Output:
    """A command tells its result twice: in words with `say`, and as data with `record`. `--json` picks one."""

    as_json: Annotated[bool, OUTPUT.option("Print the result as one JSON object.", "--json")] = False
    quiet: Annotated[bool, OUTPUT.option("Print nothing but errors to standard error.", "--quiet", "-q")] = False
    _facts: dict[str, Any] = field(default_factory=dict, init=False)
    _closed_pipe: BrokenPipeError | None = field(default=None, init=False)

    def note(self, text: str) -> None:
        """Tell of the work on the way."""
        if not self.quiet:
            self._print(text, sys.stderr)

    def say(self, text: "str | pd.DataFrame", *, index: bool = True) -> None:
        """Print part of the result for a person: a sentence, or a small table."""
        if self.as_json:
            return
        if not isinstance(text, str):
            text = text.to_string(index=index, float_format="{:.4f}".format, na_rep="-", col_space=10)
        self._print(text, sys.stdout)

    def record(self, **facts: Any) -> None:
        """Add to the JSON object. A frame becomes a list of rows, with its index if that has a name."""
        self._facts |= facts

    @contextlib.contextmanager
    def section(self, key: str, heading: str) -> Iterator[None]:
        """One of several jobs: under a heading, or under a key of the JSON object."""
        self.say(f"\n{heading}\n{'=' * len(heading)}")
        outer = self._facts
        self._facts = outer[key] = {}
        yield
        self._facts = outer

    def wrote(self, path: Path, n_rows: int | None = None) -> None:
        self.note(f"wrote {path}" if n_rows is None else f"wrote {n_rows:,} rows to {path}")
        self._facts.setdefault("written", []).append(path)

    @contextlib.contextmanager
    def progress(self, doing: str) -> "Iterator[Progress | None]":
        """A bar on a terminal, which pulses until the callback reports sweeps. Elsewhere, nothing."""
        if self.quiet or not sys.stderr.isatty():
            yield None
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        doing = printable(doing)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(doing, total=None)
            yield lambda sweep: bar.update(
                task,
                description=f"{doing}: sweep {sweep.number}, training loss {sweep.loss:,.4f}",
                completed=sweep.number,
                total=sweep.number if sweep.converged else max(_USUAL_SWEEPS, sweep.number + 1),
            )

    def close(self) -> None:
        """Called once the command has ended well."""
        if self.as_json:
            self._print_json()
        sys.stdout.flush()
        if self._closed_pipe:
            raise self._closed_pipe

    def _print(self, text: str, stream: TextIO) -> None:
        """A reader that has seen enough, as `| head` has, must not cost the files that are still to be written."""
        try:
            _show(f"{text}\n", stream)
        except BrokenPipeError as error:
            self._closed_pipe = error

    def _print_json(self) -> None:
        print(json.dumps(_plain(self._facts), indent=2))


@dataclass
class FileOutput(Output):
    """For a command that writes files."""

    force: Annotated[bool, OUTPUT.option("Replace files that are not fastmc's own output of that kind.", "--force")] = (
        False
    )


@dataclass
class TableOutput(FileOutput):
    """For a command that makes tables. Where it takes the paths of tables, None stands for standard output."""

    csv_ids: Annotated[
        Literal["exact", "spreadsheet"] | None,
        OUTPUT.option("For text that starts like a formula: keep it exact, or put ' in front.", "--csv-ids"),
    ] = None
    _printed: "Iterable[pd.DataFrame] | None" = field(default=None, init=False)

    def check_csv_ids(self, paths: Iterable[Path | None]) -> None:
        """Refuse the option where no table would heed it. The other formats are always exact."""
        if self.csv_ids == "spreadsheet" and not any(map(self._is_csv, paths)):
            raise fastmc.InputError("--csv-ids spreadsheet is for CSV and TSV, and none is written. Leave it out.")

    def check_texts(self, *columns: Any, paths: Iterable[Path | None]) -> None:
        """Refuse now the ids, titles or names that CSV would refuse after the work."""
        from fastmc.io.writers.result_tables import check_no_formula

        if self.csv_ids is None and any(map(self._is_csv, paths)):
            for column in columns:
                check_no_formula(column)

    def table(self, frames: "Iterable[pd.DataFrame]", path: Path | None, threads: int | None = 1) -> None:
        """Write batches of rows, without their index."""
        from fastmc.io.writers.result_tables import write_csv, write_table

        if path:
            with self.progress(f"Writing {path}"):
                n_rows = write_table(frames, path, self.csv_ids, threads)
            self.wrote(path, n_rows)
        elif self.as_json:
            self._printed = frames
        else:
            write_csv(frames, _standard_output(), ",", self.csv_ids, threads)

    def _is_csv(self, path: Path | None) -> bool:
        from fastmc.io.writers.result_tables import is_for_spreadsheets

        return is_for_spreadsheets(path) if path else not self.as_json

    def _print_json(self) -> None:
        from fastmc.io.writers.result_tables import json_lines

        if self._printed is None:
            return super()._print_json()
        # The rows may not fit in memory, so they are streamed into the end of the object.
        batches = json_lines(self._printed)
        stream = _standard_output()
        stream.write(json.dumps(_plain(self._facts) | {"rows": []}).removesuffix("]}").encode())
        separator = b"\n"
        for lines in batches:
            stream.write(separator + lines.rstrip().replace(b"\n", b",\n"))
            separator = b",\n"
        stream.write(b"\n]}\n")
        return None


class _Terminal(io.RawIOBase):
    """Takes whole lines of UTF-8, and shows them with their control characters spelled out."""

    def write(self, lines: Any) -> int:
        _show(bytes(lines).decode(), sys.stdout)
        return len(lines)


def _standard_output() -> BinaryIO:
    """For tables. A program that reads them gets the exact bytes."""
    return cast(BinaryIO, _Terminal()) if sys.stdout.isatty() else sys.stdout.buffer


def _show(text: str, stream: TextIO) -> None:
    stream.write(printable(text).encode(stream.encoding, "backslashreplace").decode(stream.encoding))
    stream.flush()


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def _plain(value: Any) -> Any:
    """A value in JSON's own types. NaN becomes null."""
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = value.reset_index(drop=value.index.name is None).to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if value is None or value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)
