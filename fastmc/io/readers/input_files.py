"""The files behind a path, a pattern or standard input, and their bytes."""

import contextlib
import glob
import io
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa

from fastmc.errors import InputError, shown
from fastmc.io.store.index import is_store
from fastmc.runtime.atomic import folder_entries
from fastmc.runtime.locations import FilePath, check_local
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers, spans

Paths = FilePath | Iterable[FilePath]
Columns = list[Any]  # Arrow arrays
Parsed = TypeVar("Parsed")

STANDARD_INPUT = "-"
LONGEST_LINE = 1 << 24
BLOCK_BYTES = 1 << 23  # a tenth of a second's work or so: Ctrl-C waits for a block

TOO_LARGE = "Make a store of the ratings with fastmc.prepare (fastmc prepare), or use a larger machine."

_BLOCKS_A_TURN = 32  # that are parsed before any is handed on
_HEAD_LINES, _HEAD_SIZE = 200, 1 << 21
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}


def are_paths(source: Any) -> bool:
    """Whether it names files or a store, and is no table in memory."""
    parts = source if isinstance(source, list | tuple) else [source]
    return all(isinstance(part, str | os.PathLike) for part in parts)


def input_files(path: Paths) -> list[Path]:
    """The files behind a path, a pattern, a list of them or a store, each once. Standard input is not among them."""
    if store := named_store(path):
        return folder_entries(store)
    return [Path(one) for one in expanded(path) if one != STANDARD_INPUT]


def named_store(path: Paths) -> Path | None:
    """The folder of a store, if that is all that `path` names."""
    first, *others = _listed(path)
    folder = Path(os.path.expanduser(first))  # noqa: PTH111 (Path's would raise)
    return folder if not others and is_store(folder) else None


def held(batches: Iterable[Columns], name: str) -> list[Columns]:
    """All of them in memory, where they need twice as much again to be sorted."""
    kept, size = [], 0
    for columns in batches:
        kept.append(columns)
        size += sum(column.nbytes for column in columns)
        if len(kept) % 16 == 0:
            check_memory(2 * size, f"Reading {name}", TOO_LARGE)
    return kept


def expanded(path: Paths) -> list[str]:
    """The names of the inputs, in the order of reading. A file of that very name goes before a pattern."""
    names: dict[str, str] = {}
    for part in _listed(path):
        for name in _matches(os.path.expanduser(part)):  # noqa: PTH111 (Path would make "./-" standard input)
            names.setdefault(os.path.realpath(name), name)
    return list(names.values())


def _listed(path: Paths) -> list[FilePath]:
    parts: list[Any] = [path]
    if isinstance(path, Sequence | Iterator | set) and not isinstance(path, str):
        parts = list(path)
    if not parts:
        raise InputError("The list of files is empty.")
    for part in parts:
        if not isinstance(part, str | os.PathLike):
            raise InputError(
                f"Expected the path of a file, not {type(part).__name__}. For a frame, use Ratings.from_frame."
            )
        check_local(part)
    return parts


def _matches(name: str) -> list[str]:
    if os.path.isdir(name):  # noqa: PTH112
        if is_store(Path(name)):
            raise InputError(f"{name} is a store, which can stand only for ratings, and only by itself. Name files.")
        raise InputError(f"{name} is a folder. Name a file, or a pattern such as {shown(str(Path(name, '*.csv')))}.")
    if name == STANDARD_INPUT or os.path.exists(name):  # noqa: PTH110
        return [name]
    found = [one for one in glob.glob(name, recursive=True) if Path(one).is_file()]  # noqa: PTH207
    if not found:
        raise InputError(f"{name}: {'no file matches' if glob.escape(name) != name else 'there is no such file'}.")
    # part-9 comes before part-10: the order settles repeated pairs.
    return sorted(found, key=lambda one: (re.sub(r"\d+", lambda digits: digits[0].zfill(24), one), one))


@dataclass(frozen=True)
class InputFile:
    """A file, perhaps compressed, that can be read several times."""

    name: str
    content: Any  # a path, or an Arrow buffer
    encoding: str = "utf-8"
    unit: str = "line"  # what a message calls a line of it
    spool: Path | None = None  # a scratch folder, where the reader holds no more than some batches in memory

    @classmethod
    def named(cls, name: str, encoding: str, spool: Path | None = None) -> "InputFile":
        """Standard input and pipes are held, as they can be read only once."""
        try:
            "".encode(encoding)  # unlike `codecs.lookup`, it refuses those that are not for text
        except LookupError:
            raise InputError(
                f"There is no encoding called {shown(encoding)}. Try utf-8, utf-16, cp1252 or latin-1."
            ) from None
        if name == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError('"-" stands for standard input, and nothing is piped in. Name a file.')
            return cls("standard input", None, encoding, spool=spool).holding(sys.stdin.buffer)
        file = cls(name, Path(name), encoding, spool=spool)
        if Path(name).is_file():
            return file
        with file.naming_faults():
            pipe = Path(name).open("rb")  # noqa: SIM115 (a full disk is no fault of the pipe)
        with pipe:
            return file.holding(pipe)

    def holding(self, stream: BinaryIO) -> "InputFile":
        """With these bytes for its content, in the spool or else in memory."""
        if self.spool is None:
            return replace(self, content=_held(stream, self.name))
        with tempfile.NamedTemporaryFile(dir=self.spool, delete=False) as copy:
            shutil.copyfileobj(stream, copy, BLOCK_BYTES)
        return replace(self, content=Path(copy.name))

    @contextlib.contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Faults in the file's bytes become errors that name it."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self.encoding} text. "
                "Name its encoding with encoding= (--encoding), such as cp1252 or utf-16."
            ) from error
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name} cannot be read: {error}") from error

    def stream(self) -> Any:
        """The bytes, unpacked."""
        with pa.input_stream(self.content, None) as raw:
            start = raw.read(10)
        compression = next((name for name, signature in _COMPRESSIONS.items() if re.match(signature, start)), None)
        return pa.input_stream(self.content, compression)

    def seekable(self) -> Any:
        """The bytes, unpacked, for a reader that jumps about in them."""
        if (stream := self.stream()).seekable():
            return stream
        with stream:
            return pa.BufferReader(_held(stream, self.name))

    def start(self) -> bytes:
        with self.stream() as stream:
            return bytes(stream.read(64))

    def lines(self, skipped_bytes: int = 0, skipped_lines: int = 0) -> Iterator[str]:
        """The lines that follow some bytes of UTF-8, which hold `skipped_lines`."""
        with self._utf8(skipped_bytes) as stream, io.TextIOWrapper(stream, "utf-8", newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), skipped_lines + 1):
                if len(line) > LONGEST_LINE:
                    raise InputError(f"{self.where(number)} is over the limit of {LONGEST_LINE:,} characters.")
                yield line

    def head(self) -> list[str]:
        """The first lines, from which the layout is read."""
        lines, size = [], 0
        for line in itertools.islice(self.lines(), _HEAD_LINES):
            if "\0" in line:
                raise InputError(
                    f"{self.name} holds NUL bytes: it is no {self.encoding} text. "
                    "Name its encoding with encoding= (--encoding), such as utf-16."
                )
            lines.append(line)
            if (size := size + len(line)) > _HEAD_SIZE and len(lines) > 8:
                break
        return lines

    def blocks(self, skipped_bytes: int = 0) -> Iterator[memoryview]:
        """The text in UTF-8, in blocks of whole lines."""
        with self._utf8(skipped_bytes) as stream:
            rest = b""
            while more := stream.read(BLOCK_BYTES):
                block = rest + more
                end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1  # never between the two
                if len(rest := block[end:]) > LONGEST_LINE:
                    raise InputError(f"{self.name} has a line that is over the limit of {LONGEST_LINE:,} characters.")
                if end:
                    yield memoryview(block)[:end]
            if rest:
                yield memoryview(rest + b"\n")

    def parsed(
        self, parse: Callable[[memoryview], Parsed | None], skipped_bytes: int, workers: Workers
    ) -> Iterator[Parsed | None]:
        """Each block parsed, in order, up to the first that gives None. A thread holds one block at a time."""
        blocks, lock = enumerate(self.blocks(skipped_bytes)), threading.Lock()
        failed = threading.Event()

        def parse_next(_: int) -> dict[int, Parsed | None]:
            with lock:
                number, block = (0, None) if failed.is_set() else next(blocks, (0, None))
            if block is None:
                return {}
            if (columns := parse(block)) is None:
                failed.set()
            return {number: columns}

        turn = range(max(_BLOCKS_A_TURN, 2 * workers.count))
        while results := dict(pair for found in workers.map(parse_next, turn) for pair in found.items()):
            for number in sorted(results):
                yield (columns := results.pop(number))
                if columns is None:
                    return

    def n_lines(self, start: int, stop: int) -> int:
        """The number of lines in the first blocks of `blocks(start)`, of which one ends at `stop`."""
        count, blocks = 0, self.blocks(start)
        while start < stop:
            block = bytes(next(blocks))
            count += block.count(b"\n") + (block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0)
            start += len(block)
        return count

    def where(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line:,}"

    @contextlib.contextmanager
    def _utf8(self, skipped_bytes: int) -> Iterator[Any]:
        with self.stream() as raw:
            stream = pa.transcoding_input_stream(raw, self.encoding, "utf-8")
            for span in spans(skipped_bytes, BLOCK_BYTES):
                stream.read(span.stop - span.start)
            yield stream


def _held(stream: BinaryIO, name: str) -> Any:
    copy = pa.BufferOutputStream()
    while block := stream.read(BLOCK_BYTES):
        check_memory(copy.tell(), f"Holding {name}", "Save it as a plain file, and name that.")
        copy.write(block)
    return copy.getvalue()
