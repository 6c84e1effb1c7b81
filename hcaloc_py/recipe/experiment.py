"""Where an experiment's files lie, and whether each was made from today's settings."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hcaloc_py.config.schema import Config
from hcaloc_py.config.stored import stored_config, with_added_keys
from hcaloc_py.errors import HcalocError
from hcaloc_py.files import PARTIAL_PREFIX, read_json, write_json

STAGES = ("modes", "tracks", "features", "training", "decoding", "report")
_RECORD = "config.json"
_LOCK_WAIT_S = 2  # a run that was just killed takes a moment to end


@dataclass(frozen=True)
class Product:
    """Something that a stage makes. Its stamp, written last, records its settings and its files' sizes."""

    stage: int
    label: str
    stamp: Path
    settings: dict[str, Any]

    def fault(self) -> str | None:
        """Why it cannot be used, if it cannot."""
        try:
            stamp = json.loads(self.stamp.read_bytes())
            settings, sizes = stamp["settings"], stamp["files"]
        except FileNotFoundError, ValueError, KeyError:
            return "missing or unfinished"
        current = json.loads(json.dumps(self.settings))
        if changed := first_difference(with_added_keys(settings, current), current):
            return f"made from other settings ({changed} differs)"
        for name, size in sizes.items():
            path = self.stamp.parent / name
            if not path.is_file() or path.stat().st_size != size:
                return f"damaged ({path} is missing or has changed)"
        return None

    def withdraw(self) -> None:
        self.stamp.unlink(missing_ok=True)

    def commit(self, files: list[Path]) -> None:
        sizes = {os.path.relpath(path, self.stamp.parent): path.stat().st_size for path in files}
        write_json(self.stamp, {"settings": self.settings, "files": sizes})


def first_difference(old: Any, new: Any, key: str = "", ignored: Collection[str] = ()) -> str:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return key if old != new and key not in ignored else ""
    inner = (first_difference(old.get(name), new.get(name), f"{key}.{name}".lstrip("."), ignored) for name in new | old)
    return next(filter(None, inner), "")


def experiment_name(config_path: Path) -> str:
    """The config's name, with nothing that a shell, a Kaldi specifier or a queue's JOB variable would read."""
    return re.sub(r"[^A-Za-z0-9._-]|^[.-]", "_", config_path.stem).replace("JOB", "job")


@dataclass(frozen=True)
class Options:
    """The options of run.sh that change how a network is trained or scored."""

    trainer: str = "default"
    train_jobs: int = 1
    use_gpu: bool = False
    train_data: str | None = None
    test_data: str | None = None

    def finishes_epoch(self, jobs: int) -> bool:
        """Whether a training job also validates. Several must be averaged first, and a GPU's log checked."""
        return jobs == 1 and not self.use_gpu


@dataclass(frozen=True)
class Experiment:
    """Paths are relative to the recipe's folder, in which every stage and job runs."""

    name: str
    config: Config
    options: Options = Options()

    @classmethod
    def reopen(cls, name: str) -> Experiment:
        path = Path("exp", name, _RECORD)
        record = read_json(path, "Run run.sh again.")
        return cls(name, stored_config(record["config"], path), Options(**record["options"]))

    @property
    def exp(self) -> Path:
        return Path("exp", self.name)

    @property
    def data(self) -> Path:
        return Path("data", self.name)

    @property
    def logs(self) -> Path:
        return self.exp / "log"

    @property
    def waveguide_path(self) -> Path:
        return self.exp / "modes" / "waveguide.npz"

    @property
    def record_path(self) -> Path:
        return self.exp / _RECORD

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.exp.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.exp / ".lock").acquire(_LOCK_WAIT_S)
        except Timeout as error:
            raise HcalocError(f"another run is using {self.exp}. Wait for it, or stop it.") from error
        with held:
            for folder in (self.exp, self.data):
                for leftover in folder.rglob(f"{PARTIAL_PREFIX}*"):
                    leftover.unlink()
            yield

    def begin(self, *products: Product) -> None:
        """Say that these are being made, and withdraw them and the results that they outdate."""
        print(f"  making {', '.join(product.label for product in products)}", flush=True)
        for product in products:
            product.withdraw()
        for name in ("results.csv", "conditions.csv", "timing.csv", "report.html"):
            (self.exp / name).unlink(missing_ok=True)
        shutil.rmtree(self.exp / "figures", ignore_errors=True)

    def stale(self, products: list[Product]) -> list[Product]:
        """Those that need making. Says which do not."""
        stale = [product for product in products if product.fault()]
        if current := [product.label for product in products if product not in stale]:
            print(
                f"  up to date: {', '.join(current) if len(current) < 9 else f'{len(current)} parts'}",
                flush=True,
            )
        return stale
