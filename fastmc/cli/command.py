"""What every command gets: groups of options, guarded files, examples in its help, and an exit code."""

import collections
import contextlib
import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import typer
from typer.core import TyperCommand

import fastmc
from fastmc.cli.output import Output, printable
from fastmc.cli.paths import check_paths, flag_of, named_paths
from fastmc.cli.startup import preload

_CLOSED_PIPE = 141  # as a shell reports SIGPIPE
_OPTION_NAMES = {
    "n_jobs": "threads",
    "random_state": "seed",
    "n_user_clusters": "user_clusters",
    "n_item_clusters": "item_clusters",
}


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of `--exclude a.csv --exclude b.csv`, the parser would silently keep the last."""
        with _printable_usage_errors():
            given = self.make_parser(ctx).parse_args(list(args))[2]
            for parameter, count in collections.Counter(given).items():
                if count > 1 and not getattr(parameter, "is_flag", False):
                    ctx.fail(f"{parameter.opts[0]} is given {count} times. Give it once, with commas in a list.")
            return super().parse_args(ctx, args)


@contextlib.contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """The parser quotes words that it cannot place, such as the names of files that a pattern gave."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "message"):  # the classes are Click's, or Typer's own, by Typer's release
            error.message = printable(error.message)
        raise


def register(app: typer.Typer, command: Callable[..., None], needs: Collection[str]) -> None:
    """Add a function to the app. `needs` are the public names that are worth loading before it runs.

    The lines of its docstring that begin with "fastmc " become the examples. Where it takes a dataclass, Typer
    sees the fields and the function gets the instance. One of those must be an `Output`.
    """
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in parameters.items() if dataclasses.is_dataclass(one.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [parameter for name, parameter in parameters.items() if name not in groups]
    flat += [field for group in fields.values() for field in group.values()]
    annotations = {parameter.name: parameter.annotation for parameter in flat}

    def run(**options: Any) -> None:
        with _exit_codes(annotations):
            preload(*needs)
            check_paths(list(named_paths(options, annotations)), options.get("force", False))
            built = {name: groups[name](**{field: options.pop(field) for field in fields[name]}) for name in groups}
            with _limited_threads(options.get("threads")):
                command(**built, **options)
            next(group for group in built.values() if isinstance(group, Output)).close()

    setattr(run, "__signature__", inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in flat]))  # noqa: B010
    run.__annotations__ = annotations
    text, *usages = (inspect.getdoc(command) or "").split("\nfastmc ")
    app.command(command.__name__, cls=_Command, help=text.strip(), epilog=examples(*usages))(run)


def examples(*usages: str) -> str:
    return "\n".join(["Examples:", *(f"  fastmc {usage}" for usage in usages)])


def _limited_threads(threads: int | None) -> contextlib.AbstractContextManager[None]:
    from fastmc.runtime.workers import default_jobs

    return default_jobs(threads)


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
        sys.exit(1 if isinstance(error, OSError | MemoryError) else 2)  # a refusal for memory is an InputError too


def _with_flag(message: str, options: Collection[str]) -> str:
    """The library's "max_iter must be ..." as "--max-iter must be ..."."""
    parameter, must, rest = message.partition(" must ")
    option = _OPTION_NAMES.get(parameter, parameter)
    return f"{flag_of(option)}{must}{rest}" if option in options else message


def _drop_unwritten_output() -> None:
    """Python would try it again at exit, and complain."""
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
