"""run.sh from end to end, with real nnet3 training, in a folder whose name has a space."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from helpers import SMALL, Recipe, hcaloc, read_rows, refused, succeeded
from scipy.io import loadmat


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    recipe = Recipe(tmp_path_factory.mktemp("a 'checkout'"))
    recipe.output = succeeded(recipe.run(recipe.config("small", SMALL), "--nj", 2))
    return recipe


def variant(recipe, name, changes=""):
    return recipe.config(name, f"base = 'small.toml'\nsystems = ['paper']\nconditions.closing = false\n{changes}")


def test_every_system_is_scored_and_the_networks_learn(recipe):
    rows = recipe.results("small")
    assert list(rows) == ["paper", "mfp", "focalized", "steered", "refined", "tracked", "bound"]
    # Guessing the mean is off by 3.75 deg, 0.25 km and 11 m.
    for system in ("paper", "steered"):
        assert rows[system]["azimuth_mae_deg"] < 1 and rows[system]["range_mae_km"] < 0.1
        assert rows[system]["depth_mae_m"] < 4
    for key in ("azimuth_mae_deg", "range_mae_km", "depth_mae_m"):
        assert 0.8 * rows["bound"][key] < rows["refined"][key] < 1.4 * rows["bound"][key]
        assert rows["tracked"][key] < rows["refined"][key]
    assert str(recipe.folder / "exp/small/report.html") in recipe.output


def test_the_table_holds_the_papers_mae_and_mre(recipe):
    frames = read_rows(recipe.folder / "exp/small/decode/test/paper.csv")
    truth, found = np.array([[row["true_depth_m"], row["depth_m"]] for row in frames]).T
    row = read_rows(recipe.folder / "exp/small/results.csv")[0]
    assert len(frames) == 240 and row["depth_mae_m"] == pytest.approx(np.mean(abs(found - truth)), rel=1e-4)
    assert row["depth_mre_percent"] == pytest.approx(100 * np.mean(abs(found / truth - 1)), rel=1e-4)


def test_the_report_is_one_page_and_its_figures_are_saved(recipe):
    page = (recipe.folder / "exp/small/report.html").read_text()
    figures = list((recipe.folder / "exp/small/figures").glob("*.png"))
    assert "Table I" in page and page.count('src="data:image/png') == page.count("src=") == len(figures) == 8


def test_inspect_unpacks_plots_and_exports(recipe, tmp_path):
    folder = recipe.folder / "data/small/test"
    text = succeeded(
        hcaloc("inspect", folder, "--frame", 3, "--plot", tmp_path / "a.png", "--export", tmp_path / "a.mat")
    )
    assert "frames      240" in text and "dimension   576" in text and "depth (m): 8 to 30" in text
    row, stored = recipe.features("small")["test-00001"][3], loadmat(tmp_path / "a.mat")
    assert stored["eigenvectors"][0, 1, 1, 5] == row[(1 * 2 + 1) * 48 + 5] + 1j * row[(1 * 2 + 1) * 48 + 24 + 5]
    assert (tmp_path / "a.png").stat().st_size > 10_000
    assert "utterances  1" in succeeded(hcaloc("inspect", folder / "feats.1.ark"))
    assert "has no utterance x" in refused(hcaloc("inspect", folder / "feats.scp", "--utt", "x"))


def test_a_killed_run_on_other_jobs_resumes_to_the_same_data(recipe):
    config = variant(recipe, "killed")
    command = recipe.command(config, "--nj", 3)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not (recipe.folder / "exp/killed/paper/train/2.json").exists():
            assert process.poll() is None
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGKILL)
    assert "resuming after epoch" in succeeded(recipe.run(config, "--nj", 2))
    ours, unbroken = recipe.features("killed"), recipe.features("small")
    assert all(np.array_equal(ours[key], unbroken[key]) for key in unbroken)
    ours, unbroken = (recipe.results(name)["paper"] for name in ("killed", "small"))
    assert ours["depth_mae_m"] == pytest.approx(unbroken["depth_mae_m"], rel=0.2)


@pytest.mark.slow
def test_a_rerun_gives_the_same_table_and_records_what_made_it(recipe):
    succeeded(recipe.run(recipe.config("again", SMALL), "--nj", 2))
    tables = [(recipe.folder / f"exp/{name}/results.csv").read_text() for name in ("small", "again")]
    record = json.loads((recipe.folder / "exp/again/config.json").read_text())
    assert tables[0] == tables[1] and record["config"]["seed"] == 1 and record["versions"]["Kaldi"].startswith("5.5")


@pytest.mark.slow
def test_parallel_jobs_are_averaged_into_a_network_that_learns(recipe):
    succeeded(recipe.run(variant(recipe, "averaged"), "--train-jobs", 2))
    assert (recipe.folder / "exp/averaged/paper/train/log/train.2.2.log").exists()
    assert recipe.results("averaged")["paper"]["azimuth_mae_deg"] < 1


def test_options_that_cannot_work_here_are_refused_at_once(recipe):
    config = variant(recipe, "options")
    assert "no NVIDIA GPU" in refused(recipe.run(config, "--use-gpu", "yes", CUDA_VISIBLE_DEVICES=""))
    assert "not a Kaldi checkout" in refused(recipe.run(config, KALDI_ROOT=str(recipe.folder)))
    assert "from 0 to 5" in refused(recipe.run(config, "--stage", 6))
    assert not (recipe.folder / "exp/options").exists()


def test_stages_refuse_missing_and_stale_inputs_and_keep_what_is_current(recipe):
    config = variant(recipe, "staged")
    assert "--stage 0" in refused(recipe.run(config, "--stage", 2))
    succeeded(recipe.run(config, "--stop-stage", 2))
    assert "--stage 3" in refused(recipe.run(config, "--stage", 4))
    message = refused(recipe.run(variant(recipe, "staged", "signal.snr_db = -10"), "--stage", 3))
    assert "signal.snr_db differs" in message and "--stage 2" in message

    wild = variant(
        recipe, "staged", "paper.network = { initial_rate = 1e6, final_rate = 1e6, max_change = 0, epochs = 1 }"
    )
    result = recipe.run(wild)
    assert "up to date: the paper features" in result.stdout
    assert "train.1.1.log" in refused(result) and "diverged" in result.stderr
    assert not (recipe.folder / "exp/staged/results.csv").exists()


def test_another_config_of_the_same_name_overwrites_nothing(recipe, tmp_path):
    (tmp_path / "small.toml").write_text(f"seed = 2\n{SMALL}")
    assert "already holds the experiment" in refused(recipe.run(tmp_path / "small.toml"))
    assert (recipe.folder / "exp/small/results.csv").exists()


def test_a_run_too_large_for_the_disk_is_refused(recipe):
    huge = variant(recipe, "huge", "tracks = { train = 20000, frames = 100000 }")
    assert "GB of disk" in refused(recipe.run(huge))


@pytest.mark.parametrize("system", ["paper", "mfp", "focalized", "steered", "refined", "tracked"])
def test_a_model_copied_elsewhere_locates_a_recording(recipe, tmp_path, system):
    wav, model = recipe.folder / "still.wav", tmp_path / "a | model"
    if not wav.exists():
        place = ["--azimuth-deg", 52.5, "--range-km", 10.5, "--depth-m", 20, "--speed-m-s", 0, "--duration-s", 120]
        succeeded(hcaloc("simulate", "--config", recipe.folder / "conf/small.toml", *place, wav))
    shutil.copytree(recipe.folder / "exp/small" / system, model, ignore=shutil.ignore_patterns("train"))
    succeeded(hcaloc("locate", "--model", model, wav, "-o", tmp_path / "track.csv"))
    found = np.array(
        [[row[key] for key in ("azimuth_deg", "range_km", "depth_m")] for row in read_rows(tmp_path / "track.csv")]
    )
    assert found.shape == (6, 3) and (abs(found - [52.5, 10.5, 20]) < [2, 0.2, 6]).all()

    largest = max(model.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-100])
    assert f"{largest.name} is missing, cut short or damaged" in refused(hcaloc("locate", "--model", model, wav))
