"""The settings of each platform that `platform.kind` chooses among."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from kubeloft.model import kind
from kubeloft.spec.platforms.aws import Aws
from kubeloft.spec.platforms.azure import Azure
from kubeloft.spec.platforms.custom import Custom
from kubeloft.spec.platforms.gcp import Gcp
from kubeloft.spec.platforms.hosts import Hosts
from kubeloft.spec.platforms.local import Local
from kubeloft.spec.platforms.openstack import OpenStack
from kubeloft.spec.platforms.vagrant import Vagrant
from kubeloft.spec.platforms.vsphere import VSphere

Platform = Annotated[
    Local | Hosts | Aws | Azure | Gcp | OpenStack | VSphere | Vagrant | Custom,
    Field(discriminator="kind"),
    BeforeValidator(kind),
]
