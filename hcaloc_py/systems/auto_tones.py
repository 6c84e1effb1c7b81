"""Tune a model to the tones in a recording, for `signal.frequencies_hz = "auto"` (docs/survey.md)."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hcaloc_py.config.schema import Site
from hcaloc_py.cores import core_count
from hcaloc_py.errors import HcalocError
from hcaloc_py.formats.timeline import Timeline
from hcaloc_py.frontend.health import Health
from hcaloc_py.frontend.inputs import Recording
from hcaloc_py.frontend.recording import SoundRecording
from hcaloc_py.frontend.stretches import Stretches
from hcaloc_py.frontend.tone_finder import WANDER, Tone, find_tones
from hcaloc_py.inference.estimates import Estimates
from hcaloc_py.systems.base import Model, system_of
from hcaloc_py.systems.locator import locate_recordings

_log = logging.getLogger(__name__)

_FINDING_SHARE = 0.3  # of a recording's progress
_APART_BINS = 2  # tones that are nearer than this give the same snapshots


def seeks_tones(site: Site) -> bool:
    """Whether its frequencies are yet to be found. A broadband source or a call has none, and is heard in the band."""
    return site.signal.find_tones and not site.signal.frequencies_hz and site.recording.spectrum in ("auto", "tones")


def tuned(
    model: Model, recordings: dict[str, Recording], report: Callable[[float], object] = lambda share: None
) -> tuple[Model, dict[str, Recording]]:
    """The model at the strongest tones of these recordings, and the recordings as it hears them.

    If it seeks none, or there are none, both are as they were. `report` is told the share of the sound that is read.
    """
    from hcaloc_py.propagation.tabulate import fit_surrogate

    if not seeks_tones(site := model.config):
        return model, recordings
    sounds = {name: each.source for name, each in recordings.items() if isinstance(each.source, SoundRecording)}
    if len(sounds) < len(recordings):
        raise HcalocError(
            'signal.frequencies_hz = "auto" finds tones in sound, and these are spectra. List their frequencies there.'
        )
    timelines, (low_hz, high_hz) = [sound.timeline for sound in sounds.values()], site.signal.band_hz
    if not (frequencies_hz := _strongest(_heard(site, timelines, report), site, timelines[0].name)):
        _log.warning(
            f"{timelines[0].name}: no tone is heard from {low_hz:g} to {high_hz:g} Hz, so all that band is used"
        )
        return model, recordings
    # Not validated again, which would take a list of frequencies for the end of "auto".
    signal = site.signal.model_copy(update={"frequencies_hz": frequencies_hz})
    site = site.model_copy(
        update={"signal": signal, "recording": site.recording.model_copy(update={"spectrum": "tones"})}
    )
    return replace(model, config=site, waveguide=fit_surrogate(site, core_count())), {
        name: replace(recordings[name], source=SoundRecording(sound.timeline, site, sound.skip))
        for name, sound in sounds.items()
    }


def locate_tuned(
    model: Model, recordings: dict[str, Recording], report: Callable[[int], None] = lambda windows: None
) -> Iterator[tuple[str, np.ndarray, Estimates]]:
    """As `locate_recordings`, with each recording at its own tones if the model seeks them."""
    if not seeks_tones(model.config):
        yield from locate_recordings(system_of(model), recordings, report)
        return
    done = count = 0

    def finding(share: float) -> None:
        report(done + round(_FINDING_SHARE * share * count))

    def locating(windows: int) -> None:
        report(done + round(windows + _FINDING_SHARE * (count - windows)))

    for name, recording in recordings.items():
        done, count = done + count, recording.window_count
        own, heard = tuned(model, {name: recording}, finding)
        yield from locate_recordings(system_of(own), heard, locating)


def _heard(site: Site, timelines: list[Timeline], report: Callable[[float], object]) -> list[Tone]:
    """A bad file or channel is left for the pass that locates to report."""
    framed, tones = [], []
    for timeline in timelines:
        health = Health(site.recording, site.array.count, timeline.channels, timeline.name)
        framed.append(Stretches(timeline, health, site.signal.band_hz, site.signal.frame_s))
    shares = iter(np.linspace(0, 1, sum(stretches.frame_count for stretches in framed)))
    with threadpool_limits(1, "blas"):
        for stretches in framed:
            tones += find_tones(stretches, stretches.read(lambda fault: None, lambda frame: report(next(shares, 1))))
    top_hz = min(timeline.rate_hz for timeline in timelines) / 2 / (1 + WANDER)
    return [tone for tone in tones if tone.frequency_hz < top_hz and tone.electrical() is None]


def _strongest(tones: list[Tone], site: Site, name: str) -> tuple[float, ...]:
    distinct_hz: list[float] = []
    for tone in sorted(tones, key=lambda tone: -tone.strength):
        if all(abs(tone.frequency_hz - other_hz) * site.signal.frame_s >= _APART_BINS for other_hz in distinct_hz):
            distinct_hz.append(round(tone.frequency_hz, 3))
    chosen_hz = tuple(sorted(distinct_hz[: site.signal.tones]))
    if chosen_hz:
        more = f", the strongest of {len(distinct_hz)}. Raise signal.tones for more" * (
            len(chosen_hz) < len(distinct_hz)
        )
        _log.warning("%s: using the tones at %s Hz%s", name, ", ".join(f"{hz:.2f}" for hz in chosen_hz), more)
    return chosen_hz
