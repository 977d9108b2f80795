"""Importing the libraries, which takes most of a small command's time."""

import gc

import fastmc


def preload(*names: str) -> None:
    """Import what these public names need.

    A library's objects live to the end. Searching them for cycles, while they load and later, takes half a second.
    """
    gc.disable()
    try:
        for name in names:
            getattr(fastmc, name)
        gc.freeze()
    finally:
        gc.enable()
