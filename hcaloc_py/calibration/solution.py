"""Fisher scoring of the sensors' errors, from low frequencies to high (docs/calibration.md, Eq. 5)."""

import numpy as np
from scipy import linalg
from scipy.special import chdtri

from hcaloc_py.calibration.array_fit import stated_spreads
from hcaloc_py.calibration.frames import Frames
from hcaloc_py.calibration.paths import Paths, Unknowns, unknowns_spreads
from hcaloc_py.calibration.scoring import scores
from hcaloc_py.calibration.span import ModalSpan
from hcaloc_py.config.schema import Site
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.numerics import phasor

_LINEAR_RADIANS = 1.0  # the most that one step turns a sensor's phase, or a frame's at an RMS sensor
_SPREADS_HELD = (
    3  # few errors are larger. The first frequencies are those that such an error turns by no more than that
)
_WIDENING = 1.3  # of the band's top, from one step to the next
_MOST_STEPS = 12  # with the whole band
_SETTLED = 0.1  # the mean square of a step, in standard errors
_MOST_PRECISION = 1e5  # over the prior's, which any more would lose in the rounding of single precision
_THIN = 0.3  # an array whose width is under this share of its length may be scanned on its wrong side


class Solution:
    """`errors` is (4, sensor), as in `stated_spreads`."""

    def __init__(self, site: Site, steering: Steering, frames: Frames, errors: np.ndarray | None = None) -> None:
        self.site, self.steering, self.frames = site, steering, frames
        self.wavenumbers, self.spreads = steering.mean_wavenumbers, stated_spreads(site)
        self.errors = np.zeros((4, site.array.count)) if errors is None else errors
        self.unknowns, self.alike = Unknowns.of(frames), frames.alike()
        self._factor = np.eye(len(self._free))  # Cholesky's, of the precision of the free errors over their spreads
        self._point()

    @property
    def _free(self) -> np.ndarray:
        return np.flatnonzero(np.repeat(self.spreads, self.errors.shape[1]))

    @property
    def offsets_m(self) -> np.ndarray:
        return self.site.array.offsets_m + self.errors[:2].T

    @property
    def gains(self) -> np.ndarray:
        return np.exp(self.errors[2] + 1j * self.errors[3]).astype(np.complex64)

    @property
    def paths(self) -> Paths:
        return Paths.of(self.site, self.offsets_m, self.unknowns)

    @property
    def turns(self) -> np.ndarray:
        """(frame, frequency, sensor): what the array does to a vector that lies in `span`."""
        return phasor(self.wavenumbers[:, None] * (self.paths.advance_m - self._spanned_m)[:, None]) * self.gains

    def _point(self) -> None:
        """Build the span where the sensors and sources are now. Small moves from there only turn its phases."""
        near_km, far_km = self.site.source.range_km
        range_km = 1 / np.clip(1000 * self.unknowns.curvature, 1 / far_km, 1 / near_km)
        frames = self.frames._replace(azimuth_deg=np.degrees(self.unknowns.azimuth), range_km=range_km)
        self.span = ModalSpan.at(self.steering.moved(self.offsets_m), frames.azimuth_deg, range_km, frames.live)
        still = Unknowns.of(frames._replace(shifts=0 * frames.shifts))
        self._spanned_m = Paths.of(self.site, self.offsets_m, still).advance_m

    def _choose_sides(self) -> bool:
        """Move each source to the side of a thin array where it fits better. Returns whether any moved."""
        plan = self.site.array.offsets_m
        variances, axes = np.linalg.eigh(plan.T @ plan)
        if self.steering.shape.vertical or variances[0] > _THIN**2 * variances[1]:
            return False
        azimuths, evidence = [2 * np.arctan2(*axes[:, 1]) - self.unknowns.azimuth, self.unknowns.azimuth], []
        for azimuth in azimuths:
            self.unknowns = self.unknowns._replace(azimuth=azimuth)
            self._point()
            evidence.append(self.span.split(self.frames.vectors / self.turns).evidence)
        if not (moved := evidence[0] > evidence[1] - np.log(FALSE_ALARM)).any():
            return False
        self.unknowns = self.unknowns._replace(azimuth=np.where(moved, *azimuths))
        self._point()
        return True

    def solve(self) -> Solution:
        wavenumbers = self.wavenumbers
        top = max(_WIDENING * wavenumbers[0], _LINEAR_RADIANS / (_SPREADS_HELD * self.spreads[0] + 1e-9))
        while (admitted := int(np.sum(wavenumbers <= top))) < len(wavenumbers):
            for _ in range(2):
                self._step(admitted)
            self._choose_sides()
            top = max(_WIDENING * top, wavenumbers[admitted])
        return self.settle()

    def settle(self) -> Solution:
        """With the whole band."""
        self._step(len(self.wavenumbers))
        self._point()
        for _ in range(_MOST_STEPS):
            if self._step(len(self.wavenumbers)) < _SETTLED and not (self._choose_sides() or self._widen()):
                break
        return self

    def _step(self, admitted: int) -> float:
        """Returns the step's mean square, in standard errors."""
        paths, wavenumbers, spreads = self.paths, self.wavenumbers[:admitted], unknowns_spreads(self.site)
        vectors, unknowns = (self.frames.vectors / self.turns)[:, :admitted], self.unknowns.stacked
        centres = Unknowns.of(self.frames)._replace(azimuth=self.unknowns.azimuth).stacked
        off = (unknowns - centres) / np.where(spreads > 0, spreads, 1)
        found = scores(self.span.lowest(admitted), vectors, self.alike, wavenumbers, paths, spreads, off)

        free, step = self._free, np.zeros(self.errors.size)
        scales = np.repeat(self.spreads, self.errors.shape[1])[free]
        radians = max(wavenumbers[-1] * self.spreads[0], *self.spreads[2:])
        dispersion = max(found.dispersion, found.gross * radians**2 / _MOST_PRECISION)
        precision = found.information[np.ix_(free, free)] * np.outer(scales, scales / dispersion) + np.eye(len(free))
        self._factor = linalg.cholesky(precision, check_finite=False)
        gradient = scales * found.score[free] / dispersion - self.errors.flat[free] / scales
        whitened = linalg.cho_solve((self._factor, False), gradient, check_finite=False)
        step[free] = scales * whitened

        moves = step.reshape(4, -1)
        turned = np.hypot(wavenumbers[-1] * np.hypot(*moves[:2]), np.hypot(*moves[2:]))
        moves /= np.maximum(1, turned / _LINEAR_RADIANS)
        own = found.steps - found.coupling @ step
        turned = wavenumbers[-1] * np.matvec(paths.by_unknown, own).std(axis=1, keepdims=True)
        own /= np.maximum(1, turned / _LINEAR_RADIANS)
        self.errors, self.unknowns = self.errors + moves, self.unknowns.stepped(own)
        return float(whitened @ gradient) / max(1, len(free))

    def _whitened_root(self) -> np.ndarray:
        """(4, sensor, rank), in spreads."""
        root = np.zeros((self.errors.size, len(self._factor)))
        root[self._free] = linalg.solve_triangular(self._factor, np.eye(len(self._factor)), check_finite=False)
        return root.reshape(*self.errors.shape, len(self._factor))

    @property
    def error_root(self) -> np.ndarray:
        return self.spreads[:, None, None] * self._whitened_root()

    def _widen(self) -> bool:
        """Where the errors that are seen exceed their spread beyond chance, so must the unseen. Says if any did."""
        seen, before = 1 - np.sum(self._whitened_root() ** 2, axis=2), self.spreads.copy()
        for kind in ([0, 1], [2], [3]):
            if (spread := before[kind[0]]) and (freedom := seen[kind].sum()) > 1:
                squares = np.sum(np.minimum(abs(self.errors[kind] / spread), _SPREADS_HELD) ** 2)
                if squares > chdtri(freedom, FALSE_ALARM):
                    self.spreads[kind] *= np.sqrt(squares / freedom)
        return bool((self.spreads > before).any())
