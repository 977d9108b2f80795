"""The command line. It parses arguments and prints results; the rest of the package does the work.

`--help` must answer at once, so no module here imports a numerical library at its top. The modules use the lazy
names of `fastmc`, or import inside a function.
"""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from fastmc.cli.commands import (
    cluster,
    demo,
    detect,
    doctor,
    evaluate,
    fit,
    info,
    predict,
    prepare,
    recommend,
    scores,
    simulate,
)
from fastmc.cli.exit_codes import EXIT_CODES_HELP, SIGNAL_EXIT_BASE
from fastmc.cli.registration import format_examples, register

# In the order of the help.
COMMANDS = [
    module.COMMAND
    for module in (demo, evaluate, fit, predict, recommend, cluster, scores, detect, simulate, prepare, info, doctor)
]

_EXAMPLES = ["demo", "info ratings.csv", "evaluate ratings.csv", "fit --help"]

app = typer.Typer(
    help="From one table of ratings: predict who will like what, discover groups, and catch fake ratings.",
    epilog=f"{format_examples(_EXAMPLES)}\n\n{EXIT_CODES_HELP}",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in COMMANDS:
    register(app, command)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib import metadata

        print(f"fastmc {metadata.version('fastmc')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    # Jobs keep BLAS to one thread. Without this, OpenBLAS starts one for each core as it loads, and they spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Turn SIGTERM into an exception. The stack then unwinds, and half-written files are removed.
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(SIGNAL_EXIT_BASE + signal_number))
    try:
        app(prog_name="fastmc")
    finally:
        gc.freeze()  # Python then exits without searching for reference cycles
