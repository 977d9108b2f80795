"""Safe printing, and the progress bar. Control characters in the user's data must never reach a terminal."""

import contextlib
import io
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO, cast

if TYPE_CHECKING:
    from fastmc.factors.solvers.solver import Progress

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the newline
_TYPICAL_SWEEPS = 15  # the bar's length, since a fit does not know in advance when it will stop


def printable(text: str) -> str:
    r"""The text with each control character written as an escape, such as \x1b."""
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def write_printable(text: str, stream: TextIO) -> None:
    """Characters that the stream's encoding lacks are escaped too."""
    encoded = printable(text).encode(stream.encoding, "backslashreplace")
    stream.write(encoded.decode(stream.encoding))
    stream.flush()


def binary_stdout() -> BinaryIO:
    """The stream for printed tables. A terminal gets them printable, and a program gets the exact bytes."""
    return cast(BinaryIO, _PrintableStdout()) if sys.stdout.isatty() else sys.stdout.buffer


class _PrintableStdout(io.RawIOBase):
    def write(self, lines: Any) -> int:
        """`lines` are whole lines of UTF-8."""
        write_printable(bytes(lines).decode(), sys.stdout)
        return len(lines)


@contextlib.contextmanager
def progress_bar(title: str) -> "Iterator[Progress]":
    """Show a bar on standard error. It pulses until the callback that this yields reports a sweep."""
    from rich import progress
    from rich.console import Console

    title = printable(title)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)

        def show_sweep(sweep: Any) -> None:
            description = f"{title}: sweep {sweep.number}, training loss {sweep.loss:,.4f}"
            total = sweep.number if sweep.converged else max(_TYPICAL_SWEEPS, sweep.number + 1)
            bar.update(task, description=description, completed=sweep.number, total=total)

        yield show_sweep
