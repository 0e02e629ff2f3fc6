"""How a VPC network treats a new connection, read from recorded resources.

Ingress is denied and egress allowed unless a rule says otherwise. The lowest priority number
wins, and a denial wins a tie. A rule with no source or no target means all of them. Source tags
match only packets from a VM's own address. A passthrough balancer leaves the source as it is.
"""

from ipaddress import ip_address, ip_network

from kubeloft.plan import Node
from tests.support.reachability import API, BALANCER, BASTION, INTERNET

_NUMBERS = {"ipip": "4", "tcp": "6", "udp": "17", "icmp": "1", "gre": "47", "esp": "50"}
_PROBERS = {
    "EXTERNAL": ("35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"),
    "INTERNAL": ("35.191.0.0/16", "130.211.0.0/22"),
}
# What a project's `default` network comes with.
_CATCH_ALL = (
    {"priority": 65534, "allows": [{"protocol": "tcp", "ports": ["22", "3389"]}]},
    {"priority": 65534, "allows": [{"protocol": "icmp"}]},
    {"priority": 65534, "allows": [{"protocol": "all"}], "sourceRanges": ["10.0.0.0/8"]},
)


def passes(graph, probe):
    if probe.target == INTERNET:
        return _nat_address(graph, _vm(graph, probe.source)) is not None
    if probe.target == API:
        return _through_balancer(graph, probe)
    target = _vm(graph, probe.target)
    if probe.source == BALANCER:
        (listener,) = graph.of_type("ForwardingRule")
        (check,) = graph.of_type("RegionHealthCheck")
        ranges = map(ip_network, _PROBERS[listener.inputs["loadBalancingScheme"]])
        return check.inputs["httpsHealthCheck"]["port"] == probe.port and all(
            _admits(graph, target, each[end], (), probe) for each in ranges for end in (0, -1)
        )
    if probe.target == BASTION and not _nic(target).get("accessConfigs"):
        return False
    return _admits(graph, target, *_origin(graph, probe.source), probe)


def _vm(graph, end):
    name = end.name if isinstance(end, Node) else f"{graph.plan.name}-bastion"
    return graph.named(name, "Instance")


def _nic(vm):
    return vm.outputs["networkInterfaces"][0]


def _origin(graph, source):
    if isinstance(source, Node) or source == BASTION:
        vm = _vm(graph, source)
        return ip_address(_nic(vm)["networkIp"]), vm.inputs["tags"]
    return source, ()


def _nat_address(graph, vm):
    by_link = {each.outputs["selfLink"]: each for each in graph.of_type("Address")}
    for nat in graph.of_type("RouterNat"):
        if _nic(vm)["subnetwork"] in [each["name"] for each in nat.inputs["subnetworks"]]:
            return ip_address(by_link[nat.inputs["natIps"][0]].outputs["address"])
    return None


def _through_balancer(graph, probe):
    (listener,) = graph.of_type("ForwardingRule")
    wanted = listener.inputs
    if probe.protocol != wanted["ipProtocol"].lower() or str(probe.port) not in wanted["ports"]:
        return False
    address, tags = _origin(graph, probe.source)
    if tags and wanted["loadBalancingScheme"] == "EXTERNAL":
        address, tags = _nat_address(graph, _vm(graph, probe.source)), ()
    backends = _backends(graph, wanted["backendService"])
    return address is not None and all(
        node.name in backends and _admits(graph, _vm(graph, node), address, tags, probe)
        for node in graph.plan.control_plane
    )


def _backends(graph, service_id):
    (service,) = [each for each in graph.of_type("RegionBackendService") if each.id == service_id]
    links = {each["group"] for each in service.inputs["backends"]}
    groups = {
        (each.inputs["zone"], each.inputs["name"])
        for each in graph.of_type("NetworkEndpointGroup")
        if each.outputs["selfLink"] in links
    }
    return {
        each.inputs["instance"]
        for each in graph.of_type("NetworkEndpoint")
        if (each.inputs["zone"], each.inputs["networkEndpointGroup"]) in groups
    }


def _admits(graph, vm, address, tags, probe):
    rules = [each.inputs for each in graph.of_type("Firewall")]
    if not graph.of_type("Network"):
        rules += _CATCH_ALL
    matches = [
        (rule.get("priority", 1000), "allows" in rule)
        for rule in rules
        if rule.get("direction", "INGRESS") == "INGRESS"
        and ("targetTags" not in rule or {*rule["targetTags"]} & {*vm.inputs["tags"]})
        and any(_covers(each, probe) for each in rule.get("allows") or rule["denies"])
        and _from(rule, address, tags)
    ]
    return min(matches, default=(65535, False))[1]


def _from(rule, address, tags):
    ranges, wanted = rule.get("sourceRanges", ()), rule.get("sourceTags", ())
    if not ranges and not wanted:
        return True
    return bool({*wanted} & {*tags}) or any(address in ip_network(each) for each in ranges)


def _covers(entry, probe):
    if entry["protocol"] not in ("all", probe.protocol, _NUMBERS[probe.protocol]):
        return False
    spans = [[int(port) for port in each.split("-")] for each in entry.get("ports", ())]
    return not spans or any(span[0] <= probe.port <= span[-1] for span in spans)
