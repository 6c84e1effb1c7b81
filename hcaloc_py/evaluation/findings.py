"""What a first look found, as tables and as lines for a config."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.config.schema import Signal
from hcaloc_py.evaluation.track_table import clock_column
from hcaloc_py.evaluation.truth import Columns
from hcaloc_py.frontend.contacts import Contact
from hcaloc_py.frontend.first_look import FirstLook
from hcaloc_py.frontend.stretches import Stretches
from hcaloc_py.frontend.tone_finder import WANDER, Tone
from hcaloc_py.frontend.tones import CLOCK_ERROR

_USUAL = Signal()


@dataclass(frozen=True)
class Group:
    """What is heard on one bearing, or else all that has none."""

    title: str
    azimuth_deg: float  # the mean over the recording, or NaN
    tones: Columns
    calls: Columns
    config: str  # lines of TOML


@dataclass(frozen=True)
class Findings:
    """Of one recording."""

    name: str
    facts: str  # its size, and what was analysed
    groups: list[Group]
    electrical: Columns  # tones that are not from the sea
    channels: Columns
    config: str  # for whatever is in the band
    look: FirstLook

    def text(self) -> str:
        parts = [f"{self.name}: {self.facts}"]
        rows = zip(*(self.channels[title] for title in ("channel", "health", "faulty_percent")))
        parts += [
            f"Channel {number} is {fault} for {share:.0f}% of the time." for number, fault, share in rows if share
        ]
        rows = zip(self.electrical["frequency_hz"], self.electrical["cause"])
        parts += [f"Not from the sea: {frequency_hz:.2f} Hz, {cause}." for frequency_hz, cause in rows]
        parts += [f"\n# {group.title}\n{group.config}" for group in self.groups]
        return "\n".join(parts if self.groups else [*parts, f"\n# No tone or call was found\n{self.config}"])


def findings_of(name: str, look: FirstLook, stretches: Stretches, start: datetime | None) -> Findings:
    timeline, (low_hz, high_hz) = stretches.timeline, stretches.band_hz
    sound_s, gaps = sum(run.samples for run in timeline.runs) / timeline.rate_hz, len(timeline.runs) - 1
    facts = (
        f"{_counted(timeline.channels, 'channel')} at {timeline.rate_hz:g} Hz, {sound_s:.1f} s"
        + f" with {_counted(gaps, 'gap')}" * bool(gaps)
        + f", from {clock_column(start, np.zeros(1))[0]}" * bool(start)
        + f". Searched from {low_hz:.4g} to {high_hz:.5g} Hz in bins of {1 / stretches.step_s:.2g} Hz"
        + f", on {len(stretches.sensors)} of the channels" * (len(stretches.sensors) < timeline.channels)
        + "."
    )
    groups = [_group(contact, look, stretches, start) for contact in look.contacts]
    electrical = _tone_columns([tone for tone, _ in look.electrical], stretches)
    electrical["cause"] = np.array([cause for _, cause in look.electrical], str)
    config = _lines(
        _band(*_USUAL.band_hz if low_hz <= 100 and high_hz > 320 else (low_hz, 0.95 * high_hz)), "broadband"
    )
    return Findings(name or timeline.name, facts, groups, electrical, stretches.health.table(), config, look)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _columns(items: list[Any], *titles: str) -> Columns:
    return {title: np.array([getattr(item, title) for item in items], float) for title in titles}


def _tone_columns(tones: list[Tone], stretches: Stretches) -> Columns:
    """The SNR is in the bin of a config's default frame, whatever this recording's was."""
    snrs, frames = _columns(tones, "snr", "frames").values()
    return _columns(tones, "frequency_hz", "low_hz", "high_hz", "first_s", "last_s") | {
        "snr_db": 10 * np.log10(snrs * _USUAL.frame_s / stretches.step_s),
        "heard_percent": (100 * frames / stretches.frame_count).clip(max=100),
    }


def _group(contact: Contact, look: FirstLook, stretches: Stretches, start: datetime | None) -> Group:
    tones = _tone_columns(contact.tones, stretches)
    calls = _columns(contact.calls, "start_s", "end_s", "low_hz", "high_hz", "snr_db")
    calls["azimuth_deg"] = np.array([look.call_azimuths_deg[call] for call in contact.calls])
    calls |= {"start_utc": clock_column(start, calls["start_s"])} if start else {}
    counts = [_counted(len(own), noun) for own, noun in ((contact.tones, "tone"), (contact.calls, "call")) if own]
    if contact.tones:
        config = _tone_lines(tones, np.argsort([-tone.strength for tone in contact.tones]), stretches.step_s)
    else:
        config = _lines(_band(float(np.median(calls["low_hz"])), float(np.median(calls["high_hz"]))), "calls")
    return Group(f"{_bearing(contact, look)}: {' and '.join(counts)}", contact.azimuth_deg, tones, calls, config)


def _bearing(contact: Contact, look: FirstLook) -> str:
    if not look.shape or not len(contact.times_s):
        return "No clear bearing" if look.shape else "Bearing unknown"
    ends_deg = contact.azimuths_deg[[contact.times_s.argmin(), contact.times_s.argmax()]]
    shown_deg = ends_deg if abs(wrapped(np.diff(ends_deg))) >= 2 else np.array([contact.azimuth_deg])
    sides = [shown_deg, *[look.shape.mirror_deg(shown_deg)] * (look.shape.axis_deg is not None)]
    return f"Bearing {', or '.join(' to '.join(f'{round(each) % 360}' for each in side) for side in sides)} deg"


def _band(low_hz: float, high_hz: float) -> dict[str, str]:
    """With no more frequencies than it has bins for."""
    low_hz, high_hz = float(f"{low_hz:.4g}"), float(f"{max(high_hz, 1.01 * low_hz, low_hz + 1):.4g}")
    fit = int((high_hz - low_hz) * _USUAL.frame_s)
    return (
        {"band_hz": f"[{low_hz:g}, {high_hz:g}]"} | ({"tones": str(fit)} if fit < _USUAL.tones else {}) | _rate(high_hz)
    )


def _rate(top_hz: float) -> dict[str, str]:
    """The default frame at a rate that holds this frequency, if the default rate does not."""
    factor = 2 ** int(np.log2(4.1 * top_hz / _USUAL.sample_rate_hz).clip(0))
    keys = {
        "sample_rate_hz": f"{factor * _USUAL.sample_rate_hz:.0f}",
        "frame_samples": str(factor * _USUAL.frame_samples),
    }
    return keys if factor > 1 else {}


def _tone_lines(tones: Columns, ranked: np.ndarray, step_s: float) -> str:
    """The strongest. A list is for tones that keep within a source's Doppler shift, and "auto" follows the others."""
    chosen = np.sort(ranked[: _USUAL.tones])
    chosen = chosen[np.diff(tones["frequency_hz"][chosen], prepend=-np.inf) * _USUAL.frame_s > 1.1]
    frequencies_hz, spans_hz = tones["frequency_hz"][chosen], (tones["high_hz"] - tones["low_hz"])[chosen]
    if np.median((spans_hz - 1 / step_s) / 2 / frequencies_hz) > CLOCK_ERROR:
        band = _band(frequencies_hz[0] * (1 - WANDER), frequencies_hz[-1] * (1 + WANDER))
        keys = {"frequencies_hz": '"auto"  # they wander'} | band
    else:
        keys = {"frequencies_hz": f"[{', '.join(f'{hz:.2f}' for hz in frequencies_hz)}]"} | _rate(frequencies_hz[-1])
    snr_db = np.clip(np.median(tones["snr_db"][chosen]), -80, 80)
    return _lines(keys | {"snr_db": str(round(snr_db)), "snr_over": '"bin"'})


def _lines(signal: dict[str, str], spectrum: str = "") -> str:
    lines = ["[signal]", *(f"{key} = {value}" for key, value in signal.items())]
    return "\n".join(lines + ["[recording]", f'spectrum = "{spectrum}"'] * bool(spectrum))
