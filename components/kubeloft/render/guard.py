"""The plan's rules on each node, where the platform has no firewall of its own."""

from collections.abc import Iterator

from kubeloft.render import hostfirewall
from kubeloft.render.site import Site
from kubeloft.render.text import File, nft_unit

_UNIT = "kubeloft-guard.service"
_RULES = "/etc/kubeloft/guard.nft"


def files(site: Site) -> Iterator[File]:
    if not site.plan.fabric.guarded_nodes:
        return
    yield File(_RULES, str(hostfirewall.values(site.plan, site.node.role)["GUARD"]), restarts=_UNIT)
    yield nft_unit(_UNIT, _RULES, "table inet kubeloft-host")
