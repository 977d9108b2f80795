"""Adds a command to the Typer app, with what all commands share: option groups, file checks and exit codes."""

import collections
import contextlib
import dataclasses
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import typer
from typer.core import TyperCommand

from fastmc.cli.exit_codes import exit_on_failure
from fastmc.cli.paths import check_paths, named_paths, with_addresses
from fastmc.cli.startup import preload
from fastmc.cli.terminal import printable

_AFTER_SCHEME = re.compile(r"(?<=://)[^\s'\")]+")


@dataclass(frozen=True)
class Command:
    """A command of the command line.

    The function gives the command its name, its help text and its options. A parameter whose type is a dataclass
    is an option group: the user sees each field as an option, and the function gets an instance. Every function
    has the group `output`, which is an `Output`.
    """

    function: Callable[..., None]
    preloads: Sequence[str]  # the modules of fastmc that it always uses; it waits for no other command's libraries
    examples: Sequence[str]  # command lines, without the leading "fastmc"

    @property
    def name(self) -> str:
        return self.function.__name__


def register(app: typer.Typer, command: Command) -> None:
    parameters = _flat_parameters(command.function)
    annotations = {parameter.name: parameter.annotation for parameter in parameters}

    def run(**options: Any) -> None:
        with exit_on_failure(annotations):
            preload(*command.preloads)
            options = {name: with_addresses(value) for name, value in options.items()}
            paths = list(named_paths(options, annotations))
            check_paths(paths, force=bool(options.get("force")), append=bool(options.get("append")))
            _run_with_groups(command.function, options)

    # Typer reads the options from the signature.
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = annotations
    help_text = inspect.getdoc(command.function)
    app.command(command.name, cls=_StrictParser, help=help_text, epilog=format_examples(command.examples))(run)


def format_examples(examples: Iterable[str]) -> str:
    return "\n".join(["Examples:", *(f"  fastmc {example}" for example in examples)])


def _option_groups(function: Callable[..., None]) -> dict[str, Any]:
    """The dataclass of each parameter that is an option group."""
    return {
        name: parameter.annotation
        for name, parameter in inspect.signature(function).parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }


def _flat_parameters(function: Callable[..., None]) -> list[inspect.Parameter]:
    """The function's plain parameters, and then the fields of its option groups."""
    groups = _option_groups(function)
    parameters = [parameter for name, parameter in inspect.signature(function).parameters.items() if name not in groups]
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()
    return [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]


def _run_with_groups(function: Callable[..., None], options: dict[str, Any]) -> None:
    from fastmc.runtime.workers import default_jobs

    arguments = dict(options)
    for name, group in _option_groups(function).items():
        fields = {field: arguments.pop(field) for field in inspect.signature(group).parameters}
        arguments[name] = group(**fields)
    with default_jobs(options.get("threads")):
        function(**arguments)
    arguments["output"].close()


class _StrictParser(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a repeated option. Of `--exclude a.csv --exclude b.csv`, Typer would silently keep the last."""
        with _printable_usage_errors():
            _, _, given_parameters = self.make_parser(ctx).parse_args(list(args))
            for parameter, count in collections.Counter(given_parameters).items():
                if count > 1 and not getattr(parameter, "is_flag", False):
                    ctx.fail(f"{parameter.opts[0]} is given {count} times. Give it once, with commas in a list.")
            return super().parse_args(ctx, args)


@contextlib.contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """The parser quotes the words that it does not expect. They may hold control characters, or an address's secret."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "message"):  # the class is Click's or Typer's own, depending on Typer's version
            error.message = printable(_AFTER_SCHEME.sub("...", error.message))
        raise
