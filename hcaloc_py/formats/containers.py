"""Where a sound file's samples really lie.

libsndfile drops the samples past a stale or wrapped size, and opens a file that was cut short as if it were whole.
It tells of neither, so the sizes are checked here against the file itself.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

# What SoX (AIFF, WAV), GStreamer, arecord and FFmpeg write for a size that they cannot know. Some round it down to
# a whole sample of every channel, and some take the header off it.
_PLACEHOLDERS = (0x7F000000, 0x7FFFF000, 0x7FFF0000, 2**31, 2**32, 2**63, 2**64)
_HEADER_BYTES = 128
_TAIL_BYTES = 2**16  # searched for metadata and padding
_METADATA = re.compile(rb"LIST|list|id3 |ID3[ \2-\4]|bext|iXML|cue |JUNK|junk|guan|wamd|_PMX|MARK|ANNO|COMT|APPL")
_ID3V1_BYTES = 128


@dataclass(frozen=True)
class _Chunking:
    first: int  # the byte at which the first chunk starts
    header: struct.Struct  # a chunk's name and size
    alignment: int
    counted: int = 0  # bytes of its own header that a chunk's size includes


_RIFF = _Chunking(12, struct.Struct("<4sI"), 2)
_IFF = _Chunking(12, struct.Struct(">4sI"), 2)
_CHUNKINGS = {
    b"RIFF": _RIFF,
    b"RF64": _RIFF,
    b"RIFX": _IFF,
    b"FORM": _IFF,
    b"riff": _Chunking(40, struct.Struct("<4s12xQ"), 8, 24),
    b"caff": _Chunking(8, struct.Struct(">4sQ"), 1),
}


@dataclass(frozen=True)
class Extent:
    """The samples' place, in bytes."""

    start: int
    size: int  # as found
    stated: int | None  # by the header; None if it was written to a pipe
    order: str  # the container's byte order, as NumPy writes it
    block: int = 0  # a sample of every channel, if the header says
    bext: bytes = b""  # the Broadcast Wave chunk
    another: bool = False  # a second sound follows, as after `cat a.wav b.wav`


class _File:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.size = stream, os.fstat(stream.fileno()).st_size

    def at(self, start: int, count: int) -> bytes:
        return os.pread(self.stream.fileno(), count, start)

    def chunks(self, start: int, chunking: _Chunking) -> Iterator[tuple[bytes, int, int]]:
        """The name, first byte and size of each, until something that is not a chunk."""
        while (body := start + chunking.header.size) <= self.size:
            name, size = chunking.header.unpack(self.at(start, chunking.header.size))
            if not re.fullmatch(rb"[ -~]{4}", name):
                return
            size = max(0, size - chunking.counted)
            yield name, body, size
            start = body + size + -size % chunking.alignment

    def is_padding(self, start: int) -> bool:
        if not 0 <= (count := self.size - start) <= _TAIL_BYTES:
            return False
        rest = self.at(start, count)
        return not any(rest) or (count == _ID3V1_BYTES and rest.startswith(b"TAG"))

    def ends_in_chunks(self, start: int, chunking: _Chunking) -> bool:
        """Samples may by chance look like a chunk, but not like one that ends where the file does."""
        return any(self.is_padding(body + size) for _, body, size in self.chunks(start, chunking))


def find_extent(stream: BinaryIO, block: int) -> Extent | None:
    """None for a file that is not WAV, RF64, W64, AIFF, CAF, AU or SPHERE. `block` is a sample of every channel."""
    file = _File(stream)
    head = file.at(0, 1024)
    if head[:4] in _CHUNKINGS:
        return _chunked_extent(file, head[:4], block)
    if head[:4] in (b".snd", b"dns."):
        start, size = struct.unpack_from(">II" if head[:4] == b".snd" else "<II", head, 4)
    elif sphere := re.match(rb"NIST_1A\s+(\d+).*?sample_count -i (\d+)", head, re.DOTALL):
        start, size = int(sphere[1]), int(sphere[2]) * block
    else:
        return None
    return Extent(start, file.size - start, _unless_placeholder(size, block), ">")


def _unless_placeholder(size: int, block: int) -> int | None:
    return None if any(0 <= mark - size <= max(block, _HEADER_BYTES) for mark in _PLACEHOLDERS) else size


def _chunked_extent(file: _File, magic: bytes, block: int, origin: int = 0) -> Extent | None:
    chunking = _CHUNKINGS[magic]
    order, found = chunking.header.format[0], {}
    for name, start, size in file.chunks(origin + chunking.first, chunking):  # noqa: B007
        found[name] = start
        if name in (b"data", b"SSND"):
            break
    else:
        return None
    lead = 8 + int.from_bytes(file.at(start, 4)) if name == b"SSND" else 4 * (magic == b"caff")
    if b"ds64" in found and size == 2**32 - 1:
        size = int.from_bytes(file.at(found[b"ds64"] + 8, 8), "little")
    start, size = start + lead, max(0, size - lead)
    if not origin and file.at(start, 4) == magic:  # libsndfile, on a pipe, writes its header twice before the samples
        return _chunked_extent(file, magic, block, start)
    if origin and file.at(file.size - origin, 4) == magic:  # and once after them
        return Extent(start, file.size - origin - start, None, order)

    end = _data_end(file, start, size, chunking)
    # Some writers count the header in the samples' size. The file is whole if its own size is right.
    if 0 < start + size - end <= start and magic == b"RIFF" and int.from_bytes(file.at(4, 4), "little") == end - 8:
        size = end - start
    after = {name: body for name, body, _ in file.chunks(end + (start - end) % chunking.alignment, chunking)}
    found = after | found
    return Extent(
        start,
        end - start,
        _unless_placeholder(size, block),
        order,
        struct.unpack(order + "H", file.at(found[b"fmt "] + 12, 2))[0] if b"fmt " in found else 0,
        file.at(found[b"bext"], 346) if b"bext" in found else b"",
        bool(after.keys() & {magic, name}),
    )


def _data_end(file: _File, start: int, size: int, chunking: _Chunking) -> int:
    """Where the header says, give or take a wrap at 4 GiB, if no samples follow. Otherwise where they stop."""
    for end in range(start + size, file.size + 1, 2**32):
        for after in {end, end + -size % chunking.alignment}:  # not every writer pads
            known = _METADATA.match(name := file.at(after, 4)) or name in _CHUNKINGS
            if (size and file.is_padding(after)) or known or file.ends_in_chunks(after, chunking):
                return end
    tail = max(start, file.size - _TAIL_BYTES)
    names = (tail + match.start() for match in _METADATA.finditer(file.at(tail, _TAIL_BYTES)))
    return next((end for end in names if file.ends_in_chunks(end, chunking)), file.size)


def ogg_is_whole(stream: BinaryIO) -> bool:
    """An Ogg file states no length, but marks its last page (RFC 3533). A page is under 64 KiB."""
    file = _File(stream)
    tail = file.at(max(0, file.size - _TAIL_BYTES), _TAIL_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) > 27 and bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
