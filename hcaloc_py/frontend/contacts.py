"""Group tones and calls by the bearing that they come from."""

from dataclasses import dataclass, field

import numpy as np

from hcaloc_py.config.geometry import wrapped
from hcaloc_py.frontend.calls import Call
from hcaloc_py.frontend.pair_scan import AZIMUTHS_DEG, Pairs, clear
from hcaloc_py.frontend.tone_finder import Tone

_MOST_TONES = 128  # that are given a bearing: the strongest
_SAME_FREQUENCY = 0.004  # sightings this near share a scan, which puts the longest pair's phase 0.3 off
_MEMBER = 0.7  # a tone is on a bearing if its scan there has this share of its own peak
# A call joins a contact that was this near, and further if it was last heard long ago: 5 m/s at 5 km, for a while.
_NEAR_DEG, _TURN_DEG_S, _FAR_DEG = 3, 0.06, 12


@dataclass
class Contact:
    """What is heard on one bearing. With no times, it is all that has no clear bearing."""

    tones: list[Tone] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    times_s: np.ndarray = field(default_factory=lambda: np.zeros(0))
    azimuths_deg: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def azimuth_deg(self) -> float:
        """The circular mean."""
        total = np.exp(1j * np.radians(self.azimuths_deg)).sum()
        return float(np.degrees(np.angle(total)) % 360) if len(self.times_s) else np.nan

    def miss(self, time_s: float, azimuth_deg: float) -> float:
        """How far this is from its bearing, in units of how far it may be."""
        nearest = abs(self.times_s - time_s).argmin()
        allowed_deg = min(_NEAR_DEG + _TURN_DEG_S * abs(self.times_s[nearest] - time_s), _FAR_DEG)
        return float(abs(wrapped(self.azimuths_deg[nearest] - azimuth_deg)) / allowed_deg)


def contacts_of(tones: list[Tone], calls: dict[Call, float], pairs: Pairs | None) -> list[Contact]:
    """Those with a bearing, and then what has none, if there is any. `calls` gives each one's azimuth, or NaN."""
    strongest = sorted(tones, key=lambda tone: -tone.strength)[:_MOST_TONES]
    contacts = _of_tones(strongest, pairs) if pairs and tones else []
    placed = {id(tone) for contact in contacts for tone in contact.tones}
    rest = Contact([tone for tone in tones if id(tone) not in placed])
    for call, azimuth_deg in calls.items():
        if np.isnan(azimuth_deg):
            rest.calls.append(call)
            continue
        misses = [contact.miss(call.time_s, azimuth_deg) for contact in contacts]
        if min(misses, default=np.inf) > 1:
            contacts.append(Contact())
        contact = contacts[int(np.argmin([*misses, 1]))]
        contact.calls.append(call)
        contact.times_s = np.append(contact.times_s, call.time_s)
        contact.azimuths_deg = np.append(contact.azimuths_deg, azimuth_deg)
    return contacts + [rest] * bool(rest.tones or rest.calls)


def _scans(tones: list[Tone], pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """(tone, stretch, azimuth) scans, and the (tone, stretch) time of each. Both are zero where a tone is not heard."""
    stretches = sorted({sighting.stretch for tone in tones for sighting in tone.sightings})
    scans = np.zeros((len(tones), len(stretches), len(AZIMUTHS_DEG)), np.float32)
    times_s = np.zeros(scans.shape[:2])
    for index, tone in enumerate(tones):
        ratios = np.array([np.median(sighting.frequencies_hz) for sighting in tone.sightings]) / tone.frequency_hz
        steps = np.rint((ratios - 1) / _SAME_FREQUENCY)
        for step in np.unique(steps):
            own = [sighting for sighting, each in zip(tone.sightings, steps) if each == step]
            slots, frequency_hz = np.searchsorted(stretches, [each.stretch for each in own]), ratios[steps == step]
            snapshots = [each.snapshots for each in own]
            scans[index, slots] = pairs.scan_snapshots(snapshots, frequency_hz.mean() * tone.frequency_hz)
            times_s[index, slots] = [each.times_s.mean() for each in own]
    return scans, times_s


def _of_tones(tones: list[Tone], pairs: Pairs) -> list[Contact]:
    """The highest peak of all the tones' scans gathers those that share it, and so on with the rest."""
    (scans, times_s), contacts = _scans(tones, pairs), []
    peaks, slots = scans.max(axis=2), np.arange(scans.shape[1])
    left, sensors = peaks.any(axis=1), tones[0].sightings[0].snapshots.shape[1]
    while left.any():
        slot, cell = divmod(int(scans[left].sum(axis=0).argmax()), len(AZIMUTHS_DEG))
        members = left & (scans[:, slot, cell] > _MEMBER * peaks[:, slot])
        if not members.any():
            members[np.where(left, peaks.sum(axis=1), -1).argmax()] = True
        total = scans[members].sum(axis=0)
        sure = clear(total / np.sqrt(np.count_nonzero(peaks[members], axis=0).clip(1))[:, None], sensors)
        along = scans[:, slots, total.argmax(axis=1)][:, sure].sum(axis=1)
        joined = left & (along > _MEMBER * peaks[:, sure].sum(axis=1))
        if joined.any() and 2 * sure.sum() > np.count_nonzero(total.any(axis=1)):
            members = joined
            heard = np.count_nonzero(times_s[members], axis=0)
            sure &= heard > 0
            own = sorted((tone for tone, each in zip(tones, members) if each), key=lambda tone: tone.frequency_hz)
            azimuths_deg = AZIMUTHS_DEG[scans[members].sum(axis=0).argmax(axis=1)]
            contacts.append(Contact(own, [], times_s[members].sum(axis=0)[sure] / heard[sure], azimuths_deg[sure]))
        left &= ~members
    return contacts
