"""The likelihood of Gaussian sources of unknown level in whitened noise (docs/methods.md, Eq. 2-5).

Arrays that belong to a window's frames are (window, member, ...).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hcaloc_py.config.geometry import displaced, per_metre
from hcaloc_py.frontend.windows import Windows
from hcaloc_py.inference.parameters import ACCELERATION, VELOCITY, Parameters
from hcaloc_py.numerics import TINY, hermitian, power
from hcaloc_py.observation import Observation
from hcaloc_py.propagation.field import DOPPLER, POSITION, Propagator, Sources

_VALUES_AT_ONCE = 2**19  # of the Jacobian: enough to hide the cost of NumPy calls, and within the cache
_NOISE_FLOOR = 1e-5  # of the total power: single precision resolves no finer


class Subspace(NamedTuple):
    """What the sources' replicas span, at each point and frequency."""

    basis: np.ndarray  # (..., frequency, direction, sensor), orthonormal
    mixing: np.ndarray  # (..., frequency, direction, source): the basis as sums of replicas

    @classmethod
    def of(cls, field: np.ndarray) -> Subspace:
        """From (..., source, 1 + row, frequency, sensor) replicas and Jacobians."""
        replicas = field[..., 0, :, :].swapaxes(-2, -3)
        wide = replicas.astype(complex)  # a distant field's square could underflow
        gram = np.vecdot(wide[..., None, :, :], wide[..., :, None, :])
        gram += (1e-9 * gram + 1e-70) * np.eye(gram.shape[-1])
        mixing = np.linalg.inv(np.linalg.cholesky(gram)).astype(np.complex64)
        return cls(_mixed(mixing, replicas), mixing)

    def jacobian(self, field: np.ndarray, information: np.ndarray) -> np.ndarray:
        """(..., source x row, frequency x direction, sensor): how the subspace turns, in units of the noise (Eq. 4).

        `information` is (..., frequency, direction), as `turn_information` gives it.
        """
        scale = np.moveaxis(self.mixing * np.sqrt(information, dtype=np.float32)[..., None], -1, -3)
        rows = field[..., 1:, :, None, :] * scale[..., None, :, :, None]
        for direction in np.moveaxis(self.basis, -2, 0):
            direction = direction[..., None, None, :, None, :]
            rows -= np.vecdot(direction, rows)[..., None] * direction
        *points, sources, each, frequencies, directions, sensors = rows.shape
        return rows.reshape(*points, sources * each, frequencies * directions, sensors)


def _mixed(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """weights @ rows, which for a source or two is quicker written out."""
    products = (weights[..., index, None] * rows[..., index, None, :] for index in range(weights.shape[-1]))
    return sum(products, next(products))


def turn_information(snr: np.ndarray) -> np.ndarray:
    """A snapshot's information in a turn of the unit replica by one radian, at this SNR of the whole array."""
    return 2 * snr**2 / (1 + snr)


def real_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(..., left row, right row): the real parts of inner products over the last two axes."""
    left, right = (part.reshape(*part.shape[:-2], -1).view(part.real.dtype) for part in (left, right))
    return left @ right.swapaxes(-1, -2)


class Evaluation(NamedTuple):
    """Each has a first axis of windows."""

    value: np.ndarray  # the log-likelihood, over that of noise alone (Eq. 3)
    score: np.ndarray
    information: np.ndarray  # Fisher's
    strength: np.ndarray  # the information in a turn of every unit replica by one radian


@dataclass(frozen=True)
class Linearised:
    """The data and the model about a state, scaled so that noise has unit variance in each real part.

    Here a tone is one direction of the subspace at one frequency.
    """

    value: np.ndarray  # (window,)
    residual: np.ndarray  # (window, member, tone, sensor)
    jacobian: np.ndarray  # (window, member, row, tone, sensor), with the propagator's rows for each source
    chain: np.ndarray  # (window, member, row, column): how those rows follow from the state
    basis: np.ndarray  # (window, member, tone, sensor)
    strength: np.ndarray  # (window, member, tone)
    beam_snr: np.ndarray  # (window, member, tone): the power along the replica, over the noise
    explained: np.ndarray  # (window, tone): that power's share of all that the sensors hear

    def evaluation(self, precise: bool = False) -> Evaluation:
        """Eq. 5. A `precise` information is summed in double precision."""
        rows = self.jacobian.astype(complex) if precise else self.jacobian
        score = real_products(self.residual[:, :, None], self.jacobian) @ self.chain
        information = self.chain.swapaxes(2, 3) @ real_products(rows, rows) @ self.chain
        return Evaluation(self.value, score.sum(axis=(1, 2)), information.sum(axis=1), self.strength.sum(axis=(1, 2)))


@dataclass(frozen=True)
class Likelihood:
    """Of the frames in each of a batch of windows."""

    propagator: Propagator
    parameters: Parameters
    observation: Observation
    windows: Windows
    totals: np.ndarray  # (frame, frequency): the power in each frame's snapshots

    @classmethod
    def of(cls, propagator: Propagator, parameters: Parameters, data: Observation, windows: Windows) -> Likelihood:
        return cls(propagator, parameters, data, windows, power(data.values).sum(axis=2, dtype=float))

    def select(self, rows: np.ndarray) -> Likelihood:
        return replace(self, windows=self.windows.select(rows))

    def blocks(self) -> list[np.ndarray]:
        """The windows, in groups that are quick to linearise."""
        count, rows = len(self.windows.first), len(self.propagator.names) * self.parameters.source_count**2
        size = len(self.windows.members) * rows * self.observation.values[0, ..., 0].size
        return np.array_split(np.arange(count), min(count, -(-count * size // _VALUES_AT_ONCE)))

    @cached_property
    def snapshots(self) -> np.ndarray:
        """(window,)"""
        return self.observation.count * self.windows.present.sum(axis=1)

    @cached_property
    def dimensions(self) -> np.ndarray:
        """(window, frequency): those of the noise."""
        return self.windows.mean(self.observation.dimensions)

    def evaluate(self, states: np.ndarray) -> Evaluation:
        parts = (self.select(rows).linearise(states[rows]).evaluation() for rows in self.blocks())
        return Evaluation(*map(np.concatenate, zip(*parts)))

    def linearise(self, states: np.ndarray) -> Linearised:
        observation, frames, present = self.observation, self.windows.frames, self.windows.present[..., None, None]
        fields = [self.field(states, source) for source in range(self.parameters.source_count)]
        if observation.dead:
            fields = [each * observation.live for each in fields]
        if observation.whitener:
            fields = [observation.whitener.fields(each, frames) for each in fields]
        field = fields[0][:, :, None] if len(fields) == 1 else np.stack(fields, axis=2)
        subspace, values = Subspace.of(field), observation.values[frames]
        outputs = subspace.basis.conj() @ values
        outputs *= present[..., None]

        # In the directions in which the sources' outputs are uncorrelated, each is as if it were alone.
        covariance = np.sum(outputs @ hermitian(outputs), axis=1, dtype=complex) / self.snapshots[:, None, None, None]
        beams, vectors = (part[..., ::-1] for part in np.linalg.eigh(covariance))
        if len(fields) > 1:
            rotation = vectors.swapaxes(-1, -2).astype(np.complex64)[:, None]
            subspace, outputs = Subspace(*(rotation @ part for part in subspace)), rotation.conj() @ outputs
        total = self.windows.mean(self.totals)[..., None] / observation.count + TINY
        gain, noise, beams = _concentrated(beams, total, self.dimensions[..., None])

        snr, member_snr = (beams / noise - 1)[:, None], power(outputs) / (observation.count * noise[:, None])
        strength = observation.count * turn_information(snr) * member_snr / (1 + snr)
        residual = (outputs.conj() @ values.swapaxes(-1, -2)) - (
            outputs.conj() @ outputs.swapaxes(-1, -2)
        ) @ subspace.basis
        residual *= (2 * snr / beams[:, None] / np.sqrt(strength + TINY)).astype(np.float32)[..., None]
        tones = (*frames.shape, -1)
        return Linearised(
            self.snapshots * gain.sum(axis=1),
            residual.reshape(*tones, residual.shape[-1]),
            subspace.jacobian(field, strength),
            self._chain(states),
            subspace.basis.reshape(*tones, residual.shape[-1]),
            strength.reshape(tones),
            member_snr.reshape(tones),
            (beams / total).reshape(len(states), -1),
        )

    @property
    def _motions(self) -> list[tuple[tuple[str, ...], np.ndarray]]:
        """The unknowns that move a source, and the metres that one unit of them moves it by at each member."""
        times_s = self.windows.times * self.observation.step_s
        motions = (VELOCITY, times_s), (ACCELERATION, times_s**2 / 2)
        return [(names, metres[:, None]) for names, metres in motions if names[0] in self.parameters]

    def sources(self, states: np.ndarray, source: int = 0) -> Sources:
        """Its path through each window's members."""
        parameters, position = self.parameters, self.parameters.columns(POSITION, source)
        moves_m = [states[:, None, parameters.columns(names, source)] * metres for names, metres in self._motions]
        path = displaced(states[:, position], np.sum(moves_m, axis=0))
        (_, near_km, shallow_m), (*_, deep_m) = parameters.limits[:, position]
        path = path.clip([0, near_km / 2, shallow_m], [360, np.inf, deep_m])
        oceans = states[:, parameters.columns(self.propagator.ocean_names)]
        detunings = None if self.observation.detunings is None else self.observation.detunings[self.windows.frames]
        return Sources(
            path, oceans, states[:, parameters.column(DOPPLER, source)], detunings, self.observation.width_hz
        )

    def field(self, states: np.ndarray, source: int = 0) -> np.ndarray:
        """(window, member, 1 + row, frequency, sensor)"""
        field = self.propagator.replicas_and_jacobian(self.sources(states, source), self.observation.frequencies_hz)
        return field.reshape(len(states), -1, *field.shape[1:])

    def _chain(self, states: np.ndarray) -> np.ndarray:
        parameters, names, members = self.parameters, self.propagator.names, len(self.windows.members)
        chain = np.zeros((len(states), members, parameters.source_count, len(names), len(parameters)))
        rows = [names.index(name) for name in POSITION]
        for source, part in enumerate(np.moveaxis(chain, 2, 0)):
            part[:, :, range(len(names)), parameters.columns(names, source)] = 1
            units = per_metre(states[:, parameters.column("range_km", source)])[:, None]
            for motion, metres in self._motions:
                part[:, :, rows, parameters.columns(motion, source)] = units * metres
        return chain.reshape(*chain.shape[:2], -1, len(parameters))


def _concentrated(
    beams: np.ndarray, total: np.ndarray, sensors: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eq. 3 for one snapshot, the noise that maximises it, and the beams' powers, none of which is under the noise.

    `beams` is (window, frequency, direction), strongest first.
    """
    beams = np.minimum(beams, total)
    rest = np.maximum(total - beams.cumsum(axis=-1), 0) + _NOISE_FLOOR * total
    heard = beams > rest / np.maximum(sensors - 1 - np.arange(beams.shape[-1]), 1)
    others = sensors - heard.sum(axis=-1, keepdims=True)
    noise = (np.maximum(total - np.sum(beams * heard, axis=-1, keepdims=True), 0) + _NOISE_FLOOR * total) / others
    beams = np.where(heard, beams, noise)
    gain = sensors * np.log(total / sensors / noise) - np.log(beams / noise).sum(axis=-1, keepdims=True)
    return gain[..., 0], noise, beams
