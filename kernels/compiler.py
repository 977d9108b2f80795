"""How kernels are compiled: at their first call, without the GIL, and into a cache if a folder is writable."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

from fastmc.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# LLVM's fast-math flags. nnan and ninf are left out, because the kernels compare with infinities.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp")

# Kernels allocate nothing. So they do without Numba's runtime (_nrt), whose reference counts would slow threads down.
_OPTIONS = {"error_model": "numpy", "fastmath": set(FAST_MATH), "no_cfunc_wrapper": True, "_nrt": False}


def _digest_of_sources() -> str:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    sources = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(sources).hexdigest()[:12]


_SOURCE_DIGEST = _digest_of_sources()


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
    # Numba's cache does not notice an edit to an imported file. With this in the name, any edit makes a new entry.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that its vectors stay in registers.

    Python still calls the plain function. With `numba.njit`, each constant argument would compile the helper again.
    """
    define_in_kernels(function, lambda *_: function)
    return function


def define_in_kernels(function: Callable[..., Any], choose: Callable[..., Any]) -> None:
    """Say what runs when a kernel calls `function`. `choose` gets the argument types, and returns a function."""
    overload(function, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(choose)
