"""Take other sources out of the snapshots (docs/sources.md, Eq. 3).

A source is given by its beams, (frame, frequency, beam, sensor): conjugate fields that its own is a sum of. Each has
its usual share of a unit power, and all are zero in a frame that the source is absent from.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.observation import CONTEXT, Observation
from hcaloc_py.whitening import Whitener

_RIDGE = 1e-3  # a beam with less than this share of a source's power takes no part in telling it from others
_LEAST_LEVEL = 0.1  # of the noise: what is left of a source in a direction that is not nulled
_NULLED_SHARE = 2 / 3  # of the sensors, at most
_COHERENT = 0.3  # of a source's power. Where less outlasts the others' waveforms, it keeps step with them


def isolated(
    observation: Observation,
    noise: Whitener,
    others: list[np.ndarray],
    own: np.ndarray | None = None,
    steady: bool = True,
) -> tuple[Observation, Whitener]:
    """The snapshots without the waveforms of the `others`, and a whitener that nulls what is left of those.

    The first step needs several snapshots of one `steady` field a frame. It takes out all of a source, however
    wrong its beams are.
    """
    values, count, live = observation.values, observation.count, observation.live
    sources = [beams * live for beams in ([*others] if own is None else [*others, own])]
    whitened = [noise.beams(beams) for beams in sources]
    parts = _parts(noise.snapshots(values), whitened)
    if steady and min(count, values.shape[3]) >= 2 * (len(others) + 1):
        waveforms = np.stack([np.linalg.eigh(hermitian(part) @ part)[1][..., -1] for part in parts[: len(others)]], -1)
        basis = np.linalg.qr(waveforms)[0]
        rest = [each - each @ basis @ hermitian(basis) for each in (values, *parts)]
        if own is None or power(rest[-1].ravel()) > _COHERENT * power(parts[-1].ravel()):
            (values, *parts), count = rest, count - len(others)
    observation = replace(observation, values=values, count=count)
    return observation, _nulling(observation, noise, sources[: len(others)], parts)


def _parts(values: np.ndarray, sources: list[np.ndarray]) -> list[np.ndarray]:
    """Each source's share of the snapshots, by least squares."""
    beams = np.concatenate(sources, axis=2)
    gram = beams @ hermitian(beams)
    size = np.einsum("...bb->...", gram).real[..., None, None] / len(sources) + np.float32(1e-12)
    amplitudes = np.linalg.solve(gram + _RIDGE * size * np.eye(gram.shape[-1], dtype=np.float32), beams @ values)
    edges = np.cumsum([each.shape[2] for each in sources])[:-1]
    return [hermitian(each) @ own for each, own in zip(sources, np.split(amplitudes, edges, axis=2))]


def _nulling(observation: Observation, noise: Whitener, others: list[np.ndarray], parts: list[np.ndarray]) -> Whitener:
    """As many nulls as each source's level calls for."""
    sensors, count, frames = int(observation.live.sum()), observation.count, 2 * CONTEXT + 1

    def level(values: np.ndarray) -> np.ndarray:
        return uniform_filter1d(power(values).sum(axis=2) / count, frames, axis=0).clip(0)

    sizes = [power(noise.beams(beams)) for beams in others]
    ranks = [np.sum(each / (each + _RIDGE * each.sum(axis=2, keepdims=True) + TINY), axis=2) for each in sizes]
    freedom = np.maximum(sensors - np.mean(ranks, axis=0) * len(parts), 1)
    floor = level(noise.snapshots(observation.values) - sum(parts)) / freedom + TINY
    chance = [rank + 2 * np.sqrt(rank / (count * min(frames, len(floor)))) for rank in ranks]
    levels = [(level(part) / floor - own).clip(0, 1e7) for part, own in zip(parts, chance)]
    if not np.any(levels):
        return noise
    scales = [np.sqrt(each / (size.sum(axis=2) + TINY), dtype=np.float32) for each, size in zip(levels, sizes)]
    beams = np.concatenate([each * scale[..., None, None] for each, scale in zip(others, scales)], axis=2)
    return noise.nulling(beams, _LEAST_LEVEL, int(_NULLED_SHARE * sensors))
