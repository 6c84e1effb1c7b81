"""Every sample that a file holds is read, and a file that was cut short is refused."""

import gzip
import os
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sounds import chunk, noise, samples_of, sio_bytes, write_wav

from hcaloc_py.formats.audio import open_sound

SOUND = noise(9001)
TAGS = chunk(b"LIST", b"INFO" + chunk(b"ICMT", b"a calm sea"))
FORMS = [
    *[("WAV", subtype, "FILE") for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")],
    *[(form, "PCM_24", "FILE") for form in ("WAVEX", "RF64", "W64", "AIFF", "FLAC", "CAF", "AU", "NIST")],
    *[(form, "PCM_16", "BIG") for form in ("WAV", "NIST")],
    *[(form, "PCM_16", "LITTLE") for form in ("AIFF", "CAF", "AU")],
    ("AIFF", "FLOAT", "FILE"),
    ("OGG", "VORBIS", "FILE"),
]


@pytest.mark.parametrize(("form", "subtype", "endian"), FORMS)
def test_a_whole_file_reads_as_libsndfile_reads_it_and_half_of_one_is_refused(tmp_path, form, subtype, endian):
    soundfile.write(path := tmp_path / "a", SOUND / 2**15, 8000, subtype, endian, form)
    assert np.array_equal(samples_of(path, 7), soundfile.read(path, dtype="float32")[0][7:] * 2**15)
    assert not open_sound(path).note
    for share in (0.99, 0.6):
        os.truncate(path, int(share * path.stat().st_size))
        assert open_sound(path).fault


def test_a_half_copied_float_wav_of_64_channels_is_refused_and_its_length_known(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", noise(1000, 64) / 2**15, 100, "FLOAT")
    os.truncate(path, 130_000)
    assert "truncated" in open_sound(path).fault and open_sound(path).samples == 1000


@given(
    stated=st.sampled_from([None, 0, 0xFFFFFFFF, 0x7FFFEFFC, 0x7FFFFFFF, 0x80000000]) | st.integers(1, SOUND.nbytes),
    after=st.sampled_from([b"", TAGS, chunk(b"id3 ", b"odd") + TAGS]),
)
def test_a_wav_is_read_whole_whatever_size_it_states(tmp_path_factory, stated, after):
    path = write_wav(tmp_path_factory.mktemp("wav") / "a.wav", SOUND, stated=stated, after=after)
    assert np.array_equal(samples_of(path), SOUND)


@pytest.mark.parametrize("after", [chunk(b"mine", bytes(range(200))), TAGS[:-5], bytes(400), b"TAG".ljust(128, b"x")])
def test_what_follows_the_samples_is_not_sound(tmp_path, after):
    assert np.array_equal(samples_of(write_wav(tmp_path / "a.wav", SOUND, after=after)), SOUND)


@pytest.mark.parametrize("form", ["WAV", "RF64", "W64", "AIFF"])
def test_two_files_run_together_are_refused(tmp_path, form):
    soundfile.write(path := tmp_path / "a", SOUND[:9000], 100, format=form)
    path.write_bytes(2 * path.read_bytes())
    assert open_sound(path).fault


@pytest.mark.parametrize("stated", [2**32 + 6002, 2**32 - 1, 0], ids=["wrapped", "pinned", "zero"])
@pytest.mark.parametrize("after", [b"", TAGS])
def test_a_wav_past_4_gib_keeps_its_tail(tmp_path, stated, after):
    path = write_wav(tmp_path / "a.wav", SOUND, stated=stated % 2**32)
    with path.open("r+b") as stream:  # a sparse file
        stream.seek(44 + 2**32 + 6002 - SOUND[:100].nbytes)
        stream.write(SOUND[:100].tobytes() + after)
    assert np.array_equal(samples_of(path, (2**32 + 6002) // 6 - 100), SOUND[:100])


@pytest.mark.parametrize(
    ("form", "mark", "offset", "size"),
    [("RF64", b"ds64", 8, bytes(24)), ("W64", b"data", 16, struct.pack("<Q", 624)), ("AIFF", b"SSND", 4, bytes(4))],
)
def test_other_unfinished_headers(tmp_path, form, mark, offset, size):
    soundfile.write(path := tmp_path / "a", SOUND[:9000], 100, format=form)
    data = path.read_bytes()
    place = data.index(mark) + offset
    path.write_bytes(data[:place] + size + data[place + len(size) :])
    assert np.array_equal(samples_of(path), SOUND[:9000])


def test_a_flac_from_a_pipe_states_no_length(tmp_path):
    soundfile.write(path := tmp_path / "a.flac", SOUND, 100)
    data = bytearray(path.read_bytes())
    data[22:42] = bytes(20)  # STREAMINFO's count of samples and its MD5 sum
    path.write_bytes(data)
    assert np.array_equal(samples_of(path), SOUND) and np.array_equal(samples_of(path, 5000), SOUND[5000:])
    path.write_bytes(data[:30_000])
    assert "truncated" in open_sound(path).fault


@given(dtype=st.sampled_from([">i2", "<i2", ">f4", "<f4", ">i4"]), count=st.integers(300, 1100), zipped=st.booleans())
def test_sio_in_either_byte_order(tmp_path_factory, dtype, count, zipped):
    path, data = tmp_path_factory.mktemp("sio") / f"a.sio{'.gz' * zipped}", sio_bytes(SOUND[:count], dtype)
    path.write_bytes(gzip.compress(data) if zipped else data)
    assert np.array_equal(samples_of(path, 290), SOUND[290:count])
    if not zipped:
        path.write_bytes(data[:-512])
        assert "truncated" in open_sound(path).fault


def test_the_rate_of_an_sio_file(tmp_path):
    for name, rate_hz in (("J1312315.vla.21els.sio", 1500), ("J1312340.hla.north.sio", 3276.8), ("own.sio", 800)):
        (tmp_path / name).write_bytes(sio_bytes(SOUND, ">i2"))
        assert open_sound(tmp_path / name, None, 800).rate_hz == rate_hz
        assert open_sound(tmp_path / name, 2000, 800).rate_hz == 2000
