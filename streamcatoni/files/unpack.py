"""Turning any input into a plain file that can be read in parallel and more than once."""

import bz2
import gzip
import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamcatoni.checks import listing
from streamcatoni.files.progress import progress_bar

# An encrypted archive raises RuntimeError.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def _open_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise ValueError(f"the archive must hold one file, but holds [{listing(names)}]")
        return archive.open(names[0])


# By signature, because standard input has no suffix. Each of these notices a cut-off stream.
_OPENERS: dict[tuple[bytes, ...], Callable[[Path], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\x28\xb5\x2f\xfd",): lambda path: pa.input_stream(str(path), compression="zstd"),
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
    (b"PK\x03\x04",): _open_zip,
}


def first_bytes(path: Path) -> bytes:
    """Enough of a file to tell its kind."""
    with path.open("rb") as stream:
        return stream.read(4096)


def is_workbook(path: Path) -> bool:
    """Whether a spreadsheet program saved the file in a format of its own."""
    start = first_bytes(path)
    if start.startswith(b"PK\x03\x04"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return bool({"[Content_Types].xml", "mimetype"} & set(archive.namelist()))
    return start.startswith(b"\xd0\xcf\x11\xe0")


def plain_file(file: str | Path, encoding: str | None, scratch: Path) -> Path:
    """`file` itself, or an uncompressed UTF-8 copy in `scratch`. "-" is standard input."""
    path = Path(file).absolute()
    if file == "-":
        path = _copy(sys.stdin.buffer, scratch / "input")
    elif not path.is_file():
        with path.open("rb") as pipe:
            path = _copy(pipe, scratch / "input")
    start = first_bytes(path)
    for signatures, opener in _OPENERS.items():
        if start.startswith(signatures) and not is_workbook(path):
            try:
                with opener(path) as packed:
                    path = _copy(packed, scratch / "unpacked")
            except _DAMAGE as error:
                raise ValueError(f"cannot be unpacked: {error}") from error
    if encoding is not None and not is_workbook(path):
        try:
            with path.open(encoding=encoding, newline="") as text:
                path = scratch / "decoded"
                with path.open("w", encoding="utf-8", newline="") as copy:
                    shutil.copyfileobj(text, copy)
        except LookupError:
            raise ValueError(f"there is no encoding {encoding!r}; try cp1252 or utf-16") from None
    return path


def _copy(stream: Any, path: Path) -> Path:
    with progress_bar("Unpacking"), path.open("wb") as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
    return path
