"""The input files of other programs, KRAKEN and SAGA, as sections of a config."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hcaloc_py.formats.saga import COVARIANCE_SUFFIX, read_saga_covariances, read_saga_ocean

Document = dict[str, Any]
OceanReader = Callable[[Path], Document]


def read_model_files(document: Document, paths: dict[str, Path], read_env: OceanReader) -> None:
    """Put what these files say in the place of their names, and take them out of `paths`."""
    if (path := paths.get("array.positions")) and path.suffix.lower() == COVARIANCE_SUFFIX:
        document["array"]["positions"] = [[0, 0, depth] for depth in read_saga_covariances(path)[0].depths_m]
        del paths["array.positions"]
    if path := paths.pop("ocean.file", None):
        del document["ocean"]["file"]
        described = read_saga_ocean(path) if path.suffix.lower() == ".dat" else read_env(path)
        if isinstance(halfspace := document["ocean"].get("halfspace"), dict):
            document["ocean"]["halfspace"] = described["halfspace"] | halfspace
        document["ocean"] = described | document["ocean"]
