"""Imports the libraries quickly. Importing takes most of a small command's time."""

import gc
import importlib


def preload(*modules: str) -> None:
    """Import these modules of fastmc, and hide their objects from the garbage collector.

    Those objects live until the process ends, so searching them for reference cycles would waste half a second.
    """
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(f"fastmc.{module}")
        gc.freeze()
    finally:
        gc.enable()
