"""Train a network with nnet3-train, one epoch a job, with a checkpoint after each."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from hcaloc_py.config.systems import Network
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import read_json, replacing, write_json, write_text
from hcaloc_py.kaldi import egs
from hcaloc_py.kaldi.datadir import Utterance, beside, read_utterances
from hcaloc_py.kaldi.network import OFFSET_FILE, Forward, Layout, network_config
from hcaloc_py.kaldi.process import piped_to, run_kaldi

# Neighbouring output frames share their spliced inputs, so chunks cost less than single frames do.
CHUNK_FRAMES = 8
_RATE_STEPS = 12  # a run of nnet3-train has one rate, so a few epochs are each split into several runs
_PRINT_INTERVAL = 5
_LEARNED_SHARE = 0.8  # of the squared error of guessing the mean


@dataclass(frozen=True)
class Trainer:
    folder: Path  # holds N.raw and N.json after epoch N, and the logs
    section: str  # of the config, for messages
    settings: Network
    layout: Layout
    seed: int
    train_dirs: list[Path]
    valid_dir: Path
    augment: Callable[[np.ndarray, np.random.Generator], None] | None = None  # changes a minibatch in place

    @cached_property
    def _valid(self) -> list[Utterance]:
        return read_utterances(self.valid_dir)

    @cached_property
    def utterances(self) -> list[Utterance]:
        utterances = [(folder, u) for folder in self.train_dirs for u in read_utterances(folder)]
        model = self._valid[0]  # the recipe made these, so they have the network's sizes
        for folder, utterance in utterances:
            for table, found, needed in (
                ("feats.scp", utterance.dimension, model.dimension),
                ("targets.scp", utterance.targets.shape[1], model.targets.shape[1]),
            ):
                if found != needed:
                    raise HcalocError(
                        f"{beside(folder, table)}: {utterance.name} has {found} columns, and this network needs "
                        f"{needed}, as in {self.valid_dir / table}. Make it again with this config and system."
                    )
        return [utterance for _, utterance in utterances]

    @property
    def minibatches_per_epoch(self) -> int:
        return egs.minibatch_count(self.utterances, self.settings.minibatch)

    def model(self, epoch: int) -> Path:
        return self.folder / f"{epoch}.raw"

    def log_stem(self, epoch: int) -> Path:
        return self.folder / "log" / f"train.{epoch}"

    def logs(self, epoch: int) -> list[Path]:
        return sorted(self.folder.glob(f"log/train.{epoch}.*log"))

    def _logged(self, epoch: int) -> str:
        return "".join(log.read_text(errors="replace") for log in self.logs(epoch))

    def _record(self, epoch: int) -> Path:
        return self.folder / f"{epoch}.json"

    def epochs_done(self) -> int:
        epochs = range(1, self.settings.epochs + 1)
        return max((n for n in epochs if self._record(n).exists() and self.model(n).exists()), default=0)

    def minibatches_logged(self, epoch: int) -> int:
        return _PRINT_INTERVAL * self._logged(epoch).count("for minibatches")

    def rates(self, epoch: int) -> list[float]:
        """The epoch's part of half a cosine from the initial rate to the final one."""
        first, last, epochs = self.settings.initial_rate, self.settings.final_rate, self.settings.epochs
        done = np.linspace(0, np.pi, epochs * max(1, _RATE_STEPS // epochs)).reshape(epochs, -1)[epoch - 1]
        return (last + (first - last) * (1 + np.cos(done)) / 2).tolist()

    def initialise(self) -> None:
        targets = np.concatenate([utterance.targets for utterance in self.utterances])
        config = network_config(self.layout, self.settings, self.utterances[0].dimension, targets.shape[1])
        write_text(self.folder / "network.config", config)
        write_text(self.folder / OFFSET_FILE, f"[ {' '.join(map(str, targets.mean(axis=0, dtype=float)))} ]\n")
        with replacing(self.model(0)) as scratch:
            run_kaldi(["nnet3-init", f"--srand={self.seed % 2**31}", "network.config", scratch.name], self.folder)

    def _share_model(self, epoch: int, job: int) -> Path:
        return self.folder / f"{epoch}.{job}.raw"

    def train(self, epoch: int, threads: int, job: int = 1, jobs: int = 1, gpu: bool = False) -> None:
        """Train on one job's share of an epoch. As in Kaldi, a rate that is `jobs` times as high offsets averaging."""
        if epoch == 1:
            self.initialise()
        rng, rates, before = np.random.default_rng([self.seed, epoch]), self.rates(epoch), self.model(epoch - 1)
        plan = egs.shuffled_chunks(self.utterances, self._chunk, self.settings.minibatch, rng)[job - 1 :: jobs]
        with replacing(self.model(epoch) if jobs == 1 else self._share_model(epoch, job)) as scratch:
            for rate, part in zip(rates, np.array_split(plan, min(len(rates), len(plan)))):
                command = [
                    "nnet3-train",
                    f"--use-gpu={'yes' if gpu else 'no'}",
                    f"--srand={epoch}",
                    f"--print-interval={_PRINT_INTERVAL}",
                    f"--max-param-change={2 if self.settings.max_change else 0}",
                    f"--l2-regularize-factor={1 / jobs}",
                    f"nnet3-copy --learning-rate={jobs * rate} {before.name} - |",
                    "ark,bg:-",
                    scratch.name,
                ]
                with piped_to(command, self.folder, threads, log=True, gpu=gpu) as pipe:
                    egs.write_examples(pipe, self._minibatches(part, rng))
                before = scratch

    def finish(self, epoch: int, threads: int) -> None:
        """Average the jobs' models if there are several, validate, and drop the checkpoint before."""
        if shares := sorted(self.folder.glob(f"{epoch}.*.raw")):
            with replacing(self.model(epoch)) as scratch:
                run_kaldi(["nnet3-average", *(share.name for share in shares), scratch.name], self.folder)
        self._validate(epoch, threads)
        for spent in (*shares, self.model(epoch - 1)):
            spent.unlink()

    @property
    def _chunk(self) -> int:
        return CHUNK_FRAMES if self.layout.spliced_layers else 1

    def _minibatches(self, plan: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for features, targets in egs.minibatches(self.utterances, plan, self._chunk, self.layout.spliced_layers):
            if not np.isfinite(np.vdot(features, features)):
                folders = ", ".join(map(str, self.train_dirs))
                raise HcalocError(f"{folders}: the features hold NaN or infinite values. Make them again.")
            if self.augment:
                self.augment(features, rng)
            yield features, targets

    def _validate(self, epoch: int, threads: int) -> None:
        truth = np.concatenate([utterance.targets for utterance in self._valid]).astype(float)
        forward = Forward(self.model(epoch), threads)
        errors = np.concatenate([forward(utterance.features.read()) for utterance in self._valid]) - truth
        guess = np.concatenate([utterance.targets for utterance in self.utterances]).mean(axis=0)
        squared, guessed = np.mean(errors**2, axis=0), np.mean((truth - guess) ** 2, axis=0)
        learned = squared.sum() < guessed.sum() and (squared < _LEARNED_SHARE * guessed).any()
        if not np.isfinite(squared).all() or (epoch == self.settings.epochs and not learned):
            raise HcalocError(
                f"training diverged or learned nothing: after epoch {epoch} the validation MSE is "
                f"{squared.sum():.3g}, and guessing the mean gives {guessed.sum():.3g}. Lower "
                f"{self.section}.initial_rate, or give it more epochs or data."
            )
        record = {
            "epoch": epoch,
            "rate": self.rates(epoch)[-1],
            "valid_mae": abs(errors).mean(axis=0).tolist(),
            "valid_mse": squared.tolist(),
        }
        write_json(self._record(epoch), record)

    def curve(self) -> list[dict]:
        """Each epoch's last rate, validation errors for each output, and training MSE summed over outputs."""
        records = []
        for epoch in range(1, self.settings.epochs + 1):
            found = re.findall(r"Overall average objective function for 'output' is (\S+)", self._logged(epoch))
            record = read_json(self._record(epoch), f"Delete {self.folder} and rerun stage 3.")
            # nnet3's quadratic objective is minus half the squared error.
            records.append(record | {"train_mse": -2 * np.mean(np.array(found, float)) if found else None})
        return records
