"""Azimuth-steered features. They depend on range, depth and the ocean, and not on the source's phase or level."""

import numpy as np

from hcaloc_py.frontend.bearing import Bearings
from hcaloc_py.frontend.steering import Steering
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.numerics import TINY, hermitian
from hcaloc_py.observation import CONTEXT
from hcaloc_py.propagation.field import along_and_across
from hcaloc_py.propagation.geometry import DEPTH_FACTOR, Geometry

_FRAMES_AT_ONCE = 32
_MAX_BEAMS = 12
_WEAK_BEAM_SHARE = 0.01
_RELIEF_RANGES, _RELIEF_SCALE = 4, 10  # a tenth of the water depth is then as large as the other features


def _beam_powers(steering: Steering) -> np.ndarray:
    return steering.beam_powers[:, :_MAX_BEAMS]


def beam_statistics(
    steering: Steering, values: np.ndarray, azimuth_deg: np.ndarray, range_km: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The beams' covariance (point, frequency, beam, beam), and (point, frequency, 2) derivatives of their power.

    The derivatives are along bearing and along wavefront curvature. Both results add over frames.
    """
    beams = steering.beams(azimuth_deg, range_km, _MAX_BEAMS)
    echo = values @ hermitian(beams @ values)  # the covariance times each beam
    turning = np.einsum("tfbk,tfkb->tfk", beams, echo).imag
    across = along_and_across(steering.offsets_m, azimuth_deg)[1] / (steering.radius_m or 1)
    return beams @ echo, turning @ np.stack([across, across**2], axis=-1).astype(np.float32)


def feature_rows(
    steering: Steering,
    covariance: np.ndarray,
    derivatives: np.ndarray,
    azimuth_deg: np.ndarray,
    range_km: np.ndarray,
) -> np.ndarray:
    """(point, dimension). With a clear source, the covariance is the outer product of its first eigenvector."""
    shares = _beam_powers(steering).astype(np.float32)
    total = np.einsum("tfbb->tf", covariance).real[..., None] + TINY
    # A Hermitian matrix fits in a real one: real parts on and below the diagonal, imaginary parts above.
    packed = np.where(np.tri(shares.shape[1], dtype=bool), covariance.real, covariance.imag) / total[..., None]
    packed -= shares[..., None] * np.eye(shares.shape[1], dtype=np.float32)
    lift = (shares + _WEAK_BEAM_SHARE) ** -0.25  # weak beams tell much of depth, so part-way even them out
    packed *= 2 * lift[:, :, None] * lift[:, None]
    used = (shares[:, :, None] * shares[:, None]) > 0

    angle = np.radians(azimuth_deg)[:, None] * [1, 2]
    # An array with no symmetry hears each bearing differently. A ring does not, so it is told none.
    view = np.column_stack([np.sin(angle), np.cos(angle)]) * (not steering.isotropic)
    zone = np.log(range_km / np.median(steering.zones_km))
    parts = [packed[:, used], (8 * derivatives / total).reshape(len(packed), -1), view, zone[:, None]]
    if steering.geometry.site.ocean.bathymetry:
        parts.append(_relief(steering.geometry, azimuth_deg))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _relief(geometry: Geometry, azimuth_deg: np.ndarray) -> np.ndarray:
    """(point, 2 x range): at a few ranges along each bearing, the path's mean water depth and that at its end."""
    ranges_km, home_m = np.linspace(*geometry.site.source.range_km, _RELIEF_RANGES), geometry.site.ocean.water_depth_m
    floors_m = geometry.floors_m(np.stack(np.meshgrid(azimuth_deg, ranges_km, indexing="ij"), axis=2).reshape(-1, 2))
    floors_m = floors_m.clip(home_m / DEPTH_FACTOR)
    depths_m = np.column_stack([geometry.effective_depths_m(floors_m), floors_m[:, -1]])
    return _RELIEF_SCALE * np.log(depths_m / home_m).reshape(len(azimuth_deg), -1)


def steered_features(steering: Steering, values: np.ndarray, bearings: Bearings) -> np.ndarray:
    """(frame, dimension): each frame's features, pooled over its five frames along its bearing line."""
    windows = Windows.round_frames(len(values), CONTEXT)
    features = []
    for start in range(0, len(values), _FRAMES_AT_ONCE):
        rows = slice(start, start + _FRAMES_AT_ONCE)
        block, (azimuth_deg, rate_deg, range_km) = windows.select(rows), (part[rows] for part in bearings)
        members = [
            beam_statistics(steering, values[frames] * present[:, None, None, None], azimuth, range_km)
            for frames, present, azimuth in zip(
                block.frames.T, block.present.T, azimuth_deg + rate_deg * block.times[:, None]
            )
        ]
        covariance, derivatives = (np.sum(part, axis=0) for part in zip(*members))
        features.append(feature_rows(steering, covariance, derivatives, azimuth_deg, range_km))
    return np.concatenate(features)
