"""What several test files share."""

import subprocess
import sys
from pathlib import Path

import pytest

from hcaloc_py.config.load import merged
from hcaloc_py.config.schema import Config

ROOT = Path(__file__).parents[1]
RECIPE = ROOT / "egs" / "hca" / "s5"
KRAKEN_DATA = Path(__file__).parent / "data" / "kraken"
KNOWN_OCEAN = {"water_depth_m": 0, "upper_speed_m_s": 0, "seabed_speed_m_s": 0, "thermocline_depth_m": 0}


def make_config(**sections):
    """The paper's ocean and array, known exactly, with these sections changed."""
    return Config.model_validate(merged({"uncertainty": KNOWN_OCEAN}, sections))


def outside_data(name):
    """Public data that is read in place, from shared/data beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def hcaloc(*arguments, cwd=None):
    command = [Path(sys.executable).with_name("hcaloc"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def refused(result):
    assert result.returncode > 0
    assert "Traceback" not in result.stderr
    return result.stderr
