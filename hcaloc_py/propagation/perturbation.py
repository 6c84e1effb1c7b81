"""How modes follow small changes of the ocean, from the nominal modes alone (docs/methods.md, Eq. 8)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.propagation.ensemble import Ensemble
from hcaloc_py.propagation.family import sensor_depths_m
from hcaloc_py.propagation.field import Propagator
from hcaloc_py.propagation.galerkin import in_water, single
from hcaloc_py.propagation.kraken import water_profile
from hcaloc_py.propagation.reach import reach
from hcaloc_py.propagation.waveguide import Waveguide

# The proportions of an ocean error that nobody stated: those of the default [uncertainty] in the default ocean.
# Its size is estimated. The profile's error is a sum of cosines, the n-th 1 / n as large, as internal waves' modes are.
_DEPTH_SHARE, _SEABED_SHARE, _LOSS_SHARE, _WATER_M_S, _COSINES = 0.007, 0.01, 0.3, 1.0, 6


class Change(NamedTuple):
    """A change of the ocean, in which the water column is stretched evenly to its new depth."""

    water_m_s: np.ndarray | float = 0.0  # at each step of the waveguide's table, down to the seabed
    water_depth_m: float = 0.0
    seabed_m_s: float = 0.0
    sensors_m: np.ndarray | float = 0.0
    loss_share: float = 0.0
    outward_m_s: float = 0.0  # not of the ocean: the source's speed, which acts as one


def unstated_changes(site: Site, guide: Waveguide) -> dict[str, dict[str, Change]]:
    """Changes that together span what is usually wrong with an ocean, in groups that go wrong independently."""
    ocean, step_m = site.ocean, _DEPTH_SHARE * site.ocean.water_depth_m
    carried = sensor_depths_m(site, {"water_depth_m": 1})[0] - site.sensor_depths_m[0]
    angles = np.pi * _whole_depths_m(site, guide) / ocean.water_depth_m
    return {
        "water_depth_error": {"water_depth_error": Change(water_depth_m=step_m, sensors_m=step_m * carried)},
        "seabed_error": {
            "seabed_speed_error": Change(seabed_m_s=_SEABED_SHARE * ocean.halfspace.speed_m_s),
            "seabed_loss_error": Change(loss_share=_LOSS_SHARE),
        },
        "water_error": {
            "array_depth_error": Change(sensors_m=step_m * (1 - carried) / 2),
            **{f"profile_error_{n}": Change(_WATER_M_S * np.cos(n * angles) / max(1, n)) for n in range(_COSINES)},
        },
    }


def _whole_depths_m(site: Site, guide: Waveguide) -> np.ndarray:
    return guide.depth_step_m * np.arange(int(site.ocean.water_depth_m / guide.depth_step_m + 1e-6) + 1)


def _whole_shapes(site: Site, guide: Waveguide, frequencies_hz: np.ndarray) -> np.ndarray:
    """(depth, frequency, mode). A large family's table stops short of the seabed, so its modes are solved again."""
    depths_m, known, home_m = _whole_depths_m(site, guide), guide.source_shapes, site.ocean.water_depth_m
    if len(known) >= len(depths_m):
        return known[: len(depths_m)]
    if not guide.levels.home_m:  # of format 1, which lacks only the depths that a tide may take
        return np.pad(known, ((0, len(depths_m) - len(known)), (0, 0), (0, 0)), "edge")
    reaches = [reach(site, frequency_hz) for frequency_hz in frequencies_hz]
    water = Ensemble.at_array([site.ocean], guide, site.source, reaches, home_m, 1).nominal.water[0]
    water = np.pad(water, ((0, 0), (0, 0), (0, known.shape[2] - water.shape[2])))
    shapes, heard = (
        np.tensordot(in_water(len(water), each), water, 1)
        for each in (depths_m / home_m, np.divide(*site.sensor_depths_m))
    )
    agreement = np.sum(known.conj() * shapes[: len(known)], axis=0) + np.sum(guide.receivers.nominal.conj() * heard, 0)
    return np.where(agreement.real < 0, -shapes, shapes)


def with_changes(propagator: Propagator, site: Site, changes: Mapping[str, Change]) -> Propagator:
    """The propagator with one more ocean parameter for each change, to first order, and with its dispersion."""
    guide = propagator.waveguide
    whole = _whole_shapes(site, guide, propagator.frequencies_hz)
    wavenumbers, sources, receivers = (
        np.zeros((len(changes), *table.shape), table.dtype)
        for table in (guide.wavenumbers, guide.source_shapes, guide.receiver_shapes)
    )
    dispersion = np.zeros(guide.wavenumbers.shape)
    for f, (frequency_hz, modes) in enumerate(zip(propagator.frequencies_hz, guide.mode_counts)):
        basis = _ModalBasis(site, guide, f, frequency_hz, whole[:, f, :modes])
        dispersion[f, :modes] = basis.dispersion
        for term, change in enumerate(changes.values()):
            wavenumbers[term, f, :modes], shapes, receivers[term, f, :modes] = basis.derivatives(change)
            sources[term, :, f, :modes] = shapes[: sources.shape[1]]
    extended = replace(
        guide,
        horizontal=guide.horizontal.extended(wavenumbers),
        sources=guide.sources.extended(sources.swapaxes(0, 1)),
        receivers=guide.receivers.extended(np.moveaxis(receivers, -1, 0)),
    )
    return replace(
        propagator, waveguide=extended, ocean_names=(*propagator.ocean_names, *changes), dispersion=dispersion
    )


class _ModalBasis:
    """One frequency's nominal modes."""

    def __init__(self, site: Site, guide: Waveguide, f: int, frequency_hz: float, shapes: np.ndarray) -> None:
        ocean, modes, depths_m = site.ocean, guide.mode_counts[f], _whole_depths_m(site, guide)
        self.ocean, self.depths_m, self.omega = ocean, depths_m, 2 * np.pi * frequency_hz
        # Leaky modes have complex shapes, and are orthogonal without a conjugate. Other modes' loss is a perturbation.
        k, receivers, leaky = guide.wavenumbers[f, :modes], guide.receiver_shapes[f, :modes], shapes.imag.any()
        self.k, self.receivers, self.shapes = (each if leaky else each.real.copy() for each in (k, receivers, shapes))
        self.loss = k.imag
        self.gradients = np.gradient(self.shapes, guide.depth_step_m, axis=0, edge_order=2)
        self.speeds = np.interp(depths_m, *np.transpose(water_profile(ocean)))
        self.sensors_m = ocean.water_depth_m * np.divide(*site.sensor_depths_m)
        nearest = np.rint(self.sensors_m / guide.depth_step_m).astype(int).clip(max=len(depths_m) - 1)
        self.receiver_gradients = self.gradients[nearest].T
        self.widths_m = np.diff([0, *(depths_m[1:] + depths_m[:-1]) / 2, ocean.water_depth_m])

        water = self._overlaps(1, self.shapes)
        self.by_stretch = self._overlaps((self.omega / self.speeds) ** 2, self.shapes) - self.k**2 * water
        self.by_stretch += self._overlaps(1, self.gradients)
        seabed_m_s = ocean.sediment[0].top_speed_m_s if ocean.sediment else ocean.halfspace.speed_m_s
        self.by_seabed = -2 * self.omega**2 / seabed_m_s**3 * (np.eye(modes) - water)
        # Each mode left a moving source a time r / u ago, so its phase is k r (1 - v / u). This is k / u, by an
        # integral over the mode's shape. What all modes share of it is left to the Doppler factor.
        slowness = self._overlaps(self.speeds**-2.0, self.shapes).diagonal()
        slowness = slowness + (1 - water.diagonal()).real.clip(0) * self._seabed_slowness()
        self.by_speed = -self.omega * (slowness - slowness[0])
        self.dispersion = (self.omega**2 * slowness / self.k).real  # omega / u

    def _seabed_slowness(self) -> np.ndarray:
        """Each mode's mean of 1 / c^2 under the water, where it decays as in the WKB approximation."""
        layers, bottom = self.ocean.sediment, self.ocean.halfspace
        speeds = np.array([*((each.top_speed_m_s + each.bottom_speed_m_s) / 2 for each in layers), bottom.speed_m_s])
        decay = 2 * np.sqrt(np.maximum(self.k.real[:, None] ** 2 - (self.omega / speeds) ** 2, 1e-12))
        depths = decay * [*(each.thickness_m for each in layers), 1e9]
        reached = np.exp(-np.cumulative_sum(depths[:, :-1], axis=1, include_initial=True))
        weights = (
            -reached * np.expm1(-depths) / decay / [*(each.density_g_cm3 for each in layers), bottom.density_g_cm3]
        )
        return weights @ speeds**-2.0 / weights.sum(axis=1)

    def _overlaps(self, weight: np.ndarray | float, table: np.ndarray) -> np.ndarray:
        """(mode, mode): integrals over the water column."""
        return table.T * np.float32(self.widths_m * weight / self.ocean.water_density_g_cm3) @ table * np.ones(1)

    def derivatives(self, change: Change) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the wavenumbers, the (depth, mode) shapes and the (mode, sensor) shapes."""
        stretch = change.water_depth_m / self.ocean.water_depth_m
        coupling = self._overlaps(-2 * self.omega**2 * change.water_m_s / self.speeds**3, self.shapes)
        coupling += stretch * self.by_stretch + change.seabed_m_s * self.by_seabed
        gaps = self.k**2 - self.k[:, None] ** 2
        # Two modes of nearly one wavenumber can at most trade places.
        mixing = single(coupling * gaps.conj() / (abs(gaps) ** 2 + abs(coupling) ** 2 + 1e-40))
        shapes = self.shapes @ mixing - (stretch * self.depths_m[:, None]).astype(np.float32) * self.gradients
        receivers = mixing.T @ self.receivers + (change.sensors_m - stretch * self.sensors_m) * self.receiver_gradients
        wavenumbers = coupling.diagonal() / (2 * self.k) + change.outward_m_s * self.by_speed
        return wavenumbers + 1j * change.loss_share * self.loss, shapes, receivers
