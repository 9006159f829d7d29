"""What a user may set for `supdish`."""

from typing import Literal

import pydantic

from hashmesh_core import limits
from hashmesh_core.model import Settings

# The paper's ten iterations, λ and β are the defaults already.
_PAPER = {"anchors": 1000, "early_stop": False, "scaling": "raw"}
_NEGLIGIBLE_FIT_WEIGHT = 1e-5


class SupdishSettings(Settings):
    preset: Literal["paper"] | None = None
    consensus: Literal["admm", "exact", "local"] = "admm"
    anchors: int | None = pydantic.Field(None, ge=1, le=limits.ANCHORS)
    iterations: int = pydantic.Field(10, ge=1, le=1000)
    early_stop: bool = True
    rounds: int = pydantic.Field(100, ge=1, le=10_000)
    tolerance: float = pydantic.Field(0.03, gt=0)
    scaling: Literal["auto", "raw", "standard"] = "auto"
    ridge: float | None = pydantic.Field(None, ge=1e-12, le=1)
    width: float = pydantic.Field(1.0, ge=0.01, le=100)
    classifier_ridge: float = pydantic.Field(1.0, ge=1e-6)  # λ
    fit_weight: float = pydantic.Field(1e-5, ge=0)  # β

    @property
    def fits_once(self) -> bool:
        """Whether C waits for the last B. Under a negligible β it could only break ties in B."""
        return self.early_stop and self.fit_weight <= _NEGLIGIBLE_FIT_WEIGHT

    @pydantic.model_validator(mode="before")
    @classmethod
    def _under_preset(cls, given: dict[str, object]) -> dict[str, object]:
        """A preset only changes defaults, so a setting that is named wins."""
        return {**_PAPER, **given} if given.get("preset") == "paper" else given
