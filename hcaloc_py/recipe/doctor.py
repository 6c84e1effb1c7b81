"""What is installed, and what is missing."""

import os
import platform
import re
import shutil
from importlib import metadata
from pathlib import Path

from hcaloc_py import __version__
from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.install import find_binaries
from hcaloc_py.kaldi.process import kaldi_version


def _packages() -> dict[str, str]:
    """The installed version, or "", of each package that hcaloc requires, its extras aside."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("hcaloc") or [] if "extra ==" not in line]
    return {name: next((found.version for found in metadata.distributions(name=name)), "") for name in names}


def findings() -> list[tuple[str, str, str]]:
    """A mark, a subject and what was found of it."""
    found = [("ok", "hcaloc", __version__), ("ok", "Python", platform.python_version())]
    for package, version in _packages().items():
        found.append(("ok" if version else "MISSING", package, version or "install hcaloc again with pip"))
    try:
        found.append(("ok", "Kaldi", f"{kaldi_version()} in {find_binaries()[0].parent}"))
    except HcalocError as error:
        found.append(("MISSING", "Kaldi", str(error)))
    if root := os.environ.get("KALDI_ROOT"):
        used = any(folder.is_relative_to(Path(root).resolve()) for folder in find_binaries())
        found.append(
            (
                "ok" if used else "note",
                "KALDI_ROOT",
                root + ("" if used else " has no compiled nnet3 programs that run here"),
            )
        )
    return found + _machine()


def _machine() -> list[tuple[str, str, str]]:
    try:
        import psutil
    except ImportError:  # it is listed as missing
        return []
    memory_gb, disk_gb = psutil.virtual_memory().total / 1e9, shutil.disk_usage(".").free / 1e9
    machine = f"{os.cpu_count()} cores, {memory_gb:.0f} GB of memory, {disk_gb:.0f} GB of free disk here"
    return [("ok", "machine", machine)]


def versions() -> dict[str, str]:
    return {
        "hcaloc": __version__,
        "Python": platform.python_version(),
        "Kaldi": kaldi_version(),
        **_packages(),
        "system": platform.platform(),
    }
