"""A track's fit as an ocean, and as spreads that are narrowed to its errors."""

import numpy as np

from hcaloc_py.calibration.ocean_basis import OF_PATH
from hcaloc_py.calibration.track_fit import TrackFit
from hcaloc_py.config.ocean import MAX_EOFS, Ocean
from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import BOW, EOF, SIGMAS, SLOPE, SWING, TILT
from hcaloc_py.propagation.family import perturbed
from hcaloc_py.propagation.geometry import LEANING

_BEARINGS_DEG = range(0, 360, 10)
_STATED_AS = {SWING: SLOPE, BOW: TILT}  # these have no key of their own
_THINNEST = 0.85  # of the first layer: a config's spread must be under 0.9 of it


def offsets_of(site: Site, fit: TrackFit) -> dict[str, float]:
    """Of the unknowns that are the same on all bearings, in their own units."""
    values = fit.ocean(0)[0].clip(-1, 1).tolist()
    widths = site.half_widths().items()
    offsets = {name: round(value * width, 3) for (name, width), value in zip(widths, values)}
    return {name: offset for name, offset in offsets.items() if name not in (*OF_PATH, *LEANING)}


def lean_of(site: Site, fit: TrackFit) -> tuple[np.ndarray, np.ndarray]:
    """(east or north, tilt or bow), and (east or north, 2, 2) covariances."""
    rows, widths = [fit.names.index(name) for name in LEANING], np.array([site.half_widths()[n] for n in LEANING])
    means, covariances = map(np.array, zip(*map(fit.ocean, (90, 0))))
    return means[:, rows] * widths, covariances[:, rows][..., rows] * np.outer(widths, widths)


def fitted_ocean(site: Site, fit: TrackFit) -> Ocean:
    """What is still not known of the casts' EOFs, and of the water below a short cast, becomes its own EOFs."""
    offsets, widths = offsets_of(site, fit), site.half_widths()
    ocean = perturbed(site.ocean, offsets)
    if not (names := list(filter(_of_profile, offsets))):
        return ocean
    others = (perturbed(site.ocean, offsets | {name: offsets[name] + widths[name]}) for name in names)
    shapes = np.array([other.sound_speed for other in others])[..., 1] - np.array(ocean.sound_speed)[:, 1]
    rows = [fit.names.index(name) for name in names]
    _, sizes, eofs = np.linalg.svd(np.linalg.cholesky(fit.ocean(0)[1][np.ix_(rows, rows)]).T @ shapes, False)
    return ocean.model_copy(update={"sound_speed_eofs": tuple(map(tuple, (sizes[:, None] * eofs)[:MAX_EOFS].tolist()))})


def _of_profile(name: str) -> bool:
    return name.startswith((EOF, "deep_"))


def narrowed(site: Site, fit: TrackFit) -> dict[str, float]:
    """Keys of [uncertainty] for `fitted_ocean`. Each must hold on the worst bearing, and none grows."""
    means, covariances = map(np.array, zip(*map(fit.ocean, _BEARINGS_DEG)))
    # A path's unknowns have no key for their value, so their spreads stay centred on zero.
    reach = SIGMAS * np.sqrt(np.einsum("bpp->bp", covariances)) + abs(means) * np.isin(fit.names, OF_PATH)
    spreads = {name: 0.0 for name in fit.names if name.startswith("deep_")}
    for name, share in zip(fit.names, reach.max(axis=0).clip(max=1).tolist()):
        if not _of_profile(key := _STATED_AS.get(name, name)):
            spreads[key] = max(spreads.get(key, 0), share * getattr(site.uncertainty, key))
    offsets, stated = offsets_of(site, fit), site.uncertainty
    tide_m, lowered_m = offsets.get("water_depth_m", 0), offsets.get("array_depth_m", 0)
    layer_m = sum(layer.thickness_m for layer in site.ocean.sediment[:1]) + offsets.get("sediment_thickness_m", 0)
    most = {
        "water_depth_m": tide_m + max(stated.water_depth_m, site.ocean.water_depth_m - site.source.depth_m[1]),
        "array_depth_m": _THINNEST * (site.sensor_depths_m[0].min() + lowered_m),
        "sediment_thickness_m": _THINNEST * layer_m,
    }
    return {
        key: min(float(f"{spread:.2g}"), np.floor(100 * most.get(key, 1e9)) / 100) for key, spread in spreads.items()
    }
