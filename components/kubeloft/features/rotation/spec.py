"""What users write under `certificates.rotation`."""

from typing import Literal

from pydantic import Field

from kubeloft.model import Spec, Whole, Word


class RotationSpec(Spec):
    """Text alone is short for `stage`."""

    short_for = "stage"
    generation: Whole = Field(
        default=2, ge=2, le=30, description="Of the new keys. A cluster's first keys are 1."
    )
    stage: Word[Literal["trust", "promote", "distrust"]] = Field(
        description="One for each run, in this order. Leave the last one in the file."
    )
