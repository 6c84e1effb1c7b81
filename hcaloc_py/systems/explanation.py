"""What lies behind one row, as arrays (docs/explain.md)."""

from dataclasses import dataclass

import numpy as np

from hcaloc_py.calibration.array_fit import stated_spreads
from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Config
from hcaloc_py.errors import HcalocError
from hcaloc_py.frontend.call_recording import CallBlock
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.frontend.scene import Scene
from hcaloc_py.inference.chances import FALSE_ALARM
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.inference.posterior import Posterior
from hcaloc_py.inference.proposals import Layout
from hcaloc_py.inference.reasons import reason, subject
from hcaloc_py.inference.residuals import misfits, residuals
from hcaloc_py.inference.verdict import checked
from hcaloc_py.numerics import TINY
from hcaloc_py.systems.base import System
from hcaloc_py.systems.builtin import FieldSystem
from hcaloc_py.systems.call_rows import at_rest, searching
from hcaloc_py.systems.locator import first_hearing
from hcaloc_py.systems.whole_band import Retuner
from hcaloc_py.systems.wider import misfitted

Arrays = dict[str, np.ndarray]

_PEAKS, _LOWEST_SHARE = 6, 0.3


@dataclass(frozen=True)
class Explanation:
    config: Config
    system: str
    time_s: float
    status: str
    reason: str
    notes: list[str]
    arrays: Arrays


def explained(system: System, recording: Recording, time_s: float, source: int) -> Explanation:
    """Of the row nearest this time, in a short recording. Sources count from the loudest, which is 1."""
    if not isinstance(system, FieldSystem):
        raise HcalocError(f"{system.name} fits no field, so there is nothing to show. Give --config, for focalized.")
    name, listener = system.name, system.calibrated(first_hearing(recording))
    block = min(recording.blocks(), key=lambda each: abs(each.times_s - time_s).min())
    observation = block.observation
    window = int(abs(observation.estimate_times_s - time_s).argmin())
    time_s = float(observation.estimate_times_s[window])
    if observation.live.sum() < 3 or not observation.values.any():
        raise HcalocError(f"the row at {time_s:g} s is no_source: it is silent, has no call, or has too few channels.")
    if isinstance(block, CallBlock):
        listener, observation = searching(Retuner(at_rest(system.site)), listener, block)
    frames = observation.frames_around(range(window, window + 1))
    scenes = listener.scenes(observation) if listener.separates else [listener.scene(observation)]
    scenes = [each for each in scenes if np.broadcast_to(each.heard, observation.estimates)[window]] or scenes[:1]
    if not 1 <= source <= len(scenes):
        raise HcalocError(f"there is no source {source} at {time_s:g} s: {len(scenes)} can be told apart by bearing.")
    chosen, row = scenes[source - 1], window - frames.start
    scene = Scene.of(listener.scan, chosen.plain.of_frames(frames), chosen.whitener.select(frames))
    rows, posterior = listener.located(scene)
    if not listener.separates:
        rows = listener.estimate(observation.of_frames(frames))
    checks = checked(listener.site, posterior, rows.positions)[1]

    notes = [f"This is source {source} of {len(scenes)}, with the others removed."] * (len(scenes) > 1)
    notes += ["The noise is not white, and has been whitened."] * (scene.whitener.noise is not None)
    notes += ["No tones stand out, so the source is taken as broadband."] * (
        observation.broadband and observation.span > 1
    )
    if listener.widens and listener.site.half_widths() and misfitted(rows, posterior)[row]:
        notes.append("hcaloc locate goes on to try three times these spreads. Widen [uncertainty] to see that fit.")
    arrays = {
        "position": listener.finish(rows.select(np.array([row])), 1).positions[0],
        "errors": rows.errors[row],
        "fit": rows.fit[row],
        "check_subjects": np.array([subject(check) for check in checks]),
        "check_values": np.array([check.value[row] for check in checks], float),
        "check_limits": np.array([check.limit for check in checks], float),
    }
    arrays |= _surfaces(listener, scene, posterior, row) | _fitted_peaks(posterior, row)
    arrays |= _tones_and_sensors(posterior, row) | _ocean(listener.site, rows, row) | _array(listener)
    status = Status(rows.status[row]).name.lower()
    return Explanation(listener.site, name, time_s, status, reason(checks, row), notes, arrays)


def _surfaces(system: FieldSystem, scene: Scene, posterior: Posterior, row: int) -> Arrays:
    """Along the fitted course, in the fitted ocean. Each is a share of all the power."""
    likelihood, state, observation = (
        posterior.likelihood.select(np.array([row])),
        posterior.assessment.state,
        scene.observation,
    )
    windows, course = likelihood.windows, likelihood.sources(state[[row]])
    frames, (azimuth_deg, range_km, _) = windows.frames[windows.present], course.positions[windows.present].T
    centre, (low, high) = posterior.positions[row], system.site.source.limits[:, 1:]
    layout = Layout(windows.length, observation.step_s, bool(((centre[1:] < low) | (centre[1:] > high)).any()))
    search = system.matched.searcher.search(layout, state[row, likelihood.parameters.mask("ocean")], centre[0])
    offsets = course.doppler + (0 if observation.detunings is None else observation.detunings[frames])
    modal = system.scan.steering.mode_beams(azimuth_deg, range_km, offsets, search.nearer_m) @ scene.columns[frames]
    each = (
        search.surfaces(modal, azimuth_deg, observation.live, scene.whitener.noise)
        / scene.columns[frames, :, 0, 0].size
    )
    maxima = search.maxima(each, windows, np.ones(1) / observation.live.sum(), _LOWEST_SHARE)
    highest = np.argsort(-maxima.height)[:_PEAKS]

    scans = system.scan.surfaces(scene.columns[frames])
    cells = scans.shape[2]
    turns = np.rint(wrapped(azimuth_deg - centre[0]) * cells / 360).astype(int)
    scan = np.mean([np.roll(own, -turn, axis=1) for own, turn in zip(scans, turns)], axis=0).max(axis=0)
    return {
        "ranges_km": search.grid.inner_km,
        "depths_m": search.grid.depths_m,
        "ambiguity": search.along_lines(each, windows)[0],
        "peaks": np.column_stack([maxima.range_km, maxima.depth_m, maxima.height + 1 / observation.live.sum()])[
            highest
        ],
        "azimuths_deg": np.arange(cells) * 360 / cells,
        "bearing_scan": scan / max(scan.max(), TINY),
    }


def _fitted_peaks(posterior: Posterior, row: int) -> Arrays:
    others = posterior.sidelobes()
    own = np.flatnonzero((others.window == row) & (others.odds > FALSE_ALARM))
    own = own[np.argsort(-others.odds[own])[:_PEAKS]]
    places = posterior.peaks.states[others.peak[own]][:, posterior.position] % [360, np.inf, np.inf]
    return {
        "best_fit": posterior.positions[row] % [360, np.inf, np.inf],
        "sidelobes": np.column_stack([places, others.odds[own]]),
    }


def _tones_and_sensors(posterior: Posterior, row: int) -> Arrays:
    likelihood, state = posterior.likelihood.select(np.array([row])), posterior.assessment.state[[row]]
    linear, left, observation = likelihood.linearise(state), residuals(likelihood, state), likelihood.observation
    snr = (linear.beam_snr[likelihood.windows.present].mean(axis=0) - 1) / observation.live.sum()
    signal, misfit = left.signal[0], misfits(likelihood, linear)[0][0].clip(0)
    information = np.where(observation.live, left.sensor_information[0, 0] + TINY, np.nan)
    gain, phase, _ = left.sensor_score[0] / information
    return {
        "frequencies_hz": observation.frequencies_hz,
        "tone_snr_db": 10 * np.log10(np.where(snr > 0, snr, np.nan)),
        "tone_fit": np.where(snr > 0, signal / (signal + misfit + TINY), np.nan),
        "sensor_residual": 1 + gain + 1j * phase,
        "sensor_residual_se": information**-0.5,
    }


def _ocean(site: Config, rows: Estimates, row: int) -> Arrays:
    widths = site.half_widths() if rows.ocean else {}
    scale = np.array(list(widths.values()))
    return {
        "ocean_names": np.array(list(widths), str),
        "ocean_half_widths": scale,
        "ocean_offsets": scale * (rows.ocean.values[row] if rows.ocean else 0),
        "ocean_errors": scale * (rows.ocean.errors[row] if rows.ocean else 0),
    }


def _array(system: FieldSystem) -> Arrays:
    """Each is (4, sensor): east and north in m, gain in dB and phase in degrees."""
    stated, fitted = system.site.array, system.array
    units, gains = np.array([[1], [1], [20 / np.log(10)], [np.degrees(1)]]), np.log(fitted.gains / stated.complex_gains)
    return {
        "array_offsets": units * np.vstack([(fitted.offsets_m - stated.offsets_m).T, gains.real, gains.imag]),
        "array_errors": units * np.linalg.norm(fitted.error_root, axis=2),
        "array_spreads": units[:, 0] * stated_spreads(system.site),
    }
