"""What a calibration found, in a few lines."""

from collections.abc import Iterator

import numpy as np

from hcaloc_py.calibration.array_fit import ArrayFit, stated_spreads
from hcaloc_py.calibration.fitted_array import sensor_spreads
from hcaloc_py.calibration.fitted_ocean import lean_of, offsets_of
from hcaloc_py.calibration.track_fit import TrackFit
from hcaloc_py.config.schema import Site
from hcaloc_py.config.uncertainty import TILT

_SUGGESTED = {"sensor_position_m": 1, "sensor_gain_db": 1, "sensor_phase_deg": 5}
_UNSEEN = 0.7  # of a spread: an error this large has lost under half of its variance


def summary(
    site: Site, fitted: Site, fit: ArrayFit, track: TrackFit | None, place: dict[str, float], ocean: bool
) -> str:
    lines = [*_sensors(site, fit), *_placed(fitted, place)]
    if track and TILT in track.names:
        lines += _lean(site, track, bool(place))
    if track and ocean:
        lines += _ocean(site, track)
    keys = [key for key in (*_SUGGESTED, TILT) if getattr(site.uncertainty, key)]
    if keys:
        spreads = ", ".join(f"{key} = {getattr(fitted.uncertainty, key):g}" for key in keys)
        lines.append(f"With this table, set under [uncertainty]: {spreads}")
    return "\n".join(lines)


def _sensors(site: Site, fit: ArrayFit) -> Iterator[str]:
    if not fit.frames:
        yield "No frame was clear enough to fit each sensor, or to check the wiring."
        return
    spreads, sensors, left = stated_spreads(site), len(fit.gains), sensor_spreads(fit)
    faults = fit.faults.described(site)
    yield f"Used {fit.frames} clear frames."
    yield f"Faults: {faults}. The table allows for that." if faults else "Faults: no channel is inverted or swapped."
    if spreads[0] and not (site.array.upright or site.array_shape.vertical):
        moved_m = np.hypot(*(fit.offsets_m - site.array.offsets_m).T)
        yield f"Sensors moved by {_rms(moved_m):.2g} m RMS, and sensor {moved_m.argmax() + 1} by {moved_m.max():.2g} m."
        if left["sensor_position_m"] > _UNSEEN * spreads[0]:
            yield "Positions stay unknown in at least one direction. A louder source, on more bearings, would fix them."
    if spreads[2:].any():
        change = np.log(fit.gains * fit.faults.signs(sensors) / site.array.complex_gains[fit.faults.order(sensors)])
        gain_db, phase_deg = _rms(change.real) * 20 / np.log(10), np.degrees(_rms(change.imag))
        yield f"Gains changed by {gain_db:.2g} dB RMS, and phases by {phase_deg:.2g} deg."
    wanted = list(_SUGGESTED)[site.array.upright :]
    if unfitted := [f"{key} = {_SUGGESTED[key]}" for key in wanted if not getattr(site.uncertainty, key)]:
        yield f"A spread of zero is not fitted. To fit more, set under [uncertainty], say: {', '.join(unfitted)}"


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _placed(fitted: Site, place: dict[str, float]) -> Iterator[str]:
    if not place:
        yield "Sound alone cannot show the array's place or heading. A track of the source can, with --truth."
        return
    east, north = (f"{place[f'{way}_m']:.0f} +- {place[f'{way}_se_m']:.0f} m {way}" for way in ("east", "north"))
    yield f"The array lies {east} and {north} of its stated place."
    if "turn_deg" in place:
        yield f"It is turned {place['turn_deg']:.2f} +- {place['turn_se_deg']:.2f} deg clockwise."
    if position := fitted.array.position:
        centre = f"latitude_deg = {position[0]:.6f}, longitude_deg = {position[1]:.6f}"
        yield f"If the config states the array's position, change it under [array]: {centre}"


def _lean(site: Site, track: TrackFit, placed: bool) -> Iterator[str]:
    lean, covariances = lean_of(site, track)
    east, north = (
        f"tilts {tilt:.2f} +- {np.sqrt(each[0, 0]):.2f} deg and bows {bow:.2f} +- {np.sqrt(each[1, 1]):.2f} m"
        for (tilt, bow), each in zip(lean, covariances)
    )
    if site.array_shape.vertical and not (placed and lean[0].any()):
        yield f"The line {north} toward the source. Its bearing is not known, so the table takes it to be due north."
    else:
        yield f"Against its table, the line {east} to the east, and {north} to the north."


def _ocean(site: Site, track: TrackFit) -> Iterator[str]:
    errors, widths = dict(zip(track.names, np.sqrt(track.ocean(0)[1].diagonal()))), site.half_widths()
    offsets = offsets_of(site, track)
    yield "The ocean, less the config's:" if offsets else "The config has no spread of the ocean that can be fitted."
    for name, offset in offsets.items():
        edge = ": at the end of its spread, so widen that and fit again" * (abs(offset) >= widths[name])
        yield f"  {name} {offset:+.3g} +- {errors[name] * widths[name]:.2g}{edge}"
    if offsets:
        yield "That is the water at the time of the recording. For another tide or day, widen its spreads again."
    if offsets.keys() & {"water_depth_m", "array_depth_m"}:
        yield "The table's depths go with the fitted ocean."
