"""The `doctor` command."""

import platform
from typing import Annotated

import typer

from fastmc.cli.output import Output
from fastmc.cli.registration import Command

_LIBRARIES = "fastmc", "numpy", "scipy", "pandas", "pyarrow", "numba", "scikit-learn"
_NO_CACHE = "none, so each job compiles for itself. Set NUMBA_CACHE_DIR to a writable folder."


def doctor(
    output: Output,
    should_compile: Annotated[bool, typer.Option("--compile/--no-compile", help="Compile the kernels.")] = True,
) -> None:
    """Show the vector width, threads and cache, and compile all kernels in advance.

    Run it while building a container image, so that no job waits for the compiler.
    """
    from fastmc.cli import precompile

    _show_versions(output)
    _show_machine(output)
    cache = precompile.cache_folder()
    output.record(cache=cache)
    output.show(f"cache: {cache or _NO_CACHE}")
    if should_compile and cache:
        with output.progress("Compiling"):
            precompile.compile_all_kernels()
        n_compiled, n_cached = precompile.kernel_counts()
        output.record(n_compiled=n_compiled, n_cached=n_cached)
        output.show(f"kernels: {n_compiled} compiled now, {n_cached} found in the cache")


def _show_versions(output: Output) -> None:
    from importlib import metadata

    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
    output.record(versions=versions)
    output.show("versions: " + ", ".join(f"{name} {version}" for name, version in versions.items()))


def _show_machine(output: Output) -> None:
    from fastmc.kernels import processor
    from fastmc.runtime.memory import available_memory
    from fastmc.runtime.workers import Workers

    processor_name = processor.processor_name()
    vector_bits = processor.register_bits()
    n_threads = Workers().count
    free_bytes = available_memory()
    output.record(processor=processor_name, vector_bits=vector_bits, threads=n_threads, free_bytes=free_bytes)
    output.show(f"processor: {processor_name}, with {vector_bits}-bit vectors")
    output.show(f"threads: {n_threads}")
    output.show(f"memory: {free_bytes / 1e9:,.1f} GB free")


COMMAND = Command(doctor, preloads=["data.ratings"], examples=["doctor", "doctor --no-compile --json"])
