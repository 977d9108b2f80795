"""The command line: argument parsing and printing, nothing else."""

import gc
import signal
import sys

from fastmc.cli.commands import app
from fastmc.errors import InputError


def main() -> None:
    """Exit with 0, with 2 for bad input, or with 1 where the machine failed us."""
    # As an exception, a request to stop unwinds the stack, which removes a half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The libraries' objects live to the end. Searching them for cycles, on the way and at exit, takes half a second.
    gc.freeze()
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        print(f"fastmc: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()
