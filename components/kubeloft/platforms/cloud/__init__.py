"""What the cloud platforms share. It imports no cloud's SDK."""

from kubeloft.platforms.cloud.access import Access
from kubeloft.platforms.cloud.state import warn_of_local_state

__all__ = ["Access", "warn_of_local_state"]
