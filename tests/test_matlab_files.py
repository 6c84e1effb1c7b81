"""MATLAB 7.3 files give what the older versions give."""

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.spectra import read_spectra

FREQUENCIES = np.array([[100.0, 150, 200]])


def save_7_3(path, **variables):
    """As MATLAB does: HDF5 after a header of 512 bytes, with the axes reversed and complex values as pairs."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_group("#refs#")
        for name, value in variables.items():
            if isinstance(value, dict):
                file.create_group(name).attrs["MATLAB_class"] = np.bytes_("struct")
                continue
            kind = "char" if isinstance(value, str) else "double"
            value = np.atleast_2d(np.uint16(list(map(ord, value))) if kind == "char" else value)
            if np.iscomplexobj(value):
                value = np.rec.fromarrays([value.real, value.imag], names="real,imag")
            file.create_dataset(name, data=value.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


@pytest.mark.parametrize("tones_hz", [[100, 150, 200], [100, 200]])
@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("spectra", (3, 4), complex),
        ("Spectra", (5, 3, 4), np.complex64),
        ("spectra", (5, 3, 4, 2), complex),
        ("CSDM", (3, 4, 4), complex),
        ("covariance", (5, 3, 4, 4), complex),
    ],
)
def test_every_version_gives_the_saved_values(tmp_path, name, shape, dtype, tones_hz):
    values = (np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)
    variables = {name: values, "freqs": FREQUENCIES, "time_s": np.arange(5.0), "note": "text", "setup": {"gain": 1}}
    savemat(tmp_path / "old.mat", variables)
    expected = values.reshape(-1, 3, 4, values.size // (60 if shape[0] == 5 else 12))[
        :, np.isin(FREQUENCIES[0], tones_hz)
    ]
    for path in (tmp_path / "old.mat", save_7_3(tmp_path / "new.mat", **variables)):
        stored = read_spectra(path, np.array(tones_hz))
        assert np.array_equal(stored.values[:, stored.chosen], expected) and stored.times_s.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("spectra", "message"),
    [("text", "numeric arrays"), ({}, "numeric arrays"), (np.ones((3, 4)), "real"), (np.ones((4, 4), complex), "axes")],
)
def test_a_wrong_variable_is_named(tmp_path, spectra, message):
    with pytest.raises(HcalocError, match=f"a.mat.*{message}"):
        read_spectra(save_7_3(tmp_path / "a.mat", spectra=spectra, freqs=FREQUENCIES), np.array([100]))


@pytest.mark.parametrize("kept", [0, 100, 600, -100])
def test_a_half_copied_file_is_refused(tmp_path, kept):
    path = save_7_3(tmp_path / "a.mat", spectra=np.ones((3, 4), complex), freqs=FREQUENCIES)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(HcalocError, match=r"a\.mat is damaged"):
        read_spectra(path, np.array([100]))
