"""The fitted array as the rows of a sensor table, and the spreads that go with it."""

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit
from hcaloc_py.calibration.fitted_ocean import lean_of
from hcaloc_py.calibration.track_fit import TrackFit
from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import TILT
from hcaloc_py.formats.sensors import GAIN_TITLES
from hcaloc_py.propagation.family import sensor_depths_m
from hcaloc_py.propagation.geometry import Geometry

_UNITS = np.array([1, 1, 20 / np.log(10), np.degrees(1)])  # from those of `error_root` to m, m, dB and degrees


def turned(plan: np.ndarray, clockwise_deg: float) -> np.ndarray:
    """Of an array whose first axis is east and north."""
    cosine, sine = np.cos(np.radians(clockwise_deg)), np.sin(np.radians(clockwise_deg))
    return np.tensordot([[cosine, sine], [-sine, cosine]], plan, 1)


def sensor_spreads(fit: ArrayFit) -> dict[str, float]:
    """Keys of [uncertainty]: the RMS of what is still wrong, and for positions in their worst direction."""
    root = fit.error_root * _UNITS[:, None, None]
    moments = np.einsum("asr,bsr->ab", root, root) / len(fit.gains)
    sizes = np.sqrt([np.linalg.eigvalsh(moments[:2, :2])[-1], *moments.diagonal()[2:]])
    return {f"sensor_{key}": float(f"{size:.2g}") for key, size in zip(("position_m", "gain_db", "phase_deg"), sizes)}


def sensor_columns(
    site: Site, fit: ArrayFit, track: TrackFit | None, offsets: dict[str, float]
) -> dict[str, np.ndarray]:
    """A row for each channel, in the frame of the config's positions, with the depths of the ocean's `offsets`."""
    array, (east_m, north_m, turn_deg) = site.array, track.mean[:3] if track else (0, 0, 0)
    plan = turned((fit.offsets_m - fit.offsets_m.mean(axis=0)).T, turn_deg) + np.array([[east_m], [north_m]])
    variances = np.sum(np.concatenate([turned(fit.error_root[:2], turn_deg), fit.error_root[2:]]) ** 2, axis=2)
    if track and TILT in track.names:
        (lean, covariances), bends = lean_of(site, track), Geometry(site).bends
        plan += lean @ bends
        variances[:2] += np.sum(covariances @ bends * bends, axis=1)
    stated = np.array(array.positions) if array.positions else None
    origin_m = np.zeros(2) if stated is None else stated[:, :2].mean(axis=0)
    depths_m, floors_m = sensor_depths_m(site, offsets)
    depths_m = np.minimum(depths_m, floors_m) + (0 if stated is None else stated[:, 2] - site.sensor_depths_m[0])

    columns = dict(zip(("east_m", "north_m"), plan + origin_m[:, None]))
    columns["depth_m"] = np.floor(np.broadcast_to(depths_m, array.count) * 1e4 + 1e-6) / 1e4  # never under the seabed
    if array.position:
        from pyproj import Geod

        north, east = (np.full(array.count, degrees) for degrees in array.position)
        east, north, _ = Geod(ellps="WGS84").fwd(east, north, np.degrees(np.arctan2(*plan)), np.hypot(*plan))
        columns |= {"latitude_deg": north, "longitude_deg": east}
    gains = fit.gains.astype(complex)
    columns |= dict(zip(GAIN_TITLES, (20 * np.log10(abs(gains)), (np.angle(gains, deg=True) + 90) % 360 - 90)))
    titles = "east_se_m", "north_se_m", "gain_se_db", "phase_se_deg"
    columns |= dict(zip(titles, np.sqrt(variances) * _UNITS[:, None]))
    # A swap is its own inverse, so this order also gives the sensor that each channel holds.
    order, own = fit.faults.order(array.count), np.arange(array.count)
    faults = np.select([order != own, np.isin(own, fit.faults.inverted)], ["swapped", "inverted"], "none")
    return {"sensor": own + 1} | {title: values[order] for title, values in columns.items()} | {"fault": faults}
