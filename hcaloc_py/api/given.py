"""What a caller holds in memory, in the place of a file. It passes through that file's own reader and checks."""

import csv
import io
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from numpy.typing import ArrayLike
from pydantic import BaseModel

from hcaloc_py.config.file_names import FILE_KEYS
from hcaloc_py.config.schema import Config
from hcaloc_py.config.stored import stored_config
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.metrics import POSITION_COLUMNS
from hcaloc_py.files import read_json
from hcaloc_py.systems import checked_config
from hcaloc_py.systems.base import Model

type AnyPath = str | os.PathLike[str]
type AnyConfig = AnyPath | Mapping[str, Any] | Config | Model
type AnyTable = AnyPath | Mapping[str, ArrayLike] | np.ndarray


@contextmanager
def _as_file(text: str, suffix: str, name: str) -> Iterator[Path]:
    """Messages call it by `name`."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"given{suffix}")).write_text(text, encoding="utf-8")
        try:
            yield path
        except HcalocError as error:
            raise HcalocError(str(error).replace(str(path), name)) from error


def _plain(value: Any, key: str, from_here: set[str]) -> Any:
    """As TOML can hold it, with the files that these keys name found from the current folder."""
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, Mapping):
        return {
            str(name): _plain(each, str(name).lower(), from_here) for name, each in value.items() if each is not None
        }
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return str(Path(text).absolute()) if key in from_here and not text.startswith(("~", "$")) else text
    return [_plain(each, key, from_here) for each in value] if isinstance(value, Sequence) else value


def load_config(config: AnyConfig) -> Config:
    """From a TOML file, a dict with the same keys, a model, or the folder of an experiment or of a model."""
    if isinstance(config, Model | Config):
        return config.config if isinstance(config, Model) else config
    if isinstance(config, Mapping):
        try:
            text = tomli_w.dumps(_plain(config, "", {"base", "data_dir", *(() if "data_dir" in config else FILE_KEYS)}))
        except TypeError as error:
            raise HcalocError(f"the config: {error}. Give numbers, text, lists, arrays and dicts.") from error
        with _as_file(text, ".toml", "the config") as path:
            return checked_config.load_config(path)
    if not isinstance(config, str | os.PathLike):
        raise HcalocError(f"a config is a path, a dict or a model, not {type(config).__name__}.")
    for record in (Path(config, "config.json"), Path(config, "model.json")):
        if record.is_file():
            stored = read_json(record, "Give the config's TOML file.")
            if not (isinstance(stored, dict) and isinstance(stored.get("config"), dict)):
                raise HcalocError(f"{record} holds no config. Give the config's TOML file.")
            return stored_config(stored["config"], record)
    return checked_config.load_config(Path(config))


def columns_of(table: Any, name: str) -> dict[str, np.ndarray]:
    """Of a dict or a DataFrame. A single value stands for its whole column."""
    try:
        arrays = {str(title): np.atleast_1d(table[title]) for title in table}
        columns = dict(zip(arrays, np.broadcast_arrays(*arrays.values())))
    except (TypeError, ValueError, LookupError) as error:
        raise HcalocError(f"{name} must be a path, or a dict of columns of one length ({error}).") from error
    if not columns or any(column.ndim != 1 for column in columns.values()):
        raise HcalocError(f"{name} must have columns, each of one dimension.")
    return columns


def _cell(value: Any) -> str:
    if value is None or value != value:
        return ""
    return value.isoformat() if isinstance(value, datetime) else str(value)


@contextmanager
def truth_file(truth: AnyTable, times_s: np.ndarray | None = None) -> Iterator[Path]:
    """An array's columns are time and a position. With `times_s`, they may be a position alone."""
    if isinstance(truth, str | os.PathLike):
        yield Path(truth)
        return
    if isinstance(truth, np.ndarray) and not truth.dtype.names:
        rows = np.atleast_2d(truth)
        if rows.shape[1:] == (3,) and (len(rows) == 1 or (times_s is not None and len(rows) == len(times_s))):
            rows = np.column_stack([0 if len(rows) == 1 or times_s is None else times_s, rows])
        if rows.shape[1:] != (4,):
            raise HcalocError(
                f"the truth has shape {truth.shape}. Give (row, 4): time_s, {', '.join(POSITION_COLUMNS)}; the last "
                "three for each of the track's times; or a dict of columns."
            )
        truth = dict(zip(("time_s", *POSITION_COLUMNS), rows.T))
    elif isinstance(truth, np.ndarray):
        truth = {title: truth[title] for title in truth.dtype.names or ()}
    columns, text = columns_of(truth, "the truth"), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*(map(_cell, each) for each in columns.values()))])
    with _as_file(text.getvalue(), ".csv", "the truth") as path:
        yield path
