"""The pressure at each sensor as a sum of modes (docs/methods.md, Eq. 1), and its Jacobian."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.errors import HcalocError
from hcaloc_py.numerics import phasor, power
from hcaloc_py.propagation.geometry import DEEPENING, LEANING, TIDE, Geometry
from hcaloc_py.propagation.waveguide import Waveguide

POSITION = ("azimuth_deg", "range_km", "depth_m")
DOPPLER = "doppler"

# KRAKEN's scale and sign, for exp(+i omega t).
_SOURCE_FACTOR = 1j * np.sqrt(2 * np.pi) * np.exp(1j * np.pi / 4)
_POINTS_AT_ONCE = 160  # keeps one frequency's (point, mode, sensor) arrays in the CPU's cache
_MOST_GAIN = 30  # nepers, from the centre to a nearer sensor: a mode that loses so much is not heard
_FREQUENCY_TOLERANCE = 0.002  # a table's modes serve this far off their frequency: range then scales by as much


class Sources(NamedTuple):
    """Paths of a source, each in its own ocean."""

    positions: np.ndarray  # (path, point, 3): azimuth in degrees, range in km, depth in m
    oceans: np.ndarray  # (path, parameter), each scaled to [-1, 1] over its spread
    doppler: np.ndarray  # (path,): the Doppler factor of the wavenumbers along the array, less one
    detunings: np.ndarray | None = None  # (path, point, frequency): how far each tone is off its table, relatively
    width_hz: float = 0  # of the band of sound that each frequency stands for

    @classmethod
    def at(cls, positions: np.ndarray) -> Sources:
        """(point, 3) positions in a waveguide that holds a single ocean."""
        return cls(positions[:, None], np.zeros((len(positions), 0)), np.zeros(len(positions)))

    def select(self, paths: slice) -> Sources:
        detunings = None if self.detunings is None else self.detunings[paths]
        return Sources(self.positions[paths], self.oceans[paths], self.doppler[paths], detunings, self.width_hz)


def along_and_across(offsets_m: np.ndarray, azimuth_deg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (..., sensor): the sensor's offset toward the source, and clockwise across that direction."""
    angle = np.radians(azimuth_deg)[..., None]
    east, north = offsets_m.T
    return east * np.sin(angle) + north * np.cos(angle), east * np.cos(angle) - north * np.sin(angle)


class Path(NamedTuple):
    """Wavenumbers are (path, point or 1, row, frequency, mode)."""

    mean: np.ndarray  # along the path, in double precision
    at_array: np.ndarray
    by_ocean: np.ndarray  # the mean's derivatives, through the modes
    by_seabed: np.ndarray | None = None  # and through the water depth, with the rows of Seabed.gradients
    by_tide: np.ndarray = np.zeros(0)  # that of the wavenumbers at the array, by a metre of water there
    floor_m: np.ndarray = np.zeros(0)  # (path, point): at the source
    floor_gradients: np.ndarray = np.zeros(0)  # (path, point, row)


@dataclass(frozen=True)
class Propagator:
    """Replicas by adiabatic modes, relative to the free field at 1 m, with each sensor's exact distance."""

    waveguide: Waveguide
    frequencies_hz: np.ndarray  # of the waveguide's tables
    offsets_m: np.ndarray  # (sensor, 2): east and north of the array centre
    geometry: Geometry
    ocean_names: tuple[str, ...] = ()  # of the waveguide's parameters
    dispersion: np.ndarray | None = None  # (frequency, mode): omega dk / d omega, for tones that are off their tables

    @classmethod
    def of(cls, site: Site, waveguide: Waveguide, offsets: Mapping[str, float] | None = None) -> Propagator:
        """For the site's whole family of oceans, or the one that the waveguide was solved in, with these offsets."""
        names = tuple(site.half_widths()) if waveguide.parameter_count else ()
        return cls(waveguide, site.signal.tones_hz, site.array.offsets_m, Geometry(site, offsets or {}), names)

    @property
    def names(self) -> tuple[str, ...]:
        """What the Jacobian's rows are derivatives by."""
        return (*POSITION, DOPPLER, *self.ocean_names)

    def replicas(self, sources: Sources, frequencies_hz: np.ndarray) -> np.ndarray:
        """(path x point, frequency, sensor)"""
        return self._in_blocks(sources, frequencies_hz, jacobian=False)[:, 0]

    def replicas_and_jacobian(self, sources: Sources, frequencies_hz: np.ndarray) -> np.ndarray:
        """(path x point, 1 + name, frequency, sensor): the replica, then its derivative by each of `names`."""
        return self._in_blocks(sources, frequencies_hz, jacobian=True)

    def _in_blocks(self, sources: Sources, frequencies_hz: np.ndarray, jacobian: bool) -> np.ndarray:
        tables = abs(self.frequencies_hz - frequencies_hz[:, None]).argmin(axis=1)
        ratios = frequencies_hz / self.frequencies_hz[tables]
        if len(far := frequencies_hz[abs(ratios - 1) > _FREQUENCY_TOLERANCE]):
            raise HcalocError(f"the model has no modes at {far[0]:g} Hz. Add that to signal.frequencies_hz.")
        whole = np.array_equal(tables, np.arange(len(self.frequencies_hz)))
        dispersion = None if self.dispersion is None else self.dispersion[tables]
        chosen = (
            self
            if whole
            else replace(
                self,
                waveguide=self.waveguide.of_frequencies(tables),
                frequencies_hz=self.frequencies_hz[tables],
                dispersion=dispersion,
            )
        )
        paths, points, _ = sources.positions.shape
        rows = 1 + jacobian * len(self.names)
        field = np.empty((paths, points, rows, len(tables), len(self.offsets_m)), np.complex64)
        step = max(1, _POINTS_AT_ONCE // points)
        for block in (slice(start, start + step) for start in range(0, paths, step)):
            chosen._fill(field[block], sources.select(block), ratios, jacobian)
        return field.reshape(-1, *field.shape[2:])

    @cached_property
    def _changes(self) -> np.ndarray:
        """(level, term, frequency x mode x 2): the wavenumbers but for their nominal values, so in single precision."""
        table = self.waveguide.horizontal.table.astype(np.complex64)
        table[:, 0] = 0
        return table.reshape(*table.shape[:2], -1).view(np.float32)

    def path(self, positions: np.ndarray, oceans: np.ndarray, jacobian: bool = False) -> Path:
        """The wavenumbers on the way to (path, point, 2 or 3) positions, in (path, parameter) oceans."""
        guide, changes = self.waveguide, self._changes
        terms, modes = guide.horizontal.terms(oceans, jacobian), guide.wavenumbers.shape

        def unpacked(table: np.ndarray) -> np.ndarray:
            return table.view(np.result_type(table, np.complex64)).reshape(*table.shape[:-1], *modes)

        nominal = np.ascontiguousarray(guide.horizontal.nominal).reshape(len(changes), -1).view(float)
        k = nominal + (terms[:, 0] @ changes).swapaxes(0, 1)  # at each level
        k[..., 1::2] = np.minimum(k[..., 1::2], guide.least_loss.reshape(len(changes), -1))
        # In a corner of a hard family, a polynomial may be wild. No mode is let turn back, or overflow over the array.
        k[..., ::2] = np.maximum(k[..., ::2], nominal[:, ::2] / 2)
        if len(changes) == 1:
            mean = unpacked(k)[:, None]
            return Path(mean, mean.astype(np.complex64), unpacked(terms[:, 1:] @ changes[0])[:, None])

        seabed = self.geometry.seabed(positions, self.ocean_names, oceans)
        weights = guide.levels.weights(seabed.floor_m)
        along, here = seabed.shares @ weights[..., 0, :], weights[:, :1, -2, 0]
        mean, at_array = (unpacked(each @ k)[:, :, None] for each in (along, here))
        for each in (mean, at_array):
            each.real = np.maximum(each.real, guide.horizontal.nominal.real.min(axis=0) / 2)
            each.imag = np.minimum(each.imag, guide.least_loss.max(axis=0))
        # From the centre to a nearer sensor, a mode regains less than the path took from it, but for a neper.
        slack = 1 / (1 + abs(self.offsets_m).max())
        at_array.imag = np.maximum(at_array.imag, 1.5 * mean.imag.max(axis=1, keepdims=True) - slack)
        path = Path(mean, at_array.astype(np.complex64), mean[:, :, :0], floor_m=seabed.floor_m[..., -1])
        if not jacobian:
            return path
        middle = along[:, along.shape[1] // 2].astype(np.float32) @ changes.reshape(len(changes), -1)
        by_ocean = unpacked(terms[:, 1:] @ middle.reshape(len(middle), *changes.shape[1:]))[:, None]
        by_seabed = (seabed.gradients * seabed.shares @ weights[..., 1, :]).astype(np.float32)
        by_seabed = unpacked(by_seabed @ (k - k[:, guide.levels.home, None]).astype(np.float32)[:, None])
        by_tide = unpacked(weights[:, :1, -2, 1] @ k)[:, :, None].astype(np.complex64)
        return path._replace(
            by_ocean=by_ocean, by_tide=by_tide, by_seabed=by_seabed, floor_gradients=seabed.gradients[..., -1]
        )

    def _fill(self, field: np.ndarray, sources: Sources, ratios: np.ndarray, jacobian: bool) -> None:
        guide, names, oceans = self.waveguide, self.ocean_names, sources.oceans
        azimuth_deg, range_km, depth_m = np.moveaxis(sources.positions, 2, 0)
        range_m = 1000 * range_km[..., None]
        along, across = along_and_across(self.offsets_m, azimuth_deg)
        along = along + self.geometry.nearer_m(names, oceans)[:, None]
        distance_m = np.hypot(range_m - along, across)
        # The phase at the array centre needs double precision. What each sensor adds to it does not.
        extra_m = ((distance_m - range_m) * (1 + sources.doppler[:, None, None])).astype(np.float32)

        # Tables are (path, point, row, frequency, mode). Row 0 is a value, and row 1 + p its derivative by ocean p.
        path = self.path(sources.positions, oceans, jacobian)
        if sources.detunings is not None and self.dispersion is not None:
            change = sources.detunings[:, :, None, :, None] * self.dispersion
            path = path._replace(mean=path.mean + change, at_array=path.at_array + change.astype(np.float32))
        shapes = guide.shapes_at(depth_m, path.floor_m, oceans, jacobian)
        travel = _travel(path.mean, range_m[..., None, None])
        if sources.width_hz and self.dispersion is not None:
            travel = travel * self._coherence(shapes.values[:, :, :1] * travel, sources.width_hz * range_m)
        weights, lead = shapes.values * travel, []
        if jacobian:
            turning = -1j * weights[:, :, :1]
            whole_way = turning * range_m[..., None, None].astype(np.float32)
            weights[:, :, 1:] += path.by_ocean * whole_way
            lead = [shapes.by_depth * travel, path.at_array * turning]
            if path.by_seabed is not None:
                moved = path.by_seabed * whole_way
                moved += path.floor_gradients[..., None, None].astype(np.float32) * (shapes.by_floor * travel)
                moved[:, :, 1:2] += 1000 * (path.mean - path.at_array).astype(np.complex64) * turning
                lead += [moved[:, :, :2], path.by_tide * turning]
                for row, name in enumerate(DEEPENING, 2):
                    if name in names:
                        weights[:, :, 1 + names.index(name)] += (
                            np.float32(self.geometry.widths[name]) * moved[:, :, row]
                        )
            weights = np.concatenate([*lead, weights], axis=2)
        terms, k = guide.receivers.terms(oceans, jacobian), path.at_array[:, :, 0] * np.float32(ratios[:, None])
        sums, value = self._mode_sums(terms, k, weights, extra_m), weights.shape[2] - terms.shape[1]

        spreading = (distance_m**-0.5).astype(np.float32)[:, :, None]
        replica = np.multiply(sums[:, :, value], spreading, out=field[:, :, 0])
        if jacobian:
            by_place, by_depth, by_doppler, by_ocean = np.split(field[:, :, 1:], [2, 3, 4], axis=2)  # as in `names`
            per_metre = sums[:, :, 1] * spreading
            moves = np.stack([-np.radians(1) * range_m * across, 1000 * (range_m - along)], axis=2)
            moves = (moves / distance_m[:, :, None]).astype(np.float32)[:, :, :, None]
            np.multiply((per_metre - replica * (spreading**2 / 2))[:, :, None], moves, out=by_place)
            np.multiply(sums[:, :, 0], spreading, out=by_depth[:, :, 0])
            np.multiply(per_metre, extra_m[:, :, None], out=by_doppler[:, :, 0])
            # A wavenumber's change acts over each sensor's own distance. A shape's is so much less that it may too.
            farther = spreading * (distance_m / range_m).astype(np.float32)[:, :, None]
            np.multiply(sums[:, :, value + 1 :], farther[:, :, None], out=by_ocean)
            if path.by_seabed is not None:  # but the seabed far away changes nothing across the array
                by_place += sums[:, :, 2:4] * spreading[:, :, None]
                for name in set(DEEPENING) & set(names):
                    local = sums[:, :, 4] * extra_m[:, :, None] * self.geometry.widths[name] * (name == TIDE)
                    by_ocean[:, :, names.index(name)] = (sums[:, :, value + 1 + names.index(name)] + local) * spreading
            for name, bend in zip(LEANING, self.geometry.bends):
                if name in names:
                    by_ocean[:, :, names.index(name)] -= per_metre * np.float32(self.geometry.widths[name] * bend)

    def _coherence(self, amplitudes: np.ndarray, width_by_range: np.ndarray) -> np.ndarray:
        """A mode that comes before or after the rest turns against them across a band, and so counts for less in it."""
        assert self.dispersion is not None
        guide = self.waveguide
        slowness = (self.dispersion / (2 * np.pi * self.frequencies_hz[:, None])).astype(np.float32)
        powers = abs(amplitudes).astype(float) ** 2 * power(guide.receiver_shapes) + 1e-300
        usual = (np.vecdot(powers, slowness) / powers.sum(axis=-1))[..., None]
        return np.sinc(width_by_range[..., None, None] * (slowness - usual)).astype(np.float32)

    @cached_property
    def _receivers(self) -> np.ndarray:
        """(term, frequency, mode, sensor)"""
        return np.ascontiguousarray(np.moveaxis(self.waveguide.receivers.table, 0, -1))

    def receiver_shapes(self, oceans: np.ndarray) -> np.ndarray:
        """(ocean, frequency, mode, sensor)"""
        return np.tensordot(self.waveguide.receivers.terms(oceans)[:, 0], self._receivers, 1)

    def _mode_sums(self, terms: np.ndarray, k: np.ndarray, weights: np.ndarray, extra_m: np.ndarray) -> np.ndarray:
        """(path, point, row, frequency, sensor): the sum over modes of weight x receiver shape x exp(-ik extra).

        The last rows of `weights` are those of `terms`, and the ocean's derivatives gain the receiver shapes' own.
        """
        guide, first = self.waveguide, weights.shape[2] - terms.shape[1]
        value, changed = slice(first, first + 1), slice(first + 1, None)
        one_depth = self._receivers.shape[-1] == 1
        if one_depth:
            receivers = np.tensordot(terms, self._receivers[..., 0], 1)[:, None]
            moved = weights[:, :, value] * receivers[:, :, 1:]
            weights = weights * receivers[:, :, :1]
            weights[:, :, changed] += moved
        sums = np.empty((*weights.shape[:4], extra_m.shape[2]), np.complex64)
        for f, modes in enumerate(guide.mode_counts):
            wavenumber, weight = k[:, :, f, :modes, None], weights[:, :, :, f, :modes]
            if guide.uneven is not None:
                wavenumber = wavenumber + guide.uneven[:, f, :modes].T
            gains = np.exp(np.minimum(wavenumber.imag * extra_m[:, :, None], _MOST_GAIN))
            waves = phasor(-wavenumber.real * extra_m[:, :, None], gains)
            if not one_depth:
                receivers = np.tensordot(terms, self._receivers[:, f, :modes], 1)[:, None]
                moved = _over_modes(weight[:, :, first, :, None] * waves, receivers[:, 0, 1:])
                waves *= receivers[:, :, 0]
            np.matmul(weight, waves, out=sums[:, :, :, f])
            if not one_depth:
                sums[:, :, changed, f] += moved
        return sums


def _over_modes(waves: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """(path, point, row, sensor) from (path, point, mode, sensor) complex and (path, row, mode, sensor) shapes."""
    if np.iscomplexobj(shapes):  # of leaky modes
        return _over_modes(waves, shapes.real) + 1j * _over_modes(waves, shapes.imag)
    parts = np.ascontiguousarray(waves.transpose(0, 3, 2, 1)).view(np.float32)
    return (np.ascontiguousarray(shapes.transpose(0, 3, 1, 2)) @ parts).view(np.complex64).transpose(0, 3, 2, 1)


def _travel(k: np.ndarray, range_m: np.ndarray) -> np.ndarray:
    """exp(-ikr) / sqrt(k), with KRAKEN's factor."""
    cycles = k.real / (2 * np.pi) * range_m
    phase = (cycles - np.rint(cycles)).astype(np.float32) * np.float32(-2 * np.pi)
    size = np.exp(np.float32(k.imag) * np.float32(range_m)) * np.float32(abs(_SOURCE_FACTOR) / np.sqrt(k.real))
    return phasor(phase + np.float32(np.angle(_SOURCE_FACTOR) - k.imag / (2 * k.real)), size)


def at_snr(field: np.ndarray, bin_snr: float | np.ndarray) -> np.ndarray:
    """Scale each frame of (frame, frequency, sensor) so that its mean power over unit noise is `bin_snr`."""
    field = field / abs(field).max(axis=(1, 2), keepdims=True)  # a distant field's square could underflow
    gain = np.sqrt(bin_snr / np.mean(abs(field) ** 2, axis=(1, 2)))
    return field * gain.astype(np.float32)[:, None, None]
