"""The in-cluster image registry."""

from pydantic import Field

from kubeloft.model import Line, Whole
from kubeloft.needs import Part


class Registry(Part):
    size_gb: Whole = Field(default=50, ge=1, le=16384, description="The disk's size.")
    node: Line | None = Field(
        default=None,
        description="The node that holds the disk, as `<pool>-<key>`. Default: the first worker.",
    )
    allow_data_loss: bool = Field(
        default=False, description="Let an edit drop or shrink the disk, and so delete its images."
    )
    keep_disk: bool = Field(default=False, description="Leave the disk in place at `destroy`.")
