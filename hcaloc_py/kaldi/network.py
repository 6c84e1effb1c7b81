"""The nnet3 description of a ReLU regression network, and its forward pass."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import kaldiio
import numpy as np

from hcaloc_py.config.schema import Network
from hcaloc_py.errors import HcalocError
from hcaloc_py.kaldi.archives import read_stream
from hcaloc_py.kaldi.process import piped_to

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


def compute(model: Path, utterances: Iterable[np.ndarray], threads: int = 1) -> list[np.ndarray]:
    """The network's output for each (frame, dimension) matrix, by nnet3-compute."""
    command = ["nnet3-compute", "--use-gpu=no", "--frames-per-chunk=270", model.name, "ark:-", "ark:-"]
    with tempfile.TemporaryFile() as output:
        with piped_to(command, model.parent, threads, stdout=output) as pipe:
            for number, features in enumerate(utterances):
                if not np.isfinite(features).all():
                    raise HcalocError(f"the features for {model} hold NaN or infinite values. Make them again.")
                kaldiio.save_ark(pipe, {str(number): features.astype(np.float32, copy=False)})
        output.seek(0)
        return [matrix for _, matrix in read_stream(output, model)]
