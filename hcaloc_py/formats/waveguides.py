"""What the readers of KRAKEN's and SAGA's oceans share."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hcaloc_py.errors import HcalocError

STEP_M = 0.001  # the thickness that a jump in the water's speed is given, since a profile's depths must rise


class UnmodelledError(HcalocError):
    """A valid file, whose ocean hcaloc cannot model."""

    def __init__(self, path: Path, feature: str) -> None:
        super().__init__(path, feature)

    def __str__(self) -> str:
        path, feature = self.args
        return (
            f"{path} has {feature}, which hcaloc does not model. Edit a copy of it, or describe the ocean under "
            "[ocean]; see docs/oceans.md."
        )


def rising_profile(rows: Iterable[Sequence[float]]) -> list[list[float]]:
    """[depth, speed] rows with each depth once."""
    profile: list[list[float]] = []
    for depth_m, speed_m_s in rows:
        if not profile or depth_m > profile[-1][0]:
            profile.append([float(depth_m), float(speed_m_s)])
        elif speed_m_s != profile[-1][1]:
            profile.append([profile[-1][0] + STEP_M, float(speed_m_s)])
    return profile


def layer(upper: Sequence[float], lower: Sequence[float], density_g_cm3: float) -> dict[str, float]:
    """A sediment layer between two (depth, speed) points, but for its attenuation."""
    return {
        "thickness_m": float(lower[0] - upper[0]),
        "top_speed_m_s": float(upper[1]),
        "bottom_speed_m_s": float(lower[1]),
        "density_g_cm3": float(density_g_cm3),
    }
