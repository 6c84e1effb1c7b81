"""One row for a call: search at a few frequencies of its band, and fit at all (docs/calls.md)."""

from dataclasses import replace

import numpy as np

from hcaloc_py.config.schema import Config
from hcaloc_py.frontend.call_recording import CallBlock
from hcaloc_py.inference.estimates import Estimates, Status
from hcaloc_py.numerics import TINY, power
from hcaloc_py.observation import Observation
from hcaloc_py.systems.builtin import FieldSystem
from hcaloc_py.systems.whole_band import Retuner, refitted

_SEARCHED = 16  # from so many frequencies to twice as many
_EDGE_STEPS = 4  # a band is widened to one of so many to eight steps, so that like calls share their tables
# Of a beam's power over that beside the call. A steady source's varies by less, and noise's by 1 / sqrt(bins).
_RISE = 1.3
# What the field changes within a sub-band averages away for noise, and not for one waveform. Set on validation sweeps.
_ONE_WAVEFORM = 1.25


def at_rest(config: Config) -> Config:
    source = config.source.model_copy(update={"max_speed_m_s": 0, "max_depth_rate_m_s": 0})
    return config.model_copy(update={"source": source})


def searching(retuner: Retuner, like: FieldSystem, block: CallBlock) -> tuple[FieldSystem, Observation]:
    """At a few frequencies of the call's band."""
    frequencies_hz = block.whole.frequencies_hz
    band = _band(frequencies_hz, block.call.low_hz, block.call.high_hz)
    few = band[:: max(1, len(band) // _SEARCHED)]
    return retuner.system(like, frequencies_hz, few), _within(block.whole, few)


def call_row(retuner: Retuner, like: FieldSystem, block: CallBlock) -> Estimates:
    frequencies_hz, (searcher, few) = block.whole.frequencies_hz, searching(retuner, like, block)
    band, layers = _band(frequencies_hz, block.call.low_hz, block.call.high_hz), searcher.estimate_each(few)
    system, whole = retuner.system(like, frequencies_hz, band), _within(block.whole, band)
    if block.beside is not None:
        layers = _risen(system, whole, replace(whole, values=block.beside[None, band]), layers)
    return (layers if searcher is system else refitted(system, whole, layers, block.keep))[0].widened(_ONE_WAVEFORM)


def _band(frequencies_hz: np.ndarray, low_hz: float, high_hz: float) -> range:
    first, last = abs(frequencies_hz[:, None] - [low_hz, high_hz]).argmin(axis=0).tolist()
    step = 2 ** int(np.log2(max(1, (last - first) // _EDGE_STEPS)))
    return range(first // step * step, min(len(frequencies_hz), (last // step + 1) * step))


def _within(observation: Observation, chosen: range) -> Observation:
    return replace(observation, values=observation.values[:, chosen], frequencies_hz=observation.frequencies_hz[chosen])


def _risen(system: FieldSystem, during: Observation, beside: Observation, layers: list[Estimates]) -> list[Estimates]:
    """The sources, with the call first: the one whose beam rises most. One that was there anyway is not the call."""
    heard = [layer for layer in layers if layer.status[0] != Status.NO_SOURCE]
    if not heard:
        return layers
    azimuth_deg, range_km, _ = np.concatenate([layer.positions for layer in heard]).T
    beams = system.scan.steering.beams(azimuth_deg, range_km) * during.live
    now, usual = (
        power(beams @ system.array.mended(each).values, axis=(2, 3)).astype(float) for each in (during, beside)
    )
    rises = np.sum(now / (now + usual + TINY), axis=1) / (np.sum(usual / (now + usual + TINY), axis=1) + TINY)
    if rises.max() < _RISE:
        return [Estimates.silent(1)]
    return [heard[index] for index in np.argsort(-rises)]
