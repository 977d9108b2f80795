"""The command line: argument parsing and printing, nothing else.

Help must come at once, so no module here imports a numerical library at its top. They reach the rest of the
package through the lazy names of `fastmc`, or by an import inside a function.
"""

import gc
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from fastmc.cli.command import examples, register
from fastmc.cli.commands import cluster, demo, detect, evaluate, fit, info, predict, prepare

# Each with the public names that it always uses. No command waits for another's libraries.
COMMANDS: dict[Callable[..., None], tuple[str, ...]] = {
    demo.demo: ("AttackDetector", "evaluate", "CDMC"),
    evaluate.evaluate: ("evaluate",),
    fit.fit: ("GS1MC",),
    predict.predict: ("load",),
    predict.recommend: ("load",),
    cluster.cluster: ("CDMC",),
    detect.detect: ("read_ratings", "AttackDetector"),
    detect.simulate: ("read_ratings", "simulate_attack"),
    prepare.prepare: ("prepare",),
    info.info: ("read_ratings",),
    info.doctor: ("Ratings",),
}

_EXIT_CODES = "Exit codes: 0 done, 1 the disk or memory failed, 2 bad input, 130 or 143 stopped, 141 pipe closed."

app = typer.Typer(
    help="From one table of ratings: predict who will like what, discover groups, and catch fake ratings.",
    epilog=f"{examples('demo', 'info ratings.csv', 'evaluate ratings.csv', 'fit --help')}\n\n{_EXIT_CODES}",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command, needs in COMMANDS.items():
    register(app, command, needs)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"fastmc {metadata.version('fastmc')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # As an exception, a request to stop unwinds the stack, which removes a half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="fastmc")
    finally:
        gc.freeze()  # spares the exit a search for cycles
