"""Our archives, examples, network and launcher, against Kaldi's own programs."""

import pickle

import numpy as np
import pytest
from helpers import hcaloc, make_config, refused, succeeded

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi import egs, install
from hcaloc_py.kaldi.archives import read_ark, read_scp, write_ark, write_scp
from hcaloc_py.kaldi.datadir import read_utterances, write_targets
from hcaloc_py.kaldi.network import OFFSET_FILE, Layout, network_config
from hcaloc_py.kaldi.process import piped_to, run_kaldi


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    features = {name: rng.standard_normal((frames, 5), np.float32) for name, frames in (("a", 20), ("b", 12))}
    write_scp(tmp_path / "feats.scp", write_ark(tmp_path / "feats.ark", features.items()))
    write_targets(tmp_path, {name: rows[:, :3] + 100 for name, rows in features.items()})
    return features


def test_the_papers_network_has_its_context_and_size(tmp_path):
    config = make_config()
    (tmp_path / OFFSET_FILE).write_text("[ 0 0 0 ]")
    text = network_config(Layout(2, 1, 1), config.paper.network, config.paper_dimension, 3)
    (tmp_path / "config").write_text(text)
    info = run_kaldi(["nnet3-info", "nnet3-init config - |"], tmp_path).splitlines()
    assert {"left-context: 2", "right-context: 2", "num-parameters: 56501251"} <= set(info)


def test_kaldi_reads_our_archives_and_we_read_its(tmp_path, data):
    assert run_kaldi(["feat-to-dim", "scp:feats.scp", "-"], tmp_path).strip() == "5"
    for options, output, tolerance in (([], "ark,t:copy", 1e-5), (["--compress=true"], "ark:copy", 0.05)):
        run_kaldi(["copy-feats", *options, "scp:feats.scp", output], tmp_path)
        copies = dict(read_ark(tmp_path / "copy"))
        assert all(copies[name] == pytest.approx(rows, abs=tolerance) for name, rows in data.items())


def test_kaldi_reads_our_examples_with_exact_targets(tmp_path, data):
    plan = np.array([[[0, 0], [1, 4]]])
    with piped_to(["nnet3-copy-egs", "ark:-", "ark,t:egs.txt"], tmp_path) as pipe:
        egs.write_examples(pipe, egs.minibatches(read_utterances(tmp_path), plan, 8, 2))
    matrices = [part.partition("]")[0] for part in (tmp_path / "egs.txt").read_text().split("[")[1:]]
    inputs, outputs = (np.loadtxt(text.splitlines()) for text in matrices)
    assert inputs[::2] == pytest.approx(data["a"][[0, 0, *range(10)]], abs=1e-5)
    assert inputs[1::2] == pytest.approx(data["b"][[*range(2, 12), 11, 11]], abs=1e-5)
    assert outputs[1::2] == pytest.approx(data["b"][4:, :3] + 100, abs=1e-3)


def test_a_cut_archive_and_targets_that_disagree_are_named(tmp_path, data):
    write_targets(tmp_path, {"a": np.zeros((19, 3)), "b": np.zeros((12, 3))})
    with pytest.raises(HcalocError, match="a has 20 frames of features, and 19"):
        read_utterances(tmp_path)
    ark = tmp_path / "feats.ark"
    (tmp_path / "targets.scp").unlink()
    ark.write_bytes(ark.read_bytes()[:-10])
    assert "feats.ark is cut short" in refused(hcaloc("inspect", ark))


def test_nothing_in_an_scp_or_an_ark_is_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "a.scp").write_text(f"a touch {tmp_path}/ran |\n")
    (tmp_path / "a.ark").write_bytes(b"a PKL" + pickle.dumps(Trap()))
    for read in (lambda: read_scp(tmp_path / "a.scp"), lambda: list(read_ark(tmp_path / "a.ark"))):
        with pytest.raises(HcalocError):
            read()
    assert not (tmp_path / "ran").exists()


def test_the_launcher_takes_the_arguments_of_run_pl(tmp_path):
    succeeded(hcaloc("launch", "--mem", "2G", "JOB=1:2", "log/a.JOB.log", "echo", "job JOB", "|", "rev", cwd=tmp_path))
    assert "\n2 boj\n" in (tmp_path / "log" / "a.2.log").read_text()
    assert "b.2.log" in refused(hcaloc("launch", "JOB=1:2", "b.JOB.log", "test", "JOB", "=", "1", cwd=tmp_path))


def test_a_compiled_kaldi_root_is_used(tmp_path, monkeypatch):
    folder = tmp_path / "src" / "nnet3bin"
    folder.mkdir(parents=True)
    for program in install.PROGRAMS:
        (folder / program).symlink_to(
            next(path / program for path in install.find_binaries() if (path / program).exists())
        )
    monkeypatch.setenv("KALDI_ROOT", str(tmp_path))
    assert succeeded(hcaloc("install-kaldi")).strip() == str(folder)
    assert f"in {tmp_path}/src" in succeeded(hcaloc("doctor"))
