"""The pod networks that `cni.kind` chooses among."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from kubeloft.cni.bridge import Bridge
from kubeloft.cni.calico import Calico
from kubeloft.cni.canal import CalicoPolicy, Canal
from kubeloft.cni.cilium import Cilium
from kubeloft.cni.contiv import Contiv
from kubeloft.cni.flannel import Flannel
from kubeloft.cni.kube_router import KubeRouter
from kubeloft.cni.none import NoCni
from kubeloft.cni.opensdn import OpenSdn
from kubeloft.cni.policy import KubeRouterPolicy
from kubeloft.cni.weave import Weave
from kubeloft.model import kind

Cni = Annotated[
    Flannel | Calico | Canal | Cilium | KubeRouter | Bridge | Weave | OpenSdn | Contiv | NoCni,
    Field(discriminator="kind"),
    BeforeValidator(kind),
]
Policy = Annotated[
    KubeRouterPolicy | CalicoPolicy, Field(discriminator="kind"), BeforeValidator(kind)
]
