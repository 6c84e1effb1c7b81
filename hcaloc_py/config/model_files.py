"""The input files of other programs, KRAKEN and SAGA, as sections of a config."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from hcaloc_py.config.ocean import Ocean
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.kraken_env import read_env
from hcaloc_py.formats.saga import INPUT_SUFFIX, SagaInput, is_saga_input
from hcaloc_py.formats.saga_data import DATA_SUFFIX, saga_blocks

_log = logging.getLogger(__name__)

Document = dict[str, Any]

_SAME_PLACE_M = 0.01  # SAGA writes depths with two decimals


def read_model_files(document: Document, paths: dict[str, Path]) -> None:
    """Put what these files say in the place of their names, and take them out of `paths`."""
    saga_input, saga = cache(SagaInput), None
    if path := paths.pop("ocean.file", None):
        del document["ocean"]["file"]
        saga = saga_input(path) if path.suffix.lower() == INPUT_SUFFIX else None
        document["ocean"] = _overridden(saga.ocean() if saga else read_env(path), document["ocean"], path)
    if path := paths.get("array.positions"):
        if path.suffix.lower() == DATA_SUFFIX:
            positions_m = _observed_positions(path, saga)
        elif path.suffix.lower() == INPUT_SUFFIX and is_saga_input(path):
            positions_m = _described_positions(saga_input(path))
        else:
            return
        document["array"]["positions"] = positions_m.tolist()
        del paths["array.positions"]


def _overridden(described: Document, given: Document, path: Path) -> Document:
    """The file's ocean under the config's keys."""
    halfspace = given.get("halfspace")
    kept = _not_given(described, given)
    if isinstance(halfspace, dict):
        kept["halfspace"] = _not_given(described["halfspace"], halfspace)
        given = given | {"halfspace": kept["halfspace"] | halfspace}
    try:
        Ocean.model_validate(kept)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, ("ocean", *problem["loc"])))
        cause = f"{key} is {problem['input']:g}: {problem['msg']}" if problem["loc"] else problem["ctx"]["error"]
        raise HcalocError(
            f"{path} is outside what hcaloc models ({cause}). Edit a copy of it, or override that under [ocean]."
        ) from error
    return kept | given


def _not_given(described: Document, given: Document) -> Document:
    """An attenuation that the config gives is free of the file's law."""
    replaced = {*given, *(key.replace("db_per_wavelength", "law") for key in given)}
    return {key: value for key, value in described.items() if key not in replaced}


def _described_positions(saga: SagaInput) -> np.ndarray:
    positions_m = saga.array().positions_m.round(6) + 0.0  # without the rotations' rounding, and -0
    if np.ptp(positions_m[:, :2], axis=0).any():
        _log.warning(f"{saga.path} places its array against its source. Bearings take that source to be due south.")
    return positions_m


def _observed_positions(path: Path, saga: SagaInput | None) -> np.ndarray:
    """A vertical line at the depths in a .in, unless its own .dat, the one of the same name, says otherwise."""
    depths_m = np.array(next(saga_blocks(path)).depths_m)
    is_line = len(set(depths_m)) == len(depths_m)
    try:
        array = saga.array() if saga else None
    except HcalocError as error:  # the config asks that file only for its ocean
        _log.warning(f"{path}'s depths are used, and cannot be checked: {error}")
        array = None
    if saga and array:
        listed_m, placed_m = array.hanging_depths_m, array.positions_m[:, 2]
        ours, theirs = (f"{len(z)} sensors at {z[0]:g} to {z[-1]:g} m" for z in (depths_m, placed_m))
        if len(listed_m) != len(depths_m):
            _log.warning(f"{path} has {ours}, which are used. {saga.path.name} describes another array, of {theirs}.")
        elif is_line and abs(listed_m - depths_m).max() <= _SAME_PLACE_M:
            if (lean_m := np.hypot(*np.ptp(array.positions_m[:, :2], axis=0))) > _SAME_PLACE_M:
                _log.warning(
                    f"{path} gives a vertical line, which is used. In {saga.path.name} the array leans or bows by "
                    f"{lean_m:.3g} m; to use that shape, name it as array.positions."
                )
        elif saga.path.stem.lower() == path.stem.lower() or not is_line:
            _log.warning(f"{path} lists {ours}. As in SAGA, the array of {saga.path.name} is used: {theirs}.")
            return _described_positions(saga)
        else:
            _log.warning(
                f"{path} lists {ours}, which are used. {saga.path.name} has {theirs}, but is of another run. SAGA "
                f"would take them from {path.stem}.dat: to do so, name that as array.positions."
            )
    if not is_line:
        raise HcalocError(f"{path} lists sensors at one depth, so it does not place them. Name its .dat, or a table.")
    return np.column_stack([np.zeros((len(depths_m), 2)), depths_m])
