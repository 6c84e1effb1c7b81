"""What several test files share."""

import csv
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from saga_examples import linked_examples

from hcaloc_py.config.load import merged
from hcaloc_py.config.schema import Config
from hcaloc_py.kaldi.archives import read_scp

ROOT = Path(__file__).parents[1]
RECIPE = ROOT / "egs" / "hca" / "s5"
KRAKEN_DATA = Path(__file__).parent / "data" / "kraken"
KNOWN_OCEAN = {"known": True}
SMALL = """
systems = ["paper", "mfp", "focalized", "steered", "refined", "tracked", "bound"]
uncertainty = { known = true }
array = { sensors = 24, radius_m = 100 }
signal = { tones = 6, band_hz = [100, 200] }
source.range_km = [10, 11]
tracks.kind = "paper"
tracks.azimuth_deg = [45, 60]
tracks.test_depths_m = [8, 30]
tracks.train = 24
tracks.valid = 2
tracks.test = 2
tracks.frames = 120
paper = { eigenvectors = 2, network = { hidden_units = 64, epochs = 6, minibatch = 64 } }
steered = { examples = 4000, network = { hidden_units = 64, epochs = 4, minibatch = 64 } }
conditions.closing.tracks.closing = true
"""


def saver(path):
    """A function that writes text to this file, with its line ends as given, and returns the path."""

    def save(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return path

    return save


def make_config(**sections):
    """The paper's ocean and array, known exactly, with these sections changed."""
    return Config.model_validate(merged({"uncertainty": KNOWN_OCEAN}, sections))


def outside_data(name):
    """Public data that is read in place: from HCALOC_TEST_DATA, or failing that from the checkout SAGA_ROOT."""
    path = Path(os.environ.get("HCALOC_TEST_DATA") or ROOT.parent / "shared" / "data").absolute() / name
    if not path.exists() and os.environ.get("SAGA_ROOT"):
        path = Path(linked_examples(Path(os.environ["SAGA_ROOT"]).absolute()).name) / name
    if not path.exists():
        pytest.skip(f"{name} is absent: set SAGA_ROOT or HCALOC_TEST_DATA, as docs/running.md says")
    return path


def kaldi_checkout():
    root = Path(os.environ.get("KALDI_ROOT", "absent"))
    if not (root / "egs/wsj/s5/steps").is_dir():
        pytest.skip("KALDI_ROOT does not name a Kaldi checkout")
    return root.resolve()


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
    """A copy of the recipe."""

    def __init__(self, parent):
        self.folder = parent / "s5"
        succeeded(hcaloc("init", self.folder))

    def config(self, name, text):
        path = self.folder / "conf" / f"{name}.toml"
        path.write_text(text)
        return path

    def command(self, config, *options):
        return [self.folder / "run.sh", "--config", config, *map(str, options)]

    def run(self, config, *options, **variables):
        return subprocess.run(
            self.command(config, *options), capture_output=True, text=True, env=os.environ | variables
        )

    def shell(self, script):
        return subprocess.run(
            ["bash", "-ec", f". ./path.sh; {script}"], cwd=self.folder, capture_output=True, text=True
        )

    def features(self, name):
        return {key: entry.read() for key, entry in read_scp(self.folder / f"data/{name}/test/feats.scp").items()}

    def results(self, name):
        return {row["system"]: row for row in read_rows(self.folder / f"exp/{name}/results.csv")}
