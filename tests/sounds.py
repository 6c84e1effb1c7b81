"""Sound files as recorders leave them, written here byte by byte."""

import struct

import numpy as np

from hcaloc_py.formats.audio import open_sound


def noise(samples, channels=3, seed=0):
    return np.random.default_rng(seed).integers(-9000, 9000, (samples, channels)).astype(np.int16)


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


def bext(date="2024-05-17", time="09:30:00", reference=0):
    return chunk(b"bext", struct.pack("<320x10s8sQ256x", date.encode(), time.encode(), reference))


def write_wav(path, samples, rate_hz=100, stated=None, before=b"", after=b""):
    """16 bits, with `stated` as the size of the data."""
    data, channels = samples.astype("<i2").tobytes(), samples.shape[1]
    form = chunk(b"fmt ", struct.pack("<HHIIHH", 1, channels, rate_hz, 2 * channels * rate_hz, 2 * channels, 16))
    size, head = len(data) if stated is None else stated, b"WAVE" + before + form + b"data"
    whole = min(len(head) + 4 + size + len(after), 2**32 - 1) if size else 0
    path.write_bytes(b"RIFF" + struct.pack("<I", whole) + head + struct.pack("<I", size) + data + after)
    return path


def sio_bytes(samples, dtype, record_bytes=512):
    """A header record, then a record of each channel in turn."""
    dtype = np.dtype(dtype)
    step, channels = record_bytes // dtype.itemsize, samples.shape[1]
    records = [
        samples[first : first + step, channel].astype(dtype).tobytes().ljust(record_bytes, b"\0")
        for first in range(0, len(samples), step)
        for channel in range(channels)
    ]
    fields = 32677, len(records), record_bytes, channels, dtype.itemsize, dtype.kind == "f", len(samples), 32677
    return struct.pack(dtype.str[0] + "8I", *fields).ljust(record_bytes, b"\0") + b"".join(records)


def samples_of(path, first=0):
    file = open_sound(path, 100)
    assert not file.fault
    samples = np.empty((file.samples - first, file.channels), np.float32)
    with file.reader(first) as fill:
        for part in np.array_split(samples, 3):
            fill(part)
    return samples
