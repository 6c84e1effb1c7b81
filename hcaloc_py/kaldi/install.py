"""Find Kaldi's binaries, or install them from conda-forge."""

import asyncio
import os
import platform
import shutil
import sys
from importlib.resources import files
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import write_text

PROGRAMS = ("nnet3-init", "nnet3-copy", "nnet3-train", "nnet3-compute", "nnet3-info")
PREFIX = Path(sys.prefix, "kaldi")
_RECEIPT = PREFIX / "installed-packages.txt"  # written last, so an interrupted install is not taken as whole


def _locked_packages() -> str:
    return files(__package__).joinpath("locked-packages.txt").read_text()


def _has_programs(folder: Path) -> bool:
    return all(shutil.which(program, path=folder) for program in PROGRAMS)


def find_binaries() -> list[Path]:
    """The folders that hold Kaldi's programs: a compiled KALDI_ROOT's, else our install's, else none."""
    root = os.environ.get("KALDI_ROOT")
    if root and _has_programs(Path(root, "src", "nnet3bin")):
        return sorted(Path(root, "src").resolve().glob("*bin"))
    if _RECEIPT.is_file() and _RECEIPT.read_text() == _locked_packages() and _has_programs(PREFIX / "bin"):
        return [PREFIX / "bin"]
    return []


def install() -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise HcalocError("the locked Kaldi build is for x86-64 Linux. Set KALDI_ROOT to a compiled Kaldi.")
    shutil.rmtree(PREFIX, ignore_errors=True)
    try:
        asyncio.run(_install())
    except Exception as error:  # rattler's errors have no common base class
        raise HcalocError(
            f"cannot install Kaldi from conda-forge into {PREFIX}: {error}. Check the network and run the same "
            "command again, or set KALDI_ROOT to a compiled Kaldi."
        ) from error
    write_text(_RECEIPT, _locked_packages())


async def _install() -> None:
    import rattler

    lines = [line.split() for line in _locked_packages().splitlines() if not line.startswith("#")]
    specs = [f"{name} =={version} {build}" for name, version, build in lines]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, PREFIX, show_progress=False)
