"""Canal: Flannel routes and masquerades the pod ranges, and Calico's plugin sets up the pods.

`policy: calico` over Flannel is the same thing under other keys.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from kubeloft.cni.calico import Operator
from kubeloft.cni.compatibility import Build
from kubeloft.cni.flannel import PLUGIN_VERSION, VERSION, Flannel, Interface
from kubeloft.cni.objects import CNI_CONF
from kubeloft.model import Many, Port, Release, Word
from kubeloft.needs import Facts, Needs, Object, Part


class Canal(Operator):
    kind: Literal["canal"] = "canal"
    backend: Word[Literal["vxlan", "host-gw", "wireguard", "udp"]] = Field(
        default="vxlan", description="As for Flannel."
    )
    port: Port | None = Field(default=None, description="As for Flannel.")
    interface: Many[Interface] = Field(default=(), description="As for Flannel.")
    flannel_version: Release = Field(default=VERSION, description="Flannel's `version`.")
    plugin_version: Build = Field(default=PLUGIN_VERSION, description="As for Flannel.")

    def needs(self, facts: Facts) -> Needs:
        flannel, calico = self._flannel.needs(facts), super().needs(facts)
        return replace(
            flannel,
            flows=flannel.flows + calico.flows,
            kernel_modules=flannel.kernel_modules + calico.kernel_modules,
            images=flannel.images + calico.images,
            other_images=calico.other_images,
            charts=calico.charts,
            unmanaged_links=calico.unmanaged_links,
        )

    def objects(self, facts: Facts) -> Sequence[Object]:
        pool = {"encapsulation": "None", "natOutgoing": "Disabled"}
        # Hide the node's CNI folder from Flannel: a pod that it set up would escape every policy.
        flannel = self._flannel.objects(facts, replace(CNI_CONF, source={"emptyDir": {}}))
        return [*flannel, *self._releases(facts, "HostLocal", bgp=False, pool=pool, felix={})]

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return self._flannel.commitments(facts)

    def problems(self, facts: Facts) -> Iterable[str]:
        return [*self._flannel.problems(facts), *super().problems(facts)]

    def warnings(self, facts: Facts) -> Iterable[str]:
        return [*self._flannel.warnings(facts), *super().warnings(facts)]

    @property
    def _flannel(self) -> Flannel:
        return Flannel(
            backend=self.backend,
            port=self.port,
            interface=self.interface,
            version=self.flannel_version,
            plugin_version=self.plugin_version,
        )


class CalicoPolicy(Operator):
    key: ClassVar[str] = "policy"

    kind: Literal["calico"] = "calico"


class _CanalByPolicy(Canal):
    key: ClassVar[str] = "policy"


class _PodPlugin(Part):
    """Makes the plugin immutable: the other one would hand out running pods' addresses again."""

    by_calico: bool

    def commitments(self, facts: Facts) -> Mapping[str, str]:
        return {"policy": "calico" if self.by_calico else "none or kube-router"}


def layers(cni: Part, policy: Part | None) -> tuple[Part | None, ...]:
    """The parts to install for `cni` and `policy`. Flannel with `policy: calico` is Canal."""
    if not isinstance(cni, Flannel):
        return cni, policy
    if not isinstance(policy, CalicoPolicy):
        return cni, policy, _PodPlugin(by_calico=False)
    options = {**dict(cni), **dict(policy), "kind": "canal", "flannel_version": cni.version}
    return _CanalByPolicy(**options), _PodPlugin(by_calico=True)
