"""Reading and writing the gate's files."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from perfgate.errors import PerfgateError
from perfgate.model.redaction import redacted

T = TypeVar("T")

FORMAT = 1
MAX_FILE_BYTES = 256 << 20
MAX_NESTING = 32
# A few bytes of text can become hundreds in memory, so a file's size alone bounds nothing.
MAX_OBJECTS = 1_000_000
MAX_VALUES = 12_000_000
MAX_LINES = 2_000_000
MAX_CASES = 250_000

_BRACKETS = bytes.maketrans(b"{}", b"[]")
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[]{}'))


class _Versioned(msgspec.Struct):
    format: int


@contextlib.contextmanager
def within_memory(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise PerfgateError(f"there is not enough memory to read {name}; split it, or allow more memory") from None


def require_few_values(text: str, name: str) -> None:
    """Counted without parsing, by their punctuation."""
    for noun, count, most in (
        ("objects", text.count("{"), MAX_OBJECTS),
        ("values", text.count(",") + text.count("["), MAX_VALUES),
    ):
        if count > most:
            raise PerfgateError(f"{name} has more than {most:,} {noun}, the most that perfgate reads; split it")


def decode_text(data: bytes, name: str) -> str:
    """A compressed file is unpacked. The text is UTF-8, unless a byte-order mark says otherwise."""
    import webencodings
    from xopen import xopen  # late: it takes a tenth of a second to import

    try:
        with xopen(io.BytesIO(data), "rb", threads=0) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except MemoryError:
        raise
    except Exception as error:  # each decompressor has an exception of its own
        raise PerfgateError(f"{name} is a compressed file that is cut short or damaged: {error}") from None
    if len(data) > MAX_FILE_BYTES:
        raise PerfgateError(f"{name} unpacks to more than {MAX_FILE_BYTES >> 20} MiB, the most that perfgate reads")
    try:
        return str(webencodings.decode(data, "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        raise PerfgateError(f"{name} is not text (bad byte at offset {error.start}); save it as UTF-8") from None


def read_text(path: Path) -> str:
    with within_memory(str(path)):
        return decode_text(_read_bytes(path), str(path))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # zero for a pipe
            data = b"" if size > MAX_FILE_BYTES else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PerfgateError(f"cannot read {path}: {error.strerror}; check the path") from None
    if max(size, len(data)) > MAX_FILE_BYTES:
        raise PerfgateError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the most that perfgate reads")
    return data


def is_nested_too_deeply(text: str) -> bool:
    """Of JSON, without parsing it."""
    outline = (
        text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"").translate(_BRACKETS, _OTHER_BYTES)
    )
    outline = re.sub(rb'"[^"]*"', b"", outline.replace(b'""', b""))
    for depth in range(MAX_NESTING):
        if b"[" * (MAX_NESTING + 1 - depth) in outline:
            return True
        outline = outline.replace(b"[]", b"")  # the innermost level
    return b"[]" in outline


def decode_json(text: str, kind: type[T], name: str, remedy: str) -> T:
    """Decode and validate a file that carries a format version."""
    with within_memory(name):
        require_few_values(text, name)
        return _decode_json(text, kind, name, remedy)


def _decode_json(text: str, kind: type[T], name: str, remedy: str) -> T:
    try:
        if is_nested_too_deeply(text):
            raise msgspec.DecodeError(f"it is nested too deeply, past {MAX_NESTING} levels")
        with contextlib.suppress(msgspec.ValidationError):
            record: Any = msgspec.json.decode(text, type=kind)
            if record.format == FORMAT:
                return cast(T, record)
        version = msgspec.json.decode(text, type=_Versioned).format  # another version explains any other fault
        if version != FORMAT:
            raise PerfgateError(f"{name} has format {version}, and this perfgate reads {FORMAT}; upgrade perfgate")
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        cause = "it holds merge conflict markers" if "\n<<<<<<< " in f"\n{text}" else str(error)
    raise PerfgateError(f"{name} is broken: {cause if text.strip() else 'it is empty'}; {remedy}")


def require_writable(*paths: Path | None) -> None:
    """Fail now, not after a long measurement."""
    for path in filter(None, paths):
        folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
        if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
            raise PerfgateError(f"cannot write {path}; name a file in a writable folder")


def require_inside(root: Path, name: str | os.PathLike[str]) -> Path:
    """For a file that perfgate names itself: a link in the repository must not turn it into another of the user's."""
    target = Path(os.path.realpath(root / name))
    if not target.is_relative_to(os.path.realpath(root)) or (root / name).is_symlink():
        raise PerfgateError(f"cannot write {name}: a link leads from there to {target}; replace the link with a copy")
    return root / name


def encode_json(value: object) -> str:
    """All JSON that leaves the gate is made here."""
    return msgspec.json.encode(redacted(value)).decode()


def write_json(path: Path, record: msgspec.Struct) -> None:
    write_text(path, encode_json(record) + "\n")


def write_text(path: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(data)
        else:
            replace_file(path, data)
    except OSError as error:
        raise PerfgateError(f"cannot write {path}: {error.strerror}") from None


def replace_file(path: Path, data: bytes) -> None:
    """In one step, so that an interruption or a power cut leaves either the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.unlink(missing_ok=True)  # it may be a link
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
