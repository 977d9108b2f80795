"""Imports the libraries quickly. Importing takes most of a small command's time."""

import gc

import fastmc


def preload(*names: str) -> None:
    """Import the modules behind these public names, and hide their objects from the garbage collector.

    Those objects live until the process ends, so searching them for reference cycles would waste half a second.
    """
    gc.disable()
    try:
        for name in names:
            getattr(fastmc, name)
        gc.freeze()
    finally:
        gc.enable()
