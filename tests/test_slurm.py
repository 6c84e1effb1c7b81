"""`mini` on a real one-node Slurm that listens on loopback alone."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import Recipe, kaldi_checkout, refused, succeeded

pytestmark = pytest.mark.skipif(
    not os.environ.get("HCALOC_TEST_SLURM"), reason="set HCALOC_TEST_SLURM=1, as root, with Slurm and munge installed"
)

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes={host} Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    host, ports = socket.gethostname().partition(".")[0], [free_port(), free_port()]
    (tmp_path / "slurm.conf").write_text(SLURM_CONF.format(host=host, ports=ports, folder=tmp_path))
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "slurm.conf"))
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    (tmp_path / "munge.key").chmod(0o600)
    places = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = [
        "munged",
        "--foreground",
        "--force",
        *(f"--{name}={tmp_path}/munge.{end}" for name, end in places.items()),
    ]
    with ExitStack() as stack:
        for command in (munged, ["slurmctld", "-D"], ["slurmd", "-D"]):
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
            wait_for((tmp_path / "munge.socket").exists)
        wait_for(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout)
        yield


def test_mini_runs_on_slurm_and_resumes_after_a_failed_job(slurm, tmp_path):
    kaldi_checkout()
    recipe = Recipe(tmp_path / "recipe")
    succeeded(recipe.run(recipe.config("local", "base = 'mini.toml'\nsystems = ['paper']"), "--stop-stage", 2))

    def on_slurm(*options):
        return recipe.run("conf/mini.toml", "--nj", 2, *options, train_cmd="utils/slurm.pl --mem 2G")

    succeeded(on_slurm("--stop-stage", 2))
    assert "SLURM_JOB_ID" in (recipe.folder / "exp/mini/log/paper_features.2.log").read_text()
    assert all(np.array_equal(rows, recipe.features("mini")[key]) for key, rows in recipe.features("local").items())

    # NaN in the features fails the training job, and nothing before it.
    with (recipe.folder / "data/mini/train/feats.1.ark").open("r+b") as ark:
        whole = os.pread(ark.fileno(), 400_000, 1000)
        os.pwrite(ark.fileno(), b"\xff" * len(whole), 1000)
        message = refused(on_slurm())
        os.pwrite(ark.fileno(), whole, 1000)
    assert "NaN" in message and "train.1.1.log" in message

    assert "up to date: the paper features" in succeeded(on_slurm())
    assert (recipe.folder / "exp/mini/paper/train/log/train.2.2.log").exists()
    results = recipe.results("mini")
    assert results["paper"]["azimuth_mae_deg"] < 1 and results["refined"]["range_mae_km"] < 0.002
