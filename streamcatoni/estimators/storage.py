"""The envelope of what is serialised: MessagePack with a kind, a version and a checksum."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from streamcatoni.checks import Floats

T = TypeVar("T")
Migration = Callable[[dict[str, Any]], dict[str, Any]]


class _Envelope(msgspec.Struct, array_like=True):
    kind: str
    version: int
    body: bytes
    checksum: int


@dataclass(frozen=True)
class Format(Generic[T]):
    """A stored format: today's schema, and the way to it from every earlier version.

    Attributes
    ----------
    migrations
        The first takes a decoded document from version 1 to 2, the next from 2 to 3, and so on.
    """

    kind: str
    schema: type[T]
    migrations: Sequence[Migration] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def pack(self, body: T) -> bytes:
        encoded = msgspec.msgpack.encode(body)
        envelope = _Envelope(self.kind, self.version, encoded, zlib.crc32(encoded))
        return msgspec.msgpack.encode(envelope)

    def unpack(self, data: bytes) -> T:
        """Decode what this release or an earlier one packed, or raise ValueError."""
        kind = self.kind
        try:
            envelope = msgspec.msgpack.decode(data, type=_Envelope)
            if envelope.kind != kind:
                raise ValueError(f"these bytes hold a serialised {envelope.kind}, not a {kind}")
            steps = migrations_from(kind, envelope.version, self.migrations)
            if zlib.crc32(envelope.body) != envelope.checksum:
                raise ValueError(f"this serialised {kind} is damaged: its checksum does not match")
            document = msgspec.msgpack.decode(envelope.body)
            for step in steps:
                document = step(document)
            return msgspec.convert(document, self.schema)
        except (msgspec.DecodeError, UnicodeError, RecursionError, LookupError) as error:
            raise ValueError(f"these bytes are not a serialised {kind}: {error}") from None


def migrations_from(kind: str, version: int, migrations: Sequence[T]) -> Sequence[T]:
    """The steps that bring a stored version up to date. One that is not known is refused."""
    newest = len(migrations) + 1
    if not 1 <= version <= newest:
        advice = "upgrade streamcatoni" if version > newest else "it is damaged"
        raise ValueError(
            f"this {kind} has format version {version}, and this streamcatoni reads versions up "
            f"to {newest}: {advice}"
        )
    return migrations[version - 1 :]


def floats_to_bytes(values: Any) -> bytes:
    """Little-endian doubles."""
    return np.asarray(values, dtype="<f8").tobytes()


def floats_from_bytes(data: bytes) -> Floats:
    """The inverse of `floats_to_bytes`."""
    return np.frombuffer(data, dtype="<f8").astype(np.float64)
