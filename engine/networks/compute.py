"""The user's choice of device, backend and precision. Importing it loads no torch."""

from typing import Literal

from pydantic import Field

from engine.common.frozen import FrozenModel
from engine.sparse import BACKENDS


class Compute(FrozenModel):
    """Where and how a network runs. Runs that differ only in these settings share a leaderboard row."""

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    backend: Literal["auto", *BACKENDS] = "auto"  # type: ignore[valid-type]
    precision: Literal["auto", "fp32", "mixed"] = "auto"  # auto trains in mixed precision and predicts in fp32
