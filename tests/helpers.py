"""What several test files share."""

import csv
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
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


def read_rows(path):
    """A CSV file's rows, with numbers as floats and empty cells as NaN."""

    def value(cell):
        with suppress(ValueError):
            return float(cell or "nan")
        return cell

    return [
        {title: value(cell) for title, cell in row.items()} for row in csv.DictReader(path.read_text().splitlines())
    ]


class Recipe:
    """A copy of the recipe that uses this checkout's environment."""

    def __init__(self, parent):
        self.folder = parent / "s5"
        shutil.copytree(RECIPE, self.folder, symlinks=True, ignore=shutil.ignore_patterns("data", "exp", "kaldi"))
        (self.folder / "local" / "setup.sh").write_text(f"#!/bin/sh\nexec {shlex.quote(str(RECIPE))}/local/setup.sh\n")

    def config(self, name, text):
        path = self.folder / "conf" / f"{name}.toml"
        path.write_text(text)
        return path

    def command(self, config, *options):
        return [self.folder / "run.sh", "--config", config, *map(str, options)]

    def run(self, config, *options):
        return subprocess.run(self.command(config, *options), capture_output=True, text=True)
