"""How kernels are compiled: lazily, without the GIL, and cached where a folder is writable."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

from fastmc.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without nnan and ninf: the kernels compare against infinities.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp")

# Kernels allocate nothing, so they need no reference counts, which threads would contend for.
_OPTIONS = {"error_model": "numpy", "fastmath": set(FAST_MATH), "no_cfunc_wrapper": True, "_nrt": False}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
    # Numba's cache misses edits to an imported file, but it files entries under this name.
    function.__qualname__ += f"_{_EDITION}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: each process compiles for itself
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that its vectors stay in registers."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def formula(function: Function) -> Function:
    """As `inlined`, but a call from Python runs the plain function, so that it also works on NumPy arrays."""
    in_kernels(function)(lambda *_: function)
    return function


def in_kernels(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a chooser, which gets the types of a kernel's call to `function` and returns the code to run."""
    options = _OPTIONS | {"forceinline": True}
    return cast(Callable[..., Any], overload(function, jit_options=options, strict=False))
