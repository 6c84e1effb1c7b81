"""Checks that `--use-gpu yes` trains on a GPU. A Kaldi built without CUDA takes that option and ignores it."""

import ctypes
import platform
import shutil
import subprocess
from pathlib import Path

from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.install import find_binaries
from hcaloc_py.kaldi.process import kaldi_environment

# Each run of nnet3-train logs the first if it has a GPU (cudamatrix/cu-device.cc), and the second as it ends.
_ON_GPU = "The active GPU is ["
_RUN_ENDED = "Overall average objective function for 'output' is"


def gpu_program(name: str) -> Path:
    """A program of the Kaldi that trains on the GPU."""
    for folder in find_binaries(gpu=True):
        if shutil.which(name, path=folder):
            return folder / name
    raise HcalocError(
        f"--use-gpu yes needs Kaldi's {name}. Compile all of KALDI_ROOT's src/nnet3bin or, with no compiled "
        "KALDI_ROOT, run `hcaloc install-kaldi --gpu`."
    )


def require_gpu() -> None:
    """Run this where the training will: a CUDA build does not start without the driver."""
    if find_binaries(gpu=True):
        probe = gpu_program("cuda-compiled")
        if subprocess.run([probe], env=kaldi_environment(1, gpu=True), capture_output=True).returncode == 1:
            raise HcalocError(
                f"--use-gpu yes: the Kaldi in {probe.parents[1]} was compiled without CUDA. Compile it with CUDA, or "
                "leave the option out. For conda-forge's CUDA build, unset KALDI_ROOT and delete the link `kaldi`."
            )
    try:
        found = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        found = False
    if not found:
        raise HcalocError(f"--use-gpu yes: {platform.node()} has no NVIDIA GPU with a driver. Leave the option out.")


def require_gpu_used(logs: list[Path]) -> None:
    for log in logs:
        text = log.read_text(errors="replace")
        if text.count(_ON_GPU) < max(1, text.count(_RUN_ENDED)):
            raise HcalocError(
                "--use-gpu yes: nnet3-train did not use a GPU, so this epoch is not kept. Use a Kaldi that was "
                f"compiled with CUDA, or leave the option out.\nIts log: {log.resolve()}"
            )
