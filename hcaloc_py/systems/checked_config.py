"""Load a config, with the checks that need its systems and the mode solver."""

from pathlib import Path

import numpy as np

from hcaloc_py.config.load import read_config
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.systems.base import system_named


def _check_systems(config: Config, path: Path) -> None:
    try:
        systems = list(map(system_named, config.systems))
    except HcalocError as error:
        raise HcalocError(f"{path}: systems: {error}") from error
    for system in systems:
        if system.needs_truth and config.measured:
            raise HcalocError(f"{path}: systems: `{system.name}` is for simulated tracks; remove it, or [measured].")
        try:
            if system.network:
                system.network(config).check()
        except ValueError as error:
            raise HcalocError(f"{path}: {error}.") from error


def load_config(path: Path) -> Config:
    config = read_config(path)
    _check_systems(config, path)
    spread, ocean = config.uncertainty, config.ocean
    if (spread.deep_speed_m_s or spread.deep_bend_m_s) and not 0 < ocean.sound_speed[-1][0] < ocean.water_depth_m:
        raise HcalocError(
            f"{path}: uncertainty.deep_speed_m_s and deep_bend_m_s are for a profile that ends between the surface "
            "and the seabed, and this one does not. Remove them."
        )
    # Of the whole family, the shallowest ocean with the fastest water and slowest seabed traps fewest modes.
    signs = {"water_depth_m": -1, "upper_speed_m_s": 1, "seabed_speed_m_s": -1, "deep_speed_m_s": 1}
    offsets = {name: signs.get(name, 0) * width for name, width in config.half_widths().items()}
    try:
        kraken.solve(perturbed(config.ocean, offsets), config.signal.tones_hz[0], np.ones(1))
    except HcalocError as error:
        key = "signal.frequencies_hz" if config.signal.frequencies_hz else "signal.band_hz"
        raise HcalocError(f"{path}: {key}: {error}") from error
    return config
