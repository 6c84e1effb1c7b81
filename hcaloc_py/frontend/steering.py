"""Beams that point the array at a bearing: one for each mode, and a few that span what those can hear."""

from copy import copy
from functools import cache, cached_property

import numpy as np

from hcaloc_py.config.schema import Site
from hcaloc_py.numerics import hermitian, phasor
from hcaloc_py.propagation.field import along_and_across
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.waveguide import Waveguide

_NEGLECTED_MODE_POWER = 1e-3
_NEGLECTED_BEAM_POWER = 5e-4
_ZONE_PHASE = 2.0  # radians of wavefront curvature, at the array's edge, from one range zone to the next


class Steering:
    """All in the nominal ocean. `radius_m` is zero for a vertical array, which has no bearing."""

    def __init__(self, site: Site, waveguide: Waveguide, neglected_power: float | None = None) -> None:
        self.offsets_m, self.geometry = site.array.offsets_m, Geometry(site)
        near_km, far_km = site.source.range_km
        self.waveguide = waveguide.nominal().audible(site.source, neglected_power or _NEGLECTED_MODE_POWER)
        self._neglected_beam_power = neglected_power or _NEGLECTED_BEAM_POWER
        self.wavenumbers = self.waveguide.wavenumbers.real.astype(np.float32)
        self.mode_powers = self.waveguide.mode_powers(site.source)
        self.shape = site.array_shape
        self.radius_m = 0.0 if self.shape.vertical else float(np.hypot(*self.offsets_m.T).max())
        self.top_wavenumber = float(self.wavenumbers.max())

        # Curvature goes as 1 / range, so the zones are equal steps of that.
        bending = self.top_wavenumber * self.radius_m**2 / 2000 * (1 / near_km - 1 / far_km)
        edges = np.linspace(1 / near_km, 1 / far_km, max(1, int(np.ceil(bending / _ZONE_PHASE))) + 1)
        self.zones_km = 2 / (edges[1:] + edges[:-1])
        self._spectrum = cache(self._modal_spectrum)

    def moved(self, offsets_m: np.ndarray) -> Steering:
        """With the sensors elsewhere. Its beams mix the modes as these do, since a network was trained on them."""
        moved = copy(self)
        vars(moved).update(offsets_m=offsets_m, _principal=self._principal, isotropic=self.isotropic)
        return moved

    @property
    def bearing_cells(self) -> int:
        """This many bearings hold all the detail of a beam pattern, which has 2kR harmonics."""
        return 2 * int(np.ceil(2 * self.top_wavenumber * self.radius_m)) + 16 if self.radius_m else 1

    @property
    def mean_wavenumbers(self) -> np.ndarray:
        """(frequency,)"""
        return np.average(self.wavenumbers, axis=1, weights=self.mode_powers).astype(np.float32)

    def extra_m(self, azimuth_deg: np.ndarray, range_km: np.ndarray, nearer_m: np.ndarray | float = 0.0) -> np.ndarray:
        """(point, sensor): how much farther each is from the source than the centre is."""
        along, across = along_and_across(self.offsets_m, azimuth_deg)
        range_m = 1000 * range_km[:, None]
        return np.hypot(range_m - along - nearer_m, across) - range_m

    def mode_beams(
        self,
        azimuth_deg: np.ndarray,
        range_km: np.ndarray,
        doppler: np.ndarray | float = 0.0,
        nearer_m: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """(point, frequency, mode, sensor): the conjugate of each mode's wavefront across the array.

        `doppler` is one number, or is (point, frequency).
        """
        extra_m = self.extra_m(azimuth_deg, range_km, nearer_m)
        factors = np.broadcast_to(1 + doppler, (len(extra_m), len(self.wavenumbers)))
        extra_m = (extra_m[:, None] * factors[..., None]).astype(np.float32)
        shapes, uneven = self.waveguide.receiver_shapes, self.waveguide.uneven
        beams = np.zeros((len(extra_m), *shapes.shape[:2], len(self.offsets_m)), np.complex64)
        for f, modes in enumerate(self.waveguide.mode_counts):
            k = self.wavenumbers[f, :modes, None] + (0 if uneven is None else uneven[:, f, :modes].T.real)
            beams[:, f, :modes] = phasor(k * extra_m[:, f, None]) * shapes[f, :modes].conj()
        return beams

    def _wavefronts(self, azimuth_deg: float) -> np.ndarray:
        return self.mode_beams(np.array([azimuth_deg]), np.array([np.median(self.zones_km)]))[0].astype(complex)

    @cached_property
    def _overlaps(self) -> tuple[np.ndarray, float]:
        """The mean (frequency, mode, mode) overlap of the wavefronts over a spread of bearings, and its mean square."""
        bearings, mean, square = np.arange(0.5, 360, 360 / 37), np.zeros((1, 1, 1)), 0.0
        for beams in map(self._wavefronts, bearings):
            overlaps = beams @ hermitian(beams)
            mean, square = mean + overlaps / len(bearings), square + np.vdot(overlaps, overlaps).real / len(bearings)
        return mean, square

    @cached_property
    def isotropic(self) -> bool:
        """Whether the array tells modes apart equally well at every bearing, as a dense ring does."""
        mean, square = self._overlaps
        return bool(square - np.vdot(mean, mean).real < 0.05**2 * square)

    @property
    def ring_like(self) -> bool:
        """Whether no change of the modes' amplitudes can turn its beam. A leaning line is isotropic, and not this."""
        return self.isotropic and self.shape.axis_deg is None and self.waveguide.receiver_shapes.shape[-1] == 1

    def _modal_spectrum(self, azimuth_deg: float) -> np.ndarray:
        beams = self._wavefronts(azimuth_deg)
        beams *= np.sqrt(self.mode_powers / (np.vecdot(beams, beams).real + 1e-60))[..., None]
        return np.linalg.svdvals(beams) ** 2

    def modal_spectra(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """(bearing, frequency, direction): the principal shares of a field whose modes have random amplitudes."""
        return np.array([self._spectrum(each) for each in np.rint(azimuth_deg) % 360 * (not self.isotropic)])

    def modal_dimensions(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """(bearing,): how many complex dimensions such a field has off any one replica, over all frequencies."""
        effective = 1 / np.sum(self.modal_spectra(azimuth_deg) ** 2, axis=2)
        return np.maximum(effective - 1, 0.1).sum(axis=1)

    @cached_property
    def _principal(self) -> tuple[np.ndarray, np.ndarray]:
        leaky = np.iscomplexobj(self.waveguide.receiver_shapes)
        gram = self._overlaps[0] if leaky else self._overlaps[0].real
        sizes = np.einsum("fmm->fm", gram).real
        weights = np.sqrt(self.mode_powers / np.where(sizes > 0, sizes, np.inf))
        powers, vectors = np.linalg.eigh(weights[:, :, None] * gram * weights[:, None])
        powers, vectors = powers[:, ::-1].clip(1e-30), hermitian(vectors)[:, ::-1]
        vectors = vectors * np.sign(np.take_along_axis(vectors, abs(vectors).argmax(axis=2)[..., None], 2)).conj()
        keep = powers[:, ::-1].cumsum(axis=1)[:, ::-1] > self._neglected_beam_power
        keep[:, 2 * len(self.offsets_m) // 3 :] = False  # more would take in most of the noise
        mixing = vectors * weights[:, None] * (keep / np.sqrt(powers))[..., None]
        count = keep.sum(axis=1).max()
        return (powers * keep)[:, :count], mixing[:, :count].astype(np.complex64 if leaky else np.float32)

    @property
    def beam_powers(self) -> np.ndarray:
        """(frequency, beam): the share of a typical source's power in each beam; zero for padding."""
        return self._principal[0]

    def beams(
        self, azimuth_deg: np.ndarray, range_km: np.ndarray, count: int | None = None, doppler: np.ndarray | float = 0.0
    ) -> np.ndarray:
        """(point, frequency, beam, sensor): the principal components of the mode beams, strongest first.

        They are orthonormal on a ring and on a vertical line, and so on average over bearing on any array.
        On a horizontal array they resolve wavenumber along the bearing; on a vertical one, mode shapes.
        """
        mixing = self._principal[1][:, :count]
        return (mixing @ self.mode_beams(azimuth_deg, range_km, doppler).view(mixing.dtype)).view(np.complex64)
