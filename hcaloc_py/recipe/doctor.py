"""What is installed, and what is missing."""

import os
import platform
import shutil
from importlib import metadata
from pathlib import Path

from hcaloc_py import __version__
from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.install import find_binaries
from hcaloc_py.kaldi.process import kaldi_version

_PACKAGES = (
    "numpy",
    "scipy",
    "pelagic",
    "kaldiio",
    "soundfile",
    "matplotlib",
    "pydantic",
    "pyproj",
    "py-rattler",
)


def findings() -> list[tuple[str, str, str]]:
    """A mark, a subject and what was found of it."""
    found = [("ok", "hcaloc", __version__), ("ok", "Python", platform.python_version())]
    for package in _PACKAGES:
        try:
            found.append(("ok", package, metadata.version(package)))
        except metadata.PackageNotFoundError:
            found.append(("MISSING", package, "install hcaloc again with pip"))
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
                root + ("" if used else " has no compiled nnet3 programs"),
            )
        )
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    disk_gb = shutil.disk_usage(".").free / 1e9
    machine = f"{os.cpu_count()} cores, {memory_gb:.0f} GB of memory, {disk_gb:.0f} GB of free disk here"
    return [*found, ("ok", "machine", machine)]


def versions() -> dict[str, str]:
    packages = {package: metadata.version(package) for package in _PACKAGES}
    return {
        "hcaloc": __version__,
        "Python": platform.python_version(),
        "Kaldi": kaldi_version(),
        **packages,
        "system": platform.platform(),
    }
