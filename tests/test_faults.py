"""Runs that are killed, interrupted, doubled or starved of disk."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import SMALL, Recipe, refused, succeeded

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi import install

TINY = "base = 'small.toml'\nsystems = ['paper', 'mfp']\nconditions.closing = false\npaper.network.epochs = 2"
TINY += "\ntracks = { train = 8, valid = 1, test = 1, frames = 60 }"


def tiny_recipe(parent):
    recipe = Recipe(parent)
    recipe.config("small", SMALL)
    return recipe


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    recipe = tiny_recipe(tmp_path_factory.mktemp("faults"))
    succeeded(recipe.run(recipe.config("unbroken", TINY)))
    return recipe


def table(recipe, name):
    return (recipe.folder / f"exp/{name}/results.csv").read_text()


def processes_in(folder):
    places = {process.pid: process.info["cwd"] for process in psutil.process_iter(["cwd"])}
    return [pid for pid, cwd in places.items() if cwd and Path(cwd).is_relative_to(folder)]


def start_and_reach(recipe, config, stage):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(recipe.command(config, "--stage", stage), start_new_session=True, **pipes)
    assert process.stdout.readline().startswith(f"Stage {stage}")
    return process


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl_c"])
def test_a_run_ended_in_every_stage_leaves_no_job_and_resumes_to_the_same_table(recipe, ending):
    config = recipe.config(ending.name, TINY)
    for stage, delay_s in enumerate([0.02, 0, 0.6, 0.6, 0.7, 1]):
        with start_and_reach(recipe, config, stage) as process:
            time.sleep(delay_s)
            # A terminal sends Ctrl-C to the whole group. SIGKILL goes to run.sh alone.
            (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
            assert "Traceback" not in process.stdout.read()
        deadline = time.monotonic() + 20
        while processes_in(recipe.folder):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        succeeded(recipe.run(config, "--stage", stage, "--stop-stage", stage))
    assert table(recipe, ending.name) == table(recipe, "unbroken")
    assert not list(recipe.folder.rglob(".partial-*"))


def test_a_second_run_on_one_experiment_is_refused(recipe):
    config = recipe.config("twice", TINY)
    succeeded(recipe.run(config, "--stop-stage", 1))
    with start_and_reach(recipe, config, 2) as first:
        os.killpg(first.pid, signal.SIGSTOP)
        second = recipe.run(config)
        os.killpg(first.pid, signal.SIGCONT)
        first.communicate()
    assert "another run is using exp/twice" in refused(second)
    assert table(recipe, "twice") == table(recipe, "unbroken")


def test_a_cut_archive_is_never_trained_on(recipe):
    config = recipe.config("cut", TINY)
    succeeded(recipe.run(config, "--stop-stage", 2))
    os.truncate(recipe.folder / "data/cut/train/feats.1.ark", 1000)
    message = refused(recipe.run(config, "--stage", 3))
    assert "feats.1.ark" in message and "--stage 2" in message


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=30m", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_or_read_only_disk_is_named_and_nothing_is_lost(recipe, small_disk):
    cramped = tiny_recipe(small_disk)
    config, filler = cramped.config("unbroken", TINY), small_disk / "filler"
    assert "GB of disk" in refused(cramped.run(config))
    # The stages' own scripts skip that check, as if the disk had filled after it.
    for script in ("make_modes", "make_tracks", "make_features", "train", "decode", "report"):
        command = f"local/{script}.sh conf/unbroken.toml --nj {len(os.sched_getaffinity(0))}"
        space = os.statvfs(small_disk)
        filler.write_bytes(bytes(space.f_bavail * space.f_frsize - 20_000))
        assert "space" in refused(cramped.shell(command)), script
        filler.unlink()
        succeeded(cramped.shell(command))
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert "Read-only" in refused(cramped.shell("local/report.sh conf/unbroken.toml"))
    assert table(cramped, "unbroken") == table(recipe, "unbroken")


def test_an_interrupted_install_is_not_taken_as_whole(tmp_path, monkeypatch):
    def install_programs(prefix, packages):
        (prefix / "bin").mkdir(parents=True)
        for program in install.PROGRAMS:
            (prefix / "bin" / program).touch(0o755)

    def interrupted(prefix, packages):
        install_programs(prefix, packages)
        raise HcalocError("the network went away")

    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.delenv("KALDI_ROOT", raising=False)
    monkeypatch.setattr(install, "install_packages", interrupted)
    with pytest.raises(HcalocError):
        install.ensure_installed()
    assert install.find_binaries() == []
    monkeypatch.setattr(install, "install_packages", install_programs)
    assert install.ensure_installed() == [tmp_path / "kaldi" / "bin"]


@pytest.mark.parametrize(
    "text",
    [
        "signal.tones = 1_000_000_000",
        "tracks.frames = 1_000_000_000",
        "ocean.water_depth_m = 11000",
        "signal = { band_hz = [100, 400_000], sample_rate_hz = 1e6 }",
        "systems = ['paper']\npaper.network.hidden_units = 8192\narray.sensors = 512",
        "source.range_km = [1, 500]\nocean.water_depth_m = 1500",
    ],
)
def test_an_absurd_size_is_refused_under_a_memory_cap(recipe, text):
    recipe.config("absurd", text)
    message = refused(recipe.shell("ulimit -v 2000000; ./run.sh --config conf/absurd.toml"))
    assert "absurd.toml" in message and not (recipe.folder / "exp/absurd").exists()


def test_a_configs_name_stays_text(recipe):
    succeeded(recipe.run(recipe.config("a \"b' | $(touch ran) <i>JOB", TINY.replace("'paper', ", "")), "--nj", 1))
    (report,) = recipe.folder.glob("exp/a_*/report.html")
    assert "<i>" not in report.read_text() and not (recipe.folder / "ran").exists()
