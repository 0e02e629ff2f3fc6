"""What enforces NetworkPolicy over a pod network that does not."""

from collections.abc import Sequence
from typing import Literal

from kubeloft.cni import kube_router
from kubeloft.cni import objects as k
from kubeloft.cni.bridge import Bridge
from kubeloft.cni.flannel import Flannel
from kubeloft.cni.none import NoCni
from kubeloft.needs import Facts, Needs, Object, Part


class KubeRouterPolicy(Part):
    kind: Literal["kube-router"] = "kube-router"

    def needs(self, facts: Facts) -> Needs:
        return Needs(kernel_modules=kube_router.MODULES, images=(kube_router.IMAGE,))

    def objects(self, facts: Facts) -> Sequence[Object]:
        agent = kube_router.agent(facts, {"run-router": False, "enable-cni": False})
        return [*kube_router.account(), k.daemon_set(kube_router.NAME, [agent])]

    def problems_over(self, cni: Part) -> Sequence[str]:
        """Reasons why it cannot serve this pod network."""
        if not isinstance(cni, Flannel | Bridge | NoCni):
            return (f"policy: {self.kind}: this `cni` enforces policy itself; remove `policy`",)
        if isinstance(cni, Bridge) and cni.mode == "macvlan":
            return (
                f"policy: {self.kind} never sees packets between macvlan pods; "
                "use `cni.mode: vlan` or `routed`",
            )
        return ()
