"""The settings of the built-in systems and their networks."""

from typing import Annotated, Literal

from pydantic import Field

from hcaloc_py.config.section import Positive, Section

MAX_OCEANS = 500

Layers = Annotated[int, Field(ge=2, le=20)]
Units = Annotated[int, Field(ge=4, le=8192)]
Epochs = Annotated[int, Field(ge=1, le=1000)]
NonNegative = Annotated[float, Field(ge=0)]


class Network(Section):
    """An nnet3 network and its training. The defaults are the steered network's."""

    hidden_layers: Layers = 4
    hidden_units: Units = 256
    epochs: Epochs = 8
    initial_rate: Positive = 0.012
    final_rate: Positive = 0.0002
    hidden_rate_factor: Positive = 0.6
    output_rate_factor: Positive = 0.0015
    max_change: NonNegative = 0.75
    l2: NonNegative = 0.00015
    minibatch: int = Field(512, ge=8, le=16384, multiple_of=8)
    extra_data: tuple[str, ...] = ()


class PaperNetwork(Network):
    hidden_layers: Layers = 6
    hidden_units: Units = 1024
    epochs: Epochs = 12
    initial_rate: Positive = 0.001
    final_rate: Positive = 0.00005
    hidden_rate_factor: Positive = 0.1
    output_rate_factor: Positive = 0.05
    l2: NonNegative = 0.0
    shuffle_eigenvectors: bool = True


class Paper(Section):
    eigenvectors: int = Field(10, ge=1)
    phase: Literal["centre", "first_sensor"] = "centre"
    network: PaperNetwork = PaperNetwork()


class Steered(Section):
    examples: int = Field(150_000, ge=100, le=20_000_000)
    snr_spread_db: tuple[float, float] = (-3, 9)
    recording_share: float = Field(0.3, ge=0, le=1)
    network: Network = Network()


class MatchedField(Section):
    processor: Literal["bartlett", "mvdr", "music"] = "bartlett"
    oceans: int = Field(100, ge=1, le=MAX_OCEANS)
