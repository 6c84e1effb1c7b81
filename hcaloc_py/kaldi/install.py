"""Find Kaldi's binaries, or install them from conda-forge."""

import multiprocessing
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.resources import files
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.files import write_text

PROGRAMS = ("nnet3-init", "nnet3-copy", "nnet3-train", "nnet3-compute", "nnet3-info")
_RECEIPT = "installed-packages.txt"  # written last, so an interrupted install is not taken as whole


def _prefix(gpu: bool) -> Path:
    return Path(sys.prefix, "kaldi-cuda" if gpu else "kaldi")


def _locked_packages(gpu: bool) -> list[str]:
    shared, _, builds = files(__package__).joinpath("locked-packages.txt").read_text().partition("[cpu]\n")
    return sorted((shared + builds.split("[cuda]\n")[gpu]).splitlines()[1:])


def _has_programs(folder: Path) -> bool:
    return all(shutil.which(program, path=folder) for program in PROGRAMS)


@cache
def _lacks_driver(folder: Path) -> bool:
    """A CUDA build links to the driver, so none of its programs starts on a node that has no GPU."""
    return b"libcuda.so" in subprocess.run([folder / "nnet3-info"], capture_output=True).stderr


def find_binaries(gpu: bool = False) -> list[Path]:
    """The folders that hold Kaldi's programs: a compiled KALDI_ROOT's, else our install's, else none."""
    root, receipt = os.environ.get("KALDI_ROOT"), _prefix(gpu) / _RECEIPT
    if root and _has_programs(compiled := Path(root, "src", "nnet3bin")) and (gpu or not _lacks_driver(compiled)):
        return sorted(Path(root, "src").resolve().glob("*bin"))
    whole = receipt.is_file() and set(_locked_packages(gpu)) <= set(receipt.read_text().splitlines())
    return [_prefix(gpu) / "bin"] if whole and _has_programs(_prefix(gpu) / "bin") else []


def ensure_installed(gpu: bool = False) -> list[Path]:
    if found := find_binaries(gpu):
        return found
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise HcalocError("the locked Kaldi build is for x86-64 Linux. Set KALDI_ROOT to a compiled Kaldi.")
    from filelock import FileLock

    prefix = _prefix(gpu)
    with FileLock(prefix.with_suffix(".lock")):
        if not find_binaries(gpu):
            print(f"Installing Kaldi from conda-forge into {prefix} ...", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            install_packages(prefix, _locked_packages(gpu))
            write_text(prefix / _RECEIPT, "\n".join(_locked_packages(gpu)))
    return find_binaries(gpu)


def install_packages(prefix: Path, packages: list[str]) -> None:
    # rattler's threads can crash an interpreter that is shutting down. A forked worker ends without doing that.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        if failure := pool.submit(_run_rattler, prefix, packages).result():
            raise HcalocError(
                f"cannot install Kaldi from conda-forge into {prefix}: {failure}. Check the network and run the same "
                "command again, or set KALDI_ROOT to a compiled Kaldi."
            )


def _run_rattler(prefix: Path, packages: list[str]) -> str | None:
    """What went wrong, if anything."""
    import asyncio

    import rattler

    async def solve_and_install() -> None:
        specs = [f"{name} =={version} {build}" for name, version, build in map(str.split, packages)]
        # A cluster's login node has no driver of its own, and still installs for the nodes that do.
        system = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides(cuda=rattler.Override.string("12.9")))
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors have no common base class
        return str(error) or repr(error)
    return None
