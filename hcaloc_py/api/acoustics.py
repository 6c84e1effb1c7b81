"""Modes, replicas, transmission loss and the bound, in any config's ocean."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hcaloc_py.api.given import AnyConfig, load_config
from hcaloc_py.api.models import model_of
from hcaloc_py.config.load import merged, validate
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.inference.performance import bounds
from hcaloc_py.propagation.field import Propagator, Sources
from hcaloc_py.propagation.geometry import Geometry
from hcaloc_py.propagation.waveguide import Waveguide

_MOST_VALUES = 2.5e8  # of the replicas that one call returns: 2 GB


def _numbers(given: ArrayLike, name: str) -> np.ndarray:
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise HcalocError(f"{name} must be numbers ({error}).") from error
    if not (values.size and np.isfinite(values).all()):
        raise HcalocError(f"{name} is empty, or holds NaN or infinity. Give numbers.")
    return values


def _positions(azimuth_deg: ArrayLike, range_km: ArrayLike, depth_m: ArrayLike, each: int) -> np.ndarray:
    """(..., 3), for a result of `each` values a position."""
    parts = list(map(_numbers, (azimuth_deg, range_km, depth_m), ("azimuth_deg", "range_km", "depth_m")))
    try:
        parts = list(np.broadcast_arrays(*parts))
    except ValueError as error:
        raise HcalocError(f"azimuth_deg, range_km and depth_m must broadcast together: {error}") from error
    if parts[0].size * each > _MOST_VALUES:
        raise HcalocError(f"{parts[0].size:,} positions are too many: the limit here is {_MOST_VALUES // each:,.0f}.")
    if parts[1].min() <= 0 or parts[1].max() > 500 or parts[2].min() < 0:
        raise HcalocError("range_km must be over 0 and at most 500, and depth_m 0 or more.")
    return np.stack(parts, axis=-1)


def checked_offsets(site: Config, ocean: Mapping[str, float] | None) -> dict[str, float]:
    offsets, widths = {name: float(_numbers(value, name)) for name, value in (ocean or {}).items()}, site.half_widths()
    for name, offset in offsets.items():
        if abs(offset) > widths.get(name, 0):
            raise HcalocError(
                f"ocean: {name} = {offset:g} is not within the config's [uncertainty], where its half-width is "
                f"{widths.get(name, 0):g}. Widen that, or change the config's own ocean."
            )
    return offsets


def _at_frequencies(site: Config, frequencies_hz: np.ndarray) -> Config:
    """Validated, so that the limits on size hold. Its frames are long enough to tell any two apart."""
    rate_hz, listed = 2.5 * frequencies_hz.max(), np.unique(frequencies_hz).tolist()
    signal = {"frequencies_hz": listed, "sample_rate_hz": rate_hz, "frame_samples": 2**24}
    return validate(merged(site.model_dump(), {"signal": signal, "tracks": {"frames": 1}}), "the frequencies")


def _solved(site: Config, offsets: dict[str, float]) -> Waveguide:
    from hcaloc_py.propagation.tabulate import solve_waveguide

    return solve_waveguide(site, offsets)


def modes(
    config: AnyConfig, frequency_hz: float, depths_m: ArrayLike | None = None, ocean: Mapping[str, float] | None = None
) -> dict[str, np.ndarray]:
    """At the array: complex `wavenumbers` (mode,) in rad/m, and `shapes` (depth, mode) at `depths_m` in the water."""
    site = _at_frequencies(load_config(config), _numbers(frequency_hz, "frequency_hz").reshape(-1)[:1])
    guide = _solved(site, checked_offsets(site, ocean))
    floor_m, count = guide.levels.home_m, guide.mode_counts[0]
    depths = guide.depths_m if depths_m is None else _numbers(depths_m, "depths_m").ravel()
    if depths.min() < 0 or depths.max() > floor_m + 1e-6:
        raise HcalocError(f"depths_m must lie in the water, from 0 to {floor_m:g} m.")
    shapes = guide.shapes_at(depths[None], np.full((1, len(depths)), floor_m), np.zeros((1, 0))).values
    return {"wavenumbers": guide.wavenumbers[0, :count], "depths_m": depths, "shapes": shapes[0, :, 0, 0, :count]}


def replicas(
    config: AnyConfig,
    azimuth_deg: ArrayLike,
    range_km: ArrayLike,
    depth_m: ArrayLike,
    frequencies_hz: ArrayLike | None = None,
    ocean: Mapping[str, float] | None = None,
) -> np.ndarray:
    """(..., frequency, sensor): the pressure over that at 1 m in free space, from sources whose coordinates broadcast.

    It is NaN for a source in the seabed, behind land or off the chart.
    """
    site = load_config(config)
    wanted_hz = site.signal.tones_hz if frequencies_hz is None else _numbers(frequencies_hz, "frequencies_hz").ravel()
    positions = _positions(azimuth_deg, range_km, depth_m, len(wanted_hz) * site.array.count)
    site, points = site if frequencies_hz is None else _at_frequencies(site, wanted_hz), positions.reshape(-1, 3)
    # Modes are tabulated for the water depths out to the farthest range.
    limits_km = site.source.range_km[0], max(site.source.range_km[1], points[:, 1].max())
    site = site.model_copy(update={"source": site.source.model_copy(update={"range_km": limits_km})})
    offsets = checked_offsets(site, ocean)
    field = Propagator.of(site, _solved(site, offsets), offsets).replicas(Sources.at(points), wanted_hz)
    parts = np.array_split(points, len(points) // 4096 + 1)
    field[~np.concatenate([Geometry(site, offsets).reachable(part) for part in parts])] = np.nan
    return field.reshape(*positions.shape[:-1], *field.shape[1:])


def transmission_loss(
    config: AnyConfig,
    azimuth_deg: ArrayLike,
    range_km: ArrayLike,
    depth_m: ArrayLike,
    frequencies_hz: ArrayLike | None = None,
    ocean: Mapping[str, float] | None = None,
) -> np.ndarray:
    """(..., frequency, sensor): the coherent loss of `replicas`, in dB re 1 m."""
    with np.errstate(divide="ignore"):
        return -20 * np.log10(abs(replicas(config, azimuth_deg, range_km, depth_m, frequencies_hz, ocean)))


def bound(
    config: AnyConfig, azimuth_deg: ArrayLike, range_km: ArrayLike, depth_m: ArrayLike, snr_db: ArrayLike | None = None
) -> np.ndarray:
    """(..., 3): the Cramer-Rao bound of five frames, as standard deviations of azimuth (deg), range (km) and depth (m).

    `snr_db` is in the config's sense, and broadcasts too.
    """
    positions = _positions(azimuth_deg, range_km, depth_m, 250)
    model = model_of(config)
    signal = model.config.signal
    gain_db = 0 if snr_db is None else _numbers(snr_db, "snr_db") - signal.snr_db
    shape = np.broadcast_shapes(positions.shape[:-1], np.shape(gain_db))
    points, bin_snr = np.broadcast_to(positions, (*shape, 3)).reshape(-1, 3), signal.bin_snr * 10 ** (gain_db / 10)
    propagator = Propagator.of(model.config, model.waveguide)
    return bounds(model.config, propagator, points, np.broadcast_to(bin_snr, shape).ravel()).reshape(*shape, 3)
