"""The commands that describe a file, and the machine."""

import contextlib
import platform
import zipfile
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import fastmc
from fastmc.cli.describing import fit_in_words, model_facts, ratings_facts, scale_facts
from fastmc.cli.options import LikeAt, RatingOptions, ScaleEnds, Threads, parse_like_at, refuse_options
from fastmc.cli.output import Output
from fastmc.cli.startup import preload

_LIBRARIES = "fastmc", "numpy", "scipy", "pandas", "pyarrow", "numba", "scikit-learn"


def info(
    files: Annotated[list[Path], typer.Argument(metavar="FILES...", help="Files of ratings, a store, or one model.")],
    output: Output,
    reading: RatingOptions,
    like_at: LikeAt = None,
    scale: ScaleEnds = None,
    threads: Threads = None,
) -> None:
    """Describe a file of ratings, a store or a model.

    For ratings, it shows how the other commands would read them.

    fastmc info ratings.csv
    fastmc info model.fastmc --json
    """
    if len(files) == 1 and _is_model(files[0]):
        refuse_options(reading, f"{files[0]} is a model")
        if like_at is not None or scale is not None:
            raise fastmc.InputError(f"{files[0]} is a model, with its own scale. Leave out --like-at and --scale.")
        preload("load")
        _tell_model(fastmc.load(files[0]), output)
    else:
        ratings = reading.read(files, threads, Output(quiet=True))
        _tell_store(ratings, output)
        _tell_ratings(ratings, parse_like_at(like_at), scale, output)


def doctor(
    output: Output,
    compiling: Annotated[bool, typer.Option("--compile/--no-compile", help="Compile the kernels.")] = True,
) -> None:
    """Show the vector width, threads and cache, and compile all kernels ahead.

    Run it while building a container image, so that no job waits for the compiler.

    fastmc doctor
    fastmc doctor --no-compile --json
    """
    from importlib import metadata

    from fastmc.cli import precompile
    from fastmc.kernels import processor
    from fastmc.runtime.memory import available_memory
    from fastmc.runtime.workers import Workers

    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in _LIBRARIES}
    cpu = processor.processor_name()
    bits = processor.register_bits()
    cache = precompile.cache_folder()
    threads, memory = Workers().count, available_memory()
    output.record(versions=versions, processor=cpu, vector_bits=bits, threads=threads, free_bytes=memory, cache=cache)
    output.say(f"versions: {', '.join(f'{name} {version}' for name, version in versions.items())}")
    output.say(f"processor: {cpu}, with {bits}-bit vectors\nthreads: {threads}\nmemory: {memory / 1e9:,.1f} GB free")
    output.say(f"cache: {cache or 'none, so each job compiles for itself. Set NUMBA_CACHE_DIR to a writable folder.'}")
    if compiling and cache:
        with output.progress("Compiling"):
            precompile.rehearse()
        compiled, cached = precompile.kernel_counts()
        output.record(n_compiled=compiled, n_cached=cached)
        output.say(f"kernels: {compiled} compiled now, {cached} found in the cache")


def _is_model(path: Path) -> bool:
    """Workbooks and SciPy's files are zip archives too. A damaged model is known by its name."""
    from fastmc.io.readers.input_files import input_files, named_store

    if named_store(path):
        return False
    for file in filter(Path.is_file, input_files(path)[:1]):
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            return "fastmc.json" in archive.namelist()
    return path.suffix.lower() == ".fastmc"


def _tell_model(model: "fastmc.GS1MC", output: Output) -> None:
    facts, has_history = model_facts(model), model.model_.history is not None
    is_spoiled = model.model_.is_spoiled
    output.record(model=facts | {"history": has_history, "spoiled": is_spoiled, "parameters": model.get_params()})
    output.say("A {estimator} model of {n_ratings:,} ratings by {n_users:,} users of {n_items:,} items".format(**facts))
    output.say(f"parameters: {model!r}\nscale: {model.scale_}\n{fit_in_words(model)}")
    if is_spoiled:
        from fastmc.factors.serialization.diverged import spoiled_error

        output.say(str(spoiled_error()))
    elif facts["estimator"] == "CDMC":  # `isinstance` would import it
        groups = cast("fastmc.CDMC", model)
        output.say(groups.summary())
        output.record(user_clusters=groups.cluster_sizes("user"), item_clusters=groups.cluster_sizes("item"))
    output.say(f"It {'holds' if has_history else 'does not hold'} who rated what.")


def _tell_store(ratings: "fastmc.Ratings", output: Output) -> None:
    from fastmc.io.readers.input_files import input_files
    from fastmc.io.store.stored_rows import StoredRows

    if isinstance(rows := ratings.by_user, StoredRows):
        size, has_times = sum(file.stat().st_size for file in input_files(rows.address.folder)), ratings.cells.has_times
        output.record(store=rows.address._asdict() | {"bytes": size, "times": has_times})
        output.say(f"A store of {size / 1e6:,.1f} MB, {'with' if has_times else 'without'} times")


def _tell_ratings(ratings: "fastmc.Ratings", like_at: Any, ends: tuple[float, float] | None, output: Output) -> None:
    import numpy as np

    from fastmc.data.scale import Scale

    facts = ratings_facts(ratings)
    output.say(ratings.summary())
    for kind, rows in ("user", ratings.by_user), ("item", ratings.by_item):
        least, median, most = np.quantile(rows.counts, (0, 0.5, 1), method="lower")
        facts[f"per_{kind}"] = {"least": least, "median": median, "most": most}
        output.say(f"ratings for each {kind}: {least:,} to {most:,}, median {median:,}")
    try:
        scale = Scale.of(ratings.values, ratings.value_counts, like_at, ends)
    except fastmc.InputError as error:  # the description helps to choose the options that it asks for
        output.say(f"scale: unclear. {error}")
        facts |= {"scale": None, "like_share": None}
    else:
        share = ratings.value_counts[scale.liked(ratings.values)].sum() / len(ratings)
        output.say(f"scale: {scale}\n{share:.1%} of the ratings are likes")
        facts |= {"scale": scale_facts(scale), "like_share": share}
    output.record(ratings=facts)
