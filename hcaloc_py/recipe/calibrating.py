"""Fit one deployment's array, and with a true track its place, heading and ocean. docs/calibration.md describes it."""

import json
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.calibration.array_fit import ArrayFit
from hcaloc_py.calibration.estimator import calibrate
from hcaloc_py.calibration.fitted_array import sensor_columns, sensor_spreads, turned
from hcaloc_py.calibration.fitted_ocean import fitted_ocean, narrowed, offsets_of
from hcaloc_py.calibration.track_fit import Rows, TrackFit, fit_track
from hcaloc_py.config.geometry import SOUND_M_S
from hcaloc_py.config.load import validate
from hcaloc_py.config.schema import Config
from hcaloc_py.config.uncertainty import TILT
from hcaloc_py.errors import HcalocError
from hcaloc_py.evaluation.matching import Reported, likeliest_turn_deg, owners_of, runs
from hcaloc_py.evaluation.truth import Columns, Truth, as_heard
from hcaloc_py.formats.grids import mean_position
from hcaloc_py.formats.sensors import GAIN_TITLES
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.inference.chances import SIGNIFICANT
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.recipe import progress as bars
from hcaloc_py.recipe.calibration_summary import summary
from hcaloc_py.recipe.labelled import truths_for
from hcaloc_py.systems.base import Model, system_named
from hcaloc_py.systems.builtin import FieldSystem, Focalized, Refined
from hcaloc_py.systems.locator import first_hearing, locate_recordings

_DAY_S = 86400  # between recordings that have no clock
_OTHER_SOURCE = np.array([1, 0.1])  # degrees, and a share of the range: a track that misses by more is not the source's
_SAME_PATH_DEG = 0.5  # 90 m at 10 km, which is about a chart's cell


@dataclass(frozen=True)
class Calibration:
    sensors: Columns  # of the sensor table
    config: Config  # with that array, and the fitted ocean if it was asked for
    faults: str  # of wiring, in words; empty if there is none
    place: dict[str, float]  # the array's shift and turn, with standard errors; empty with no truth
    summary: str
    skipped: list[str]  # why each bad file among good ones was left out


def calibrate_deployment(
    model: Model, recordings: dict[str, Recording], truth: Path | None, ocean: bool, shown: bool, skipped: list[str]
) -> Calibration:
    """`skipped` is the list that the recordings add their faults to."""
    site, total = model.config, sum(each.window_count for each in recordings.values())
    truths = _truths(site, recordings, truth) if truth else {}
    system = (Refined if system_named(model.system).network is Refined.network else Focalized)(model)
    with bars.shares("calibrate", shown) as show, threadpool_limits(1, "blas"):
        heard = [0]

        def advance(windows: int) -> None:
            heard[0] += windows
            show(heard[0] / total)

        hearings = (first_hearing(each, advance, skipped.append) for each in recordings.values())
        fit = calibrate(site, system.scan.steering, chain.from_iterable(hearings), system.scan, warn=False)
    track = None
    if truths or ocean or TILT in site.half_widths():
        track = _track_fit(system, fit, recordings, truths, shown)
    if not (fit.frames or track):
        raise HcalocError(
            "no source is clear in the recording, so nothing was fitted. Check its channels and the config's "
            "frequencies. The sensor table must be good to a sixth of the longest wavelength."
        )
    if (truths or ocean) and not track:
        raise HcalocError(
            f"no row is `ok`{f' at the times of {truth}' if truth else ''}, so the place and the ocean cannot be "
            "fitted. See what `hcaloc locate` says of the recording, or leave out --truth and --ocean."
        )
    columns = sensor_columns(site, fit, track, offsets_of(site, track) if track and ocean else {})
    config = _fitted_config(site, columns, fit, track, ocean)
    place = _place(site, track) if track and truths else {}
    words = summary(site, config, fit, track, place, ocean)
    return Calibration(columns, config, fit.faults.described(site), place, words, list(dict.fromkeys(skipped)))


def _truths(site: Config, recordings: dict[str, Recording], path: Path) -> dict[str, Truth]:
    truths = truths_for(recordings, path, site)
    if next(iter(truths.values())).recordings is None and len({t.times_s[0] for t in truths.values()}) < len(truths):
        raise HcalocError(f"{path} has no recording column, and there are several recordings. Add one.")
    return truths


def _track_fit(
    system: FieldSystem, fit: ArrayFit, recordings: dict[str, Recording], truths: dict[str, Truth], shown: bool
) -> TrackFit | None:
    """None if no row is `ok`."""
    site, window_s = system.site, max(each.span * each.step_s for each in recordings.values())
    if not len((rows := _rows(system.with_array(fit), recordings, truths, shown)).times_s):
        return None
    track = fit_track(site, rows, window_s)
    turn_deg = track.mean[2]
    if site.ocean.bathymetry and abs(turn_deg) > _SAME_PATH_DEG and fit.frames and site.array_shape.axis_deg is None:
        # The rows were located over the seabed of the wrong bearings.
        root = np.concatenate([turned(fit.error_root[:2], turn_deg), fit.error_root[2:]])
        righted = replace(fit, offsets_m=turned(fit.offsets_m.T, turn_deg).T, error_root=root)
        if len((again := _rows(system.with_array(righted), recordings, truths, shown)).times_s):
            again.estimates.positions[:, 0] -= turn_deg
            rows, track = again, fit_track(site, again, window_s)
    found = rows.estimates
    allowed = _OTHER_SOURCE * [1, np.median(found.positions[:, 1])] + SIGNIFICANT * np.median(found.errors, axis=0)[:2]
    if (wrong := track.misses[:2] > allowed).any():
        apart = " and ".join(f"{size:.2g} {unit}" for size, unit, far in zip(track.misses, ("deg", "km"), wrong) if far)
        raise HcalocError(
            f"{next(iter(truths.values())).path} is not the track of the source that is heard: wherever the array is "
            f"put, they are {apart} apart. Check its times, which are UTC unless they say otherwise, and --start."
        )
    return track


def _rows(system: FieldSystem, recordings: dict[str, Recording], truths: dict[str, Truth], shown: bool) -> Rows:
    """Those that are `ok`, and are of a source in the truth if there is any."""
    total, parts, covered = sum(each.window_count for each in recordings.values()), [], not truths
    shape, numbered = system.site.array_shape, 0
    with bars.shares("locate", shown) as show:
        located = locate_recordings(system, recordings, lambda done: show(done / total), calibrating=False)
        for number, (name, times_s, estimates) in enumerate(located):
            now = then = np.full((len(times_s), 1, 3), np.nan)
            if truths:
                now = then = truths[name].each_at(times_s, name)
            if truths and truths[name].from_gps:  # sound arrives from where the source was
                then = truths[name].each_at(times_s[:, None] - np.nan_to_num(1000 * now[..., 1]) / SOUND_M_S, name)
                if not shape.vertical and shape.axis_deg is None:
                    then = np.where(np.isnan(then), as_heard(now, shape, estimates.lead_deg), then)
                now = np.where(np.isnan(then), np.nan, now)
            known, start = np.isfinite(now).any(axis=(1, 2)) | (not truths), recordings[name].start
            covered |= bool(known.any())
            clock_s = times_s + (start.timestamp() if start else number * _DAY_S)
            estimates = replace(estimates, source=estimates.source + numbered)  # each recording counts from 1
            numbered = estimates.source.max(initial=numbered)
            parts.append(Rows(clock_s, estimates, now, then).select(known & (estimates.status == Status.OK)))
    if not parts:
        raise HcalocError("no file of the recording could be read. `hcaloc locate` says why.")
    if not covered:
        truth = next(iter(truths.values()))
        raise HcalocError(
            f"{truth.path} covers {truth.times_s.min():g} to {truth.times_s.max():g} s from the recording's start, and "
            "none of its windows. Check the table's times, which are UTC unless they say otherwise, and --start."
        )
    times, rows, nows, thens = zip(*parts)
    every = Rows(np.concatenate(times), Estimates.joined(list(rows)), np.vstack(nows), np.vstack(thens))
    owners = np.zeros(len(every.times_s), int)
    if truths and len(owners):
        reported = Reported.of(every.estimates)._replace(window=runs(every.times_s))
        turn_deg = likeliest_turn_deg(shape, reported, every.then)
        owners = owners_of(shape, reported, np.add(every.then, [turn_deg, 0, 0]))
    own = np.arange(len(owners)), owners
    return every._replace(now=every.now[own], then=every.then[own]).select(owners >= 0)


def _place(site: Config, track: TrackFit) -> dict[str, float]:
    values = dict(zip(("east_m", "north_m", "turn_deg"), track.mean.tolist()))
    values |= dict(zip(("east_se_m", "north_se_m", "turn_se_deg"), np.sqrt(track.covariance.diagonal()).tolist()))
    return {name: value for name, value in values.items() if not (site.array_shape.vertical and "turn" in name)}


def _fitted_config(site: Config, columns: Columns, fit: ArrayFit, track: TrackFit | None, ocean: bool) -> Config:
    document = site.model_dump()
    document["array"] |= {
        "positions": np.column_stack([columns[title] for title in ("east_m", "north_m", "depth_m")]).tolist(),
        "gains": np.column_stack([columns[title] for title in GAIN_TITLES]).tolist(),
    }
    if site.array.position:
        centre = mean_position(columns["latitude_deg"], columns["longitude_deg"])
        document["array"] |= dict(zip(("latitude_deg", "longitude_deg"), centre))
    document["uncertainty"] |= sensor_spreads(fit)
    if track:
        spreads = narrowed(site, track)
        document["uncertainty"] |= {key: spread for key, spread in spreads.items() if ocean or key == TILT}
        if ocean:
            text = fitted_ocean(site, track).model_dump_json()  # rounded, as the table's depths are
            document["ocean"] = json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))
        if chart := document["ocean"]["bathymetry"]:  # which is about the array's centre
            for key, shift_m in zip(("east_m", "north_m"), track.mean):
                chart[key] = [edge_m - shift_m for edge_m in chart[key]]
    return validate(document, "the fitted config")
