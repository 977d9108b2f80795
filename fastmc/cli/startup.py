"""Imports the libraries quickly. Importing takes most of a small command's time."""

import gc
import importlib

# New objects between two searches for reference cycles. Numba makes millions as it loads or compiles a kernel, and
# Python's default of 700 then wastes a tenth of the time.
_COLLECTION_THRESHOLD = 50_000


def preload(*modules: str) -> None:
    """Import these modules of fastmc, and hide their objects from the garbage collector.

    Those objects live until the process ends, so searching them for reference cycles would waste half a second.
    """
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(f"fastmc.{module}")
        gc.freeze()
        gc.set_threshold(_COLLECTION_THRESHOLD)
    finally:
        gc.enable()
