"""The pod networks that `cni.kind` chooses among."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from kubeloft.cni.flannel import Flannel
from kubeloft.cni.none import NoCni
from kubeloft.model import kind

Cni = Annotated[Flannel | NoCni, Field(discriminator="kind"), BeforeValidator(kind)]
