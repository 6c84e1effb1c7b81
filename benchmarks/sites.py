"""Seeded random sites: an array, an ocean and a signal, as the sections of a config."""

from typing import Any

import numpy as np

from hcaloc_py.config.geometry import SOUND_M_S

GEOMETRIES = ("ring", "scattered", "plumb", "leaning", "straight", "bowed")
KNOWN = {"known": True}


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sensors(rng: np.random.Generator, geometry: str, count: int, water_m: float, span_m: float) -> np.ndarray:
    """(sensor, 3). A horizontal array is `span_m` across."""
    steps, angles = np.linspace(0, 1, count), 2 * np.pi * np.arange(count) / count
    level_m = np.full(count, water_m * rng.choice([1, rng.uniform(0.5, 0.9)]))
    column_m = water_m * (0.92 - rng.uniform(0.5, 0.85) * steps)
    plan, depths_m = {
        "ring": (span_m / 2 * np.exp(1j * angles), level_m),
        "scattered": (span_m * (rng.random(count) + 1j * rng.random(count)), rng.uniform(0.2, 0.92, count) * water_m),
        "plumb": (0j * steps, column_m),
        "leaning": ((column_m[0] - column_m) * np.tan(np.radians(rng.uniform(0.5, 6))) + 0j, column_m),
        "straight": (span_m * steps + 0j, level_m),
        "bowed": (span_m * (steps + 4j * rng.uniform(0.02, 0.15) * steps * (1 - steps)), level_m),
    }[geometry]
    plan = plan * np.exp(2j * np.pi * rng.random())
    return np.column_stack([plan.imag, plan.real, depths_m])


def _profile(rng: np.random.Generator, water_m: float) -> list[list[float]]:
    """A mixed layer, a thermocline, and the rise with pressure."""
    surface, drop = rng.uniform(1490, 1535), rng.uniform(0, 15 + water_m / 150)
    top_m, base_m = min(100, rng.uniform(0.1, 0.3) * water_m), min(1000, rng.uniform(0.4, 0.7) * water_m)
    deep = surface - drop + 0.016 * (water_m - base_m)
    return [[0, surface], [top_m, surface], [base_m, surface - drop], [water_m, deep]]


def random_site(seed: int, index: int) -> dict[str, Any]:
    """The geometries come in turn. Every other round of them has an uncertain ocean, and some uncertain sensors."""
    rng = np.random.default_rng([seed, index])
    water_m = round(_log_uniform(rng, 20, 4000))
    wavelength_m = water_m / (_log_uniform(rng, 7, 20) * (water_m / 80) ** 0.2)
    counts = (4, 128), (1, 32), (1, 64)
    sensors, tones, snapshots = (round(_log_uniform(rng, *limits)) for limits in counts)
    geometry = GEOMETRIES[index % len(GEOMETRIES)]
    span_m = wavelength_m * _log_uniform(rng, 15, 80)
    near_km = max(3 * span_m, water_m * _log_uniform(rng, 8, 60) * (water_m / 80) ** -0.3) / 1000
    top_hz, profile = SOUND_M_S / wavelength_m, _profile(rng, water_m)
    frequencies_hz = np.linspace(top_hz, top_hz / rng.uniform(1.5, 2.5), tones)[::-1]
    frame_s = max(2.0, 1.1 * tones / top_hz * 3)
    # From a few dB over the array's own gain, to 20 dB more.
    snr_db = rng.uniform(0, 20) + 10 * np.log10(max(3, 100 / (snapshots * tones)) / sensors)
    uncertainty = dict(KNOWN)
    if index // len(GEOMETRIES) % 2:
        names = "water_depth_m", "upper_speed_m_s", "seabed_speed_m_s", "thermocline_depth_m"
        widths = zip(names, (0.008 * water_m, 2, 20, 0.02 * profile[2][0]))
        uncertainty |= {name: float(width) for name, width in rng.permutation(list(widths))[: rng.integers(1, 3)]}
        if rng.random() < 0.3:
            uncertainty |= {"sensor_position_m": wavelength_m / 80, "sensor_gain_db": 0.5, "sensor_phase_deg": 2}
    halfspace = {"speed_m_s": rng.uniform(1650, 1850), "attenuation_db_per_wavelength": rng.uniform(0.1, 0.8)}
    return {
        "ocean": {"water_depth_m": water_m, "sound_speed": profile, "sediment": [], "halfspace": halfspace},
        "uncertainty": uncertainty,
        "array": {"positions": _sensors(rng, geometry, sensors, water_m, span_m).tolist()},
        "signal": {
            "frequencies_hz": frequencies_hz.tolist(),
            "sample_rate_hz": 32768 / frame_s,
            "snapshots": snapshots,
            "sliding": bool(snapshots <= 8 and rng.random() < 0.4),
            "snr_db": snr_db,
            "snr_over": "bin",
        },
        "source": {
            "range_km": [near_km, near_km * rng.uniform(1.5, 2.5)],
            "depth_m": [0.06 * water_m, rng.uniform(0.4, 0.85) * water_m],
            "max_speed_m_s": float(rng.choice([0, 2, 5])),
            "max_depth_rate_m_s": 0.02,
        },
    }
