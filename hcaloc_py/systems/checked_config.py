"""Load a config, with the checks that need its systems and the mode solver."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hcaloc_py.config.load import read_config
from hcaloc_py.config.ocean import Ocean
from hcaloc_py.config.schema import Config
from hcaloc_py.config.uncertainty import EOF
from hcaloc_py.errors import HcalocError
from hcaloc_py.propagation import kraken
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.propagation.reach import reach, shortened
from hcaloc_py.systems.base import system_named

_log = logging.getLogger(__name__)
_NOTABLE_SHARE = 0.1  # of the power, in modes that are left out


def check_trainable(config: Config, systems: Iterable[str], origin: str = "") -> None:
    """Not a check of every config: one that names these systems may still serve `locate --config`."""
    trained = [name for name in systems if system_named(name).network or system_named(name).learns()]
    if trained and config.signal.find_tones:
        raise HcalocError(
            f'{origin}signal.frequencies_hz = "auto" is for systems that need no training, and `{trained[0]}` is '
            "trained at fixed frequencies. List those that `hcaloc survey` finds, or use only mfp and focalized."
        )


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


def _fewest_modes(config: Config) -> Ocean:
    """The ocean of the family that traps fewest: the shallowest, with the fastest water and the slowest seabed."""
    ocean, widths = config.ocean, config.half_widths()
    signs = dict.fromkeys(["upper_speed_m_s", "deep_speed_m_s", "deep_bend_m_s"], 1.0)
    signs |= {"water_depth_m": -1, "seabed_speed_m_s": -1}
    signs["thermocline_depth_m"] = np.sign(ocean.sound_speed[0][1] - ocean.sound_speed[-1][1])
    if ocean.sediment:  # a layer that is slower than the half-space helps to trap
        layer = ocean.sediment[0]
        slower = layer.top_speed_m_s + layer.bottom_speed_m_s < 2 * ocean.halfspace.speed_m_s
        signs["sediment_thickness_m"] = -1 if slower else 1
    signs |= {f"{EOF}{number}": np.sign(sum(eof)) for number, eof in enumerate(ocean.sound_speed_eofs, 1)}
    return perturbed(ocean, {name: signs.get(name, 0) * width for name, width in widths.items()})


def _check_modes(config: Config, path: Path) -> None:
    trapped = [each for hz in config.signal.tones_hz if not (each := reach(config, hz)).leaky]
    if not trapped:
        return
    lowest, worst = trapped[0], max(trapped, key=lambda each: each.left_out)
    try:
        kraken.solve(shortened(_fewest_modes(config), lowest.layers), lowest.frequency_hz, np.ones(1))
    except HcalocError as error:
        key = "signal.frequencies_hz" if config.signal.frequencies_hz else "signal.band_hz"
        raise HcalocError(f"{path}: {key}: {error}") from error
    if worst.left_out > _NOTABLE_SHARE:
        _log.warning(
            f"{path}: at {worst.frequency_hz:g} Hz this sea is too deep for leaky modes, and they carry about "
            f"{worst.left_out:.0%} of the power at {config.source.range_km[0]:g} km. A near source may fit poorly; "
            "lower frequencies would help."
        )


def load_config(path: Path) -> Config:
    config = read_config(path)
    _check_systems(config, path)
    spread, ocean = config.uncertainty, config.ocean
    if (spread.deep_speed_m_s or spread.deep_bend_m_s) and not 0 < ocean.sound_speed[-1][0] < ocean.water_depth_m:
        raise HcalocError(
            f"{path}: uncertainty.deep_speed_m_s and deep_bend_m_s are for a profile that ends between the surface "
            "and the seabed, and this one does not. Remove them."
        )
    _check_modes(config, path)
    return config
