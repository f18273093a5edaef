"""Inflating a piece. No proof rests on this: whatever comes out is what is checked."""

import zlib

import numpy as np

from mwpy_apps.common.compiling import compiled
from mwpy_apps.footballpool.statements import Array, Rejected, require

_BYTES_AT_ONCE = 2**16
_MODULUS, _RUN = 65_521, 2048  # A run's sums fit 31 bits.


def inflate(piece: bytes, buffer: Array) -> Array:
    """Fill the start of `buffer` from exactly one zlib stream, and return that part.

    The header and the checksum are tested here, since zlib's own checksum would be a fifth of the
    check of a stored piece.
    """
    require(len(piece) >= 6, "the piece is cut short")
    header = int.from_bytes(piece[:2])
    require(header & 0x8F20 == 0x0800 and header % 31 == 0, "the piece has no zlib header")
    inflater, source = zlib.decompressobj(-zlib.MAX_WBITS), memoryview(piece)[2:-4]
    filled, checksum = 0, 1
    for start in range(0, len(source), _BYTES_AT_ONCE):
        room = len(buffer) - filled
        try:
            more = inflater.decompress(source[start : start + _BYTES_AT_ONCE], room + 1)
        except zlib.error as error:
            raise Rejected(f"the piece is damaged: {error}") from None
        require(len(more) <= room and not inflater.unused_data, "the piece is too long")
        new = buffer[filled : filled + len(more)]
        new.data[:] = more
        filled, checksum = filled + len(more), _adler32(new, checksum)
    require(inflater.eof, "the piece is cut short")
    require(checksum == int.from_bytes(piece[-4:]), "the piece is damaged: its checksum is wrong")
    return buffer[:filled]


@compiled
def _adler32(data: Array, checksum: int) -> int:
    low, high = checksum & 0xFFFF, checksum >> 16
    for start in range(0, len(data), _RUN):
        run = data[start : start + _RUN]
        plain = weighted = np.int32(0)
        for place in range(len(run)):
            plain = np.int32(plain + run[place])
            weighted = np.int32(weighted + (len(run) - place) * run[place])
        high = (high + len(run) * low + int(weighted)) % _MODULUS
        low = (low + int(plain)) % _MODULUS
    return high << 16 | low
