"""The nnet3 description of a ReLU regression network, and its forward pass."""

import subprocess
import tempfile
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import kaldiio
import numpy as np
from kaldiio.matio import read_matrix_or_vector, read_token

from hcaloc_py.config.systems import Network
from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.process import error_line, kaldi_environment

FINAL_MODEL = "final.raw"
OFFSET_FILE = "output_offset.vec"


@dataclass(frozen=True)
class Layout:
    """What a system fixes of its network. The rest is in its `Network` settings."""

    spliced_layers: int  # this many first hidden layers each splice t-1, t and t+1
    input_scale: float
    first_layer_init: float  # its starting weights, as a share of Kaldi's default size


def network_config(layout: Layout, settings: Network, input_dim: int, output_dim: int) -> str:
    """The input of nnet3-init. It reads the fixed output offset from OFFSET_FILE."""
    lines = [f"input-node name=input dim={input_dim}"]
    previous, width, units = f"Scale({layout.input_scale}, input)", input_dim, settings.hidden_units

    def add(name: str, options: str) -> None:
        nonlocal previous
        lines.append(f"component name={name} {options}")
        lines.append(f"component-node name={name} component={name} input={previous}")
        previous = name

    for layer in range(settings.hidden_layers):
        spliced = layer < layout.spliced_layers
        kind = "TdnnComponent time-offsets=-1,0,1" if spliced else "NaturalGradientAffineComponent"
        spread = (1 if layer else layout.first_layer_init) / np.sqrt(width * (3 if spliced else 1))
        add(
            f"tdnn{layer + 1}.affine",
            f"type={kind} input-dim={width} output-dim={units} param-stddev={spread:.6g} bias-stddev=0.1 "
            f"learning-rate-factor={settings.hidden_rate_factor if layer else 1} "
            f"max-change={settings.max_change} l2-regularize={settings.l2}",
        )
        add(f"tdnn{layer + 1}.relu", f"type=RectifiedLinearComponent dim={units} self-repair-scale=1e-05")
        add(f"tdnn{layer + 1}.renorm", f"type=NormalizeComponent dim={units}")
        width = units
    add(
        "output.affine",
        f"type=NaturalGradientAffineComponent input-dim={width} output-dim={output_dim} param-stddev=0 "
        f"bias-stddev=0 learning-rate-factor={settings.output_rate_factor} max-change={2 * settings.max_change}",
    )
    add("output.offset", f"type=FixedBiasComponent bias={OFFSET_FILE}")
    return "\n".join([*lines, f"output-node name=output input={previous} objective=quadratic", ""])


class Forward:
    """A network's forward pass, by one nnet3-compute that stays open: it is slower to start than to run."""

    def __init__(self, model: Path, threads: int = 1) -> None:
        self.model, self._lock = model, threading.Lock()
        self._messages = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        command = ["nnet3-compute", "--use-gpu=no", "--frames-per-chunk=54", model.name, "ark:-", "ark,f:-"]
        streams: dict = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._messages}
        self._process = subprocess.Popen(command, cwd=model.parent, env=kaldi_environment(threads), **streams)
        weakref.finalize(self, _close, self._process, self._messages)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """(frame, output) from (frame, dimension)."""
        if not np.isfinite(features).all():
            raise HcalocError(f"the features for {self.model} hold NaN or infinite values. Make them again.")
        pipe, output = self._process.stdin, self._process.stdout
        assert pipe and output
        with self._lock:
            with suppress(BrokenPipeError):
                kaldiio.save_ark(pipe, {"utterance": features.astype(np.float32, copy=False)})
                pipe.flush()
            if read_token(output):
                return read_matrix_or_vector(output).astype(float)
            self._process.wait()
            self._messages.seek(0)
            raise HcalocError(f"nnet3-compute failed on {self.model}: {error_line(self._messages.read())}")


def _close(process: subprocess.Popen, messages: IO[str]) -> None:
    with suppress(BrokenPipeError), messages, process:
        process.terminate()
