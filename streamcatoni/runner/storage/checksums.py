"""SQLite does not notice a changed bit within a value, so each value ends with its CRC-32."""

import sqlite3
from zlib import crc32

# The CRC-32 of any bytes followed by their own, least significant byte first.
_RESIDUE = 0x2144DF1C


def seal(data: bytes) -> bytearray:
    # The sqlite3 module binds a bytearray at once, but first looks for an adapter for bytes.
    return bytearray(data + crc32(data).to_bytes(4, "little"))


def unseal(sealed: object) -> bytes:
    """Return what was sealed, or raise as SQLite does for a damaged file."""
    if not isinstance(sealed, bytes) or crc32(sealed) != _RESIDUE:
        raise sqlite3.DatabaseError("a checksum does not match")
    return sealed[:-4]
