"""What every command gets: groups of options, guarded files, examples in its help, and an exit code."""

import contextlib
import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import typer

import fastmc
from fastmc.cli.output import Output, printable
from fastmc.cli.paths import check_paths
from fastmc.cli.startup import preload

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE
_OPTION_NAMES = {
    "n_jobs": "threads",
    "random_state": "seed",
    "n_user_clusters": "user_clusters",
    "n_item_clusters": "item_clusters",
}


def register(app: typer.Typer, command: Callable[..., None], needs: Collection[str]) -> None:
    """Add a function to the app. `needs` are the public names that are worth loading before it runs.

    The lines of its docstring that begin with "fastmc " become the examples. Where it takes a dataclass, Typer
    sees the fields and the function gets the instance. One of those must be an `Output`.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: its.annotation for name, its in parameters.items() if dataclasses.is_dataclass(its.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [its for name, its in parameters.items() if name not in groups]
    flat += [field for its in fields.values() for field in its.values()]
    annotations = {its.name: its.annotation for its in flat}

    def run(**options: Any) -> None:
        with _exit_codes(annotations):
            preload(*needs)
            check_paths(options, annotations)
            built = {name: groups[name](**{field: options.pop(field) for field in its}) for name, its in fields.items()}
            command(**built, **options)
            next(group for group in built.values() if isinstance(group, Output)).close()

    setattr(run, "__signature__", inspect.Signature([its.replace(kind=its.KEYWORD_ONLY) for its in flat]))  # noqa: B010
    run.__annotations__ = annotations
    text, *usages = (inspect.getdoc(command) or "").split("\nfastmc ")
    app.command(command.__name__, help=text.strip(), epilog=examples(*usages))(run)


def examples(*usages: str) -> str:
    return "\n".join(["Examples:", *(f"  fastmc {usage}" for usage in usages)])


@contextlib.contextmanager
def _exit_codes(options: Collection[str]) -> Iterator[None]:
    """One line, and no traceback, for all but a fault in fastmc itself."""
    try:
        yield
    except BrokenPipeError:  # the reader has what it wants, as with `| head`
        _drop_unwritten_output()
        sys.exit(_CLOSED_PIPE)
    except (fastmc.InputError, OSError, MemoryError) as error:
        with contextlib.suppress(OSError):  # the code must get out, even where the message cannot
            print(printable(f"fastmc: {_with_flag(str(error), options) or 'out of memory'}"), file=sys.stderr)
        _drop_unwritten_output()
        sys.exit(2 if isinstance(error, fastmc.InputError) else 1)


def _with_flag(message: str, options: Collection[str]) -> str:
    """The library's "max_iter must be ..." as "--max-iter must be ..."."""
    parameter, must, rest = message.partition(" must ")
    option = _OPTION_NAMES.get(parameter, parameter)
    return f"--{option.replace('_', '-')}{must}{rest}" if option in options else message


def _drop_unwritten_output() -> None:
    """Python would try it again at exit, and complain."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
