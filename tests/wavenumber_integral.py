"""The whole field of a point source, by wavenumber integration. It shares no code and no method with the modes."""

import numpy as np
from scipy.special import hankel2

_LOSS_TANGENT = np.log(10) / 40 / np.pi  # of 1 dB a wavelength


def _slices(ocean, step_m, stops_m):
    """Rows of top, foot, complex speed and density."""
    edges = np.union1d(np.linspace(0, ocean.water_depth_m, int(ocean.water_depth_m / step_m) + 2), stops_m)
    speeds = np.interp((edges[1:] + edges[:-1]) / 2, *np.transpose(ocean.sound_speed))
    rows = [(*each, ocean.water_density_g_cm3) for each in zip(edges, edges[1:], speeds)]
    for layer in ocean.sediment:
        edges = rows[-1][1] + np.linspace(0, layer.thickness_m, int(layer.thickness_m / step_m) + 2)
        speeds = np.interp((edges[1:] + edges[:-1]) / 2, edges[[0, -1]], [layer.top_speed_m_s, layer.bottom_speed_m_s])
        speeds = speeds * (1 + 1j * _LOSS_TANGENT * layer.attenuation_db_per_wavelength)
        rows += [(*each, layer.density_g_cm3) for each in zip(edges, edges[1:], speeds)]
    return rows


def pressure(ocean, frequency_hz, source_m, receivers_m, ranges_m):
    """(range, receiver), for exp(+i omega t), relative to the free field at 1 m."""
    omega, bottom, step = 2 * np.pi * frequency_hz, ocean.halfspace, 2 * np.pi / (3 * max(ranges_m))
    k = np.arange(step / 2, omega / 1300, step) + 1.2j * step  # clear of the poles
    rows = _slices(ocean, 300 / frequency_hz, [source_m, *receivers_m])

    def carried(p, flux, rows, way):
        """The logarithm of pressure, and flux over pressure, at the end of each slice."""
        found, size = {}, 0
        for top, foot, speed, density in rows[::way]:
            vertical = np.sqrt((omega / speed) ** 2 - k**2)
            cos, sin = np.cos(way * vertical * (foot - top)), np.sin(way * vertical * (foot - top))
            p, flux = p * cos + flux * density * sin / vertical, flux * cos - p * vertical * sin / density
            p, flux, size = 1, flux / p, size + np.log(p)
            found[foot if way > 0 else top] = size, flux
        return found

    speed = bottom.speed_m_s * (1 + 1j * _LOSS_TANGENT * bottom.attenuation_db_per_wavelength)
    upper = carried(0, 1, [row for row in rows if row[1] <= ocean.water_depth_m], 1)
    lower = carried(1, -np.sqrt(k**2 - (omega / speed) ** 2) / bottom.density_g_cm3, rows, -1)
    sides = [upper if depth_m < source_m else lower for depth_m in receivers_m]
    green = np.exp([side[depth_m][0] - side[source_m][0] for side, depth_m in zip(sides, receivers_m)])
    green /= upper[source_m][1] - lower[source_m][1]
    taper = np.sin(np.pi / 2 * np.clip(8 * np.minimum(k.real, k.real[::-1]) / k.real[-1], 0, 1)) ** 2
    return hankel2(0, np.outer(ranges_m, k)) * (k * step * taper) @ green.T
