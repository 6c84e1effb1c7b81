"""Run an epoch of a Trainer's network through Kaldi's own steps/nnet3/train_raw_dnn.py."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import replacing, write_text
from hcaloc_py.kaldi.archives import write_ark, write_scp
from hcaloc_py.kaldi.datadir import write_targets
from hcaloc_py.kaldi.gpu import gpu_program
from hcaloc_py.kaldi.jobs import Queue
from hcaloc_py.kaldi.process import error_line, kaldi_environment, started, wait_watching
from hcaloc_py.kaldi.trainer import Trainer

SCRIPT = Path("steps/nnet3/train_raw_dnn.py")
_ARCHIVE_BYTES = 3e9  # the script shuffles each archive of examples in memory
_GPU_PROGRAMS = ("nnet3-train", "nnet3-combine")  # the script asks the queue for a GPU for these alone


def require_script(trainer: str) -> None:
    if trainer == "stock" and not SCRIPT.is_file():
        raise HcalocError(f"--trainer stock needs {SCRIPT}. Set KALDI_ROOT to a Kaldi checkout, compiled or not.")


class StockRun:
    def __init__(self, trainer: Trainer, queue: Queue, jobs: int, gpu: bool) -> None:
        self.trainer, self.queue, self.jobs, self.gpu = trainer, queue, jobs, gpu
        self.folder = trainer.folder / "stock"
        self.context = trainer.layout.spliced_layers
        # The script trains on one frame of each example at a time. Longer examples only save disk.
        self.frames_per_eg = 8 if self.context else 1

    def _log(self, epoch: int) -> Path:
        return Path(f"{self.trainer.log_stem(epoch)}.log")

    def _write_data(self) -> None:
        """One data directory of all the training utterances, with statistics that normalise nothing."""
        folder, utterances = self.folder / "data", dict(enumerate(self.trainer.utterances))
        write_targets(folder, {f"{n:07d}": utterance.targets for n, utterance in utterances.items()})
        write_scp(folder / "feats.scp", {f"{n:07d}": utterance.features for n, utterance in utterances.items()})
        statistics = np.ones((2, utterances[0].dimension + 1))
        statistics[0, :-1] = statistics[1, -1] = 0
        entry = write_ark(folder / "cmvn.ark", [("none", statistics)])["none"]
        write_scp(folder / "cmvn.scp", {f"{n:07d}": entry for n in utterances})

    def _examples_per_archive(self) -> int:
        utterances = self.trainer.utterances
        examples = sum(len(utterance.targets) for utterance in utterances) // self.frames_per_eg
        size = 4 * examples * (self.frames_per_eg + 2 * self.context) * utterances[0].dimension
        return examples // (self.jobs * int(np.ceil(size / _ARCHIVE_BYTES / self.jobs))) + 1

    def _link_gpu_programs(self) -> Path:
        """A folder of what the script takes from the CUDA build. All else stays the CPU's, which needs no driver.

        The script would also run `cuda-compiled` on this node. run.sh has run that on one with a GPU.
        """
        folder = self.folder / "gpu"
        shutil.rmtree(folder, ignore_errors=True)
        write_text(folder / "cuda-compiled", "#!/bin/sh\n")
        (folder / "cuda-compiled").chmod(0o755)
        for name in _GPU_PROGRAMS:
            (folder / name).symlink_to(gpu_program(name))
        return folder

    def _run(self, epoch: int, first: int, stop: int | None, watch: Callable[[], object]) -> None:
        settings, folder = self.trainer.settings, self.folder
        threads = max(1, self.queue.jobs // self.jobs) if self.queue.local else 1
        environment, launcher = kaldi_environment(threads), self.queue.command
        if self.gpu:
            programs = self._link_gpu_programs()
            environment["PATH"] = f"{programs.resolve()}{os.pathsep}{environment['PATH']}"
            # A queue's jobs source path.sh, which puts the CPU build first, so PATH alone would not do.
            launcher = f"hcaloc with-programs {programs} {launcher}"
        options = {
            "cmd": launcher,
            "dir": folder,
            "feat-dir": folder / "data",
            "targets-scp": folder / "data" / "targets.scp",
            "stage": first,
            "use-gpu": "yes" if self.gpu else "no",
            "cleanup.preserve-model-interval": 10**6,
            "cleanup.remove-egs": "false",
            "feat.cmvn-opts": "--norm-means=false --norm-vars=false",
            "egs.frames-per-eg": self.frames_per_eg,
            "egs.opts": "--compress false --num-utts-subset 1 --num-frames-diagnostic 64 --nj 1",
            "trainer.input-model": self.trainer.model(epoch - 1),
            "trainer.srand": self.trainer.seed % 2**20,
            "trainer.num-epochs": settings.epochs,
            "trainer.samples-per-iter": self._examples_per_archive(),
            "trainer.max-param-change": 2 if settings.max_change else 0,
            "trainer.optimization.num-jobs-initial": self.jobs,
            "trainer.optimization.num-jobs-final": self.jobs,
            "trainer.optimization.initial-effective-lrate": settings.initial_rate,
            "trainer.optimization.final-effective-lrate": settings.final_rate,
            "trainer.optimization.max-models-combine": min(8, self.frames_per_eg),  # none from an earlier epoch
            "trainer.optimization.minibatch-size": settings.minibatch,
        } | ({} if stop is None else {"exit-stage": stop})
        command = [str(SCRIPT), *(f"--{name}={value}" for name, value in options.items())]
        log = self._log(epoch)
        log.parent.mkdir(exist_ok=True)
        with (
            log.open("w") as stream,
            started(command, group=True, env=environment, stdout=stream, stderr=subprocess.STDOUT) as process,
        ):
            wait_watching(process, watch)
        if process.returncode:
            text = log.read_text(errors="replace")
            # The script names the log of the job that failed, and that log holds the cause.
            inner = filter(os.path.isfile, re.findall(r"(?:see|is in) (\S+\.log)", text))
            log = Path(next(inner, log))
            raise HcalocError(
                f"{SCRIPT} failed: {error_line(log.read_text(errors='replace'))}\nIts log: {log.resolve()}"
            )

    def run_epoch(self, epoch: int, watch: Callable[[float], object]) -> None:
        """`watch` is told the share of the epoch that is done."""
        trainer, epochs = self.trainer, self.trainer.settings.epochs
        if epoch == 1:
            shutil.rmtree(self.folder, ignore_errors=True)
            trainer.initialise()
            self._write_data()
            self._run(epoch, -4, 0, lambda: None)
        iterations = epochs * int((self.folder / "egs/info/num_archives").read_text()) * self.frames_per_eg // self.jobs
        first, stop = (iterations * done // epochs for done in (epoch - 1, epoch))
        for stale in self.folder.glob("*.raw"):
            stale.unlink()
        for iteration in (first - 1, first):  # the script's diagnostics also read the model before
            shutil.copyfile(trainer.model(epoch - 1), self.folder / f"{iteration}.raw")

        def report() -> None:
            reached = max((n for n in range(first, stop + 1) if (self.folder / f"{n}.raw").exists()), default=stop)
            watch((reached - first) / (stop - first))

        self._run(epoch, first, stop if epoch < epochs else None, report)
        with replacing(trainer.model(epoch)) as scratch:
            shutil.copyfile(self.folder / (f"{stop}.raw" if epoch < epochs else "final.raw"), scratch)
        with self._log(epoch).open("a") as log:  # for the learning curve
            log.writelines(
                job.read_text() for n in range(first, stop) for job in self.folder.glob(f"log/train.{n}.*.log")
            )

    def remove_examples(self) -> None:
        for large in [*self.folder.glob("*.raw"), *self.folder.glob("egs/egs.*.ark")]:
            large.unlink()
