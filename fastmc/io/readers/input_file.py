"""One input file, perhaps compressed, as bytes, lines or blocks."""

import codecs
import contextlib
import io
import itertools
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa

from fastmc.errors import InputError, StorageError, shown
from fastmc.io.readers.input_paths import STANDARD_INPUT
from fastmc.runtime.locations import arrow_source, as_place
from fastmc.runtime.memory import check_memory
from fastmc.runtime.remote_path import RemotePath
from fastmc.runtime.workers import Workers, spans

Parsed = TypeVar("Parsed")

BYTE_ORDER_MARK = "\ufeff"
BLOCK_BYTES = 1 << 23  # about a tenth of a second's work; Ctrl-C waits for a block

_FIRST_BYTES = 64  # from which the format is found
_BYTES_PER_REQUEST = 1 << 21  # at least, on object storage; more would be wasted where only the head is read
_MAX_LINE_LENGTH = 1 << 24
_BLOCKS_PER_ROUND = 32  # that are parsed before any is handed on; more keep the threads busier, and take more memory
_HEAD_LINES = 200  # from which the layout is found
_MAX_HEAD_LINES = 2000  # with the comments
_HEAD_CHARACTERS = 1 << 21  # long lines end the head early,
_MIN_HEAD_LINES = 9  # but not before this many
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}


@dataclass(frozen=True)
class InputFile:
    """A file, perhaps compressed, that can be read several times."""

    name: str
    content: Any  # a place, or an Arrow buffer
    encoding: str = "utf-8"
    unit: str = "line"  # what a message calls a line of it
    spool: Path | None = None  # a scratch folder; with it, the reader holds only a few batches in memory
    n_skipped_bytes: int = 0  # the rows in them are left out; see `can_resume_at`

    @classmethod
    def from_name(cls, name: str, encoding: str, spool: Path | None = None) -> "InputFile":
        """Standard input and pipes are copied, since they can be read only once."""
        try:
            "".encode(encoding)  # unlike `codecs.lookup`, it refuses those that are not for text
        except LookupError:
            raise InputError(
                f"There is no encoding called {shown(encoding)}. Try utf-8, utf-16, cp1252 or latin-1."
            ) from None
        if name == STANDARD_INPUT:
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError('"-" stands for standard input, and nothing is piped in. Name a file.')
            return cls("standard input", None, encoding, spool=spool).with_content(sys.stdin.buffer)
        file = cls(name, as_place(name), encoding, spool=spool)
        if isinstance(file.content, RemotePath) or file.content.is_file():
            return file
        with file.naming_errors():
            pipe = Path(name).open("rb")  # noqa: SIM115 (a full disk is no fault of the pipe)
        with pipe:
            return file.with_content(pipe)

    def with_content(self, stream: BinaryIO) -> "InputFile":
        """This file with a copy of the stream as its content, in the spool or else in memory."""
        if self.spool is None:
            return replace(self, content=_read_into_memory(stream, self.name))
        with tempfile.NamedTemporaryFile(dir=self.spool, delete=False) as copy:
            shutil.copyfileobj(stream, copy, BLOCK_BYTES)
        return replace(self, content=Path(copy.name))

    @contextlib.contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Turn errors in the file's bytes into messages that name the file."""
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {self.encoding} text. "
                "Name its encoding with encoding= (--encoding), such as cp1252 or utf-16."
            ) from error
        except StorageError:
            raise
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name} cannot be read: {error}") from error

    def stream(self) -> Any:
        """The bytes, unpacked."""
        buffer_size = _BYTES_PER_REQUEST if isinstance(self.content, RemotePath) else None
        return pa.input_stream(arrow_source(self.content), self._compression, buffer_size)

    def seekable(self) -> Any:
        """The bytes, unpacked, for a reader that needs random access."""
        if self._compression is None:
            return pa.input_stream(arrow_source(self.content), None)
        with self.stream() as stream:
            return pa.BufferReader(_read_into_memory(stream, self.name))

    def first_bytes(self) -> bytes:
        if self._compression is None:
            return self._raw_start
        with self.stream() as stream:
            return bytes(stream.read(_FIRST_BYTES))

    def can_resume_at(self, offset: int) -> bool:
        """Whether the rows after so many bytes of the file can be read by themselves."""
        if self._compression is not None or codecs.lookup(self.encoding).name != "utf-8":
            return False
        with self.seekable() as stream:
            return b"\n" in stream.read_at(2, offset - 1) or stream.read_at(2, offset) == b"\r\n"

    def lines(self, skipped_bytes: int = 0, skipped_lines: int = 0) -> Iterator[str]:
        """The lines after the first `skipped_bytes` of UTF-8. Those bytes hold `skipped_lines` lines."""
        with self._utf8(skipped_bytes) as stream, io.TextIOWrapper(stream, "utf-8", newline="") as text:
            lines = iter(lambda: text.readline(_MAX_LINE_LENGTH + 1), "")
            for number, line in enumerate(lines, skipped_lines + 1):
                if len(line) > _MAX_LINE_LENGTH:
                    raise InputError(f"{self.where(number)} is over the limit of {_MAX_LINE_LENGTH:,} characters.")
                yield line

    def head(self) -> list[str]:
        """The first lines, from which the layout is read."""
        lines = []
        n_characters = 0
        n_marked = 0  # comments may be many, so they do not count
        for line in itertools.islice(self.lines(), _MAX_HEAD_LINES):
            if "\0" in line:
                raise InputError(
                    f"{self.name} holds NUL bytes: it is not {self.encoding} text. "
                    "Name its encoding with encoding= (--encoding), such as utf-16."
                )
            lines.append(line)
            n_characters += len(line)
            n_marked += line.startswith(("#", "%"))
            is_long = n_characters > _HEAD_CHARACTERS and len(lines) >= _MIN_HEAD_LINES
            if is_long or len(lines) - n_marked == _HEAD_LINES:
                break
        return lines

    def blocks(self, skipped_bytes: int = 0) -> Iterator[memoryview]:
        """The text in UTF-8, in blocks of whole lines."""
        with self._utf8(skipped_bytes) as stream:
            rest = b""
            while more := stream.read(BLOCK_BYTES):
                block = rest + more
                end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1  # never inside a "\r\n"
                rest = block[end:]
                if len(rest) > _MAX_LINE_LENGTH:
                    raise InputError(
                        f"{self.name} has a line that is over the limit of {_MAX_LINE_LENGTH:,} characters."
                    )
                if end:
                    yield memoryview(block)[:end]
            if rest:
                yield memoryview(rest + b"\n")

    def parse_blocks(
        self, parse: Callable[[memoryview], Parsed | None], skipped_bytes: int, workers: Workers
    ) -> Iterator[Parsed | None]:
        """Parse the blocks on threads, and yield the results in order, up to the first None."""
        blocks = enumerate(self.blocks(skipped_bytes))
        lock = threading.Lock()
        has_failed = threading.Event()
        results: dict[int, Parsed | None] = {}

        def parse_next(_: int) -> None:
            with lock:  # a thread reads a block only when it can parse it, which bounds the memory
                numbered_block = None if has_failed.is_set() else next(blocks, None)
            if numbered_block is not None:
                number, block = numbered_block
                results[number] = parse(block)
                if results[number] is None:
                    has_failed.set()

        while True:
            workers.map(parse_next, range(max(_BLOCKS_PER_ROUND, 2 * workers.count)))
            if not results:
                return
            for number in sorted(results):
                result = results.pop(number)
                yield result
                if result is None:
                    return

    def count_lines(self, start: int, stop: int) -> int:
        """The number of lines between two byte offsets."""
        count = 0
        blocks = self.blocks(start)
        while start < stop:
            block = bytes(next(blocks)[: stop - start])
            count += block.count(b"\n")
            if b"\r" in block:
                count += block.count(b"\r") - block.count(b"\r\n")
            start += len(block)
        return count

    def where(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line:,}"

    @cached_property
    def _raw_start(self) -> bytes:
        with pa.input_stream(arrow_source(self.content), None) as raw:
            return bytes(raw.read(_FIRST_BYTES))

    @property
    def _compression(self) -> str | None:
        return next((name for name, signature in _COMPRESSIONS.items() if re.match(signature, self._raw_start)), None)

    @contextlib.contextmanager
    def _utf8(self, skipped_bytes: int) -> Iterator[Any]:
        with self.stream() as raw:
            stream = pa.transcoding_input_stream(raw, self.encoding, "utf-8")
            for span in spans(skipped_bytes, BLOCK_BYTES):
                stream.read(span.stop - span.start)
            yield stream


def _read_into_memory(stream: BinaryIO, name: str) -> Any:
    copy = pa.BufferOutputStream()
    while block := stream.read(BLOCK_BYTES):
        check_memory(copy.tell(), f"Holding {name}", "Save it as a plain file, and name that.")
        copy.write(block)
    return copy.getvalue()
