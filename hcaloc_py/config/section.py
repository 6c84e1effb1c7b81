"""What every section of a config shares."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_FREQUENCIES = 256


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("give [low, high], with low under high")
    return limits


Positive = Annotated[float, Field(gt=0)]
Limits = Annotated[tuple[Positive, Positive], AfterValidator(_rising)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)
