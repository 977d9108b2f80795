"""Turns an expected failure into a one-line message and an exit code. Only a bug in fastmc gets a traceback."""

import contextlib
import os
import sys
from collections.abc import Collection, Iterator

from fastmc.cli.paths import flag_of
from fastmc.cli.terminal import printable

EXIT_CODES_HELP = "Exit codes: 0 done, 1 the disk or memory failed, 2 bad input, 130 or 143 stopped, 141 pipe closed."
SIGNAL_EXIT_BASE = 128  # a shell reports a signal as this plus the signal's number

_MACHINE_FAILED = 1
_BAD_INPUT = 2
_PIPE_CLOSED = 141  # as for SIGPIPE

# The arguments in Python whose option has another name.
_OPTION_OF_ARGUMENT = {
    "n_jobs": "threads",
    "random_state": "seed",
    "n_user_clusters": "user_clusters",
    "n_item_clusters": "item_clusters",
}


@contextlib.contextmanager
def exit_on_failure(option_names: Collection[str]) -> Iterator[None]:
    """`option_names` are the running command's parameters, such as "max_iter"."""
    from fastmc.errors import InputError

    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as with `| head`
        _discard_unwritable_output()
        sys.exit(_PIPE_CLOSED)
    except (InputError, OSError, MemoryError) as error:
        with contextlib.suppress(OSError):  # the exit code matters even if the message cannot be written
            print(printable(f"fastmc: {_message(error, option_names)}"), file=sys.stderr)
        _discard_unwritable_output()
        # A job that is too large raises both InputError and MemoryError. It counts as a failure of the machine.
        sys.exit(_MACHINE_FAILED if isinstance(error, OSError | MemoryError) else _BAD_INPUT)


def _message(error: Exception, option_names: Collection[str]) -> str:
    """An error about the argument `max_iter` names the option `--max-iter` instead."""
    from fastmc.errors import ArgumentError

    if isinstance(error, ArgumentError):
        option = _OPTION_OF_ARGUMENT.get(error.argument, error.argument)
        if option in option_names:
            return f"{flag_of(option)} {error.problem}"
    return str(error) or "out of memory"  # Python's own MemoryError has no message


def _discard_unwritable_output() -> None:
    """Otherwise Python would try to write it again at exit, and print a complaint."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
