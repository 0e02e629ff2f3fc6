"""No pod network: the user installs their own."""

from typing import Literal

from kubeloft.needs import Part


class NoCni(Part):
    kind: Literal["none"] = "none"
