"""MATLAB's .mat files. Version 7.3 is HDF5, and may be larger than memory."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np


class StoredArray:
    """A version 7.3 array, read only when it is asked for. HDF5 holds its axes in reverse."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.shape, self.size = dataset.shape[::-1], dataset.size
        is_complex = dataset.dtype.names == ("real", "imag")
        self.dtype = np.result_type(dataset.dtype["real"], np.complex64) if is_complex else dataset.dtype

    def _values(self, stored: np.ndarray) -> np.ndarray:
        if stored.dtype.names:
            parts = [(name, np.finfo(self.dtype).dtype) for name in ("real", "imag")]
            stored = stored.astype(parts, copy=False).view(self.dtype)
        return stored.T

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return self._values(self._dataset[...])

    def take(self, indices: np.ndarray, axis: int) -> np.ndarray:
        """The indices must rise."""
        return self._values(self._dataset[(..., indices, *[slice(None)] * axis)])


@contextmanager
def open_mat(path: Path, names: Collection[str]) -> Iterator[dict[str, np.ndarray | StoredArray]]:
    """The variables that have one of these lower-case names, in any letter case. Damage raises ValueError."""
    from scipy.io.matlab import MatReadError, loadmat, matfile_version, whosmat

    try:
        with path.open("rb") as stream:
            is_hdf5 = matfile_version(stream)[0] == 2
            wanted = [] if is_hdf5 else [name for name, *_ in whosmat(stream) if name.lower() in names]
            loaded = loadmat(stream, variable_names=wanted) if wanted else {}
    except MatReadError as error:
        raise ValueError(error) from error
    if not is_hdf5:
        yield {name: np.asarray(loaded[name]) for name in wanted}
        return
    import h5py

    with h5py.File(path, locking=False) as file:
        yield {name: _variable(file[name]) for name in file if name.lower() in names}


def _variable(stored: Any) -> np.ndarray | StoredArray:
    """Empty for text, a structure or a sparse matrix. The dataset of an empty array holds its shape."""
    is_text = stored.attrs.get("MATLAB_class") in ("char", b"char")
    is_other = is_text or stored.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in stored.attrs
    return np.empty(0) if is_other or not hasattr(stored, "dtype") else StoredArray(stored)
