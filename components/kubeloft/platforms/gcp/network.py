"""The VPC network, its one subnet, and the way out."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulumi import Input, Output, Resource
from pulumi_gcp import compute

from kubeloft.platforms.gcp.site import Site


@dataclass(frozen=True)
class Network:
    id: Input[str]
    subnet: Input[str]  # It spans the region, so zones and pools never move a range.
    nat_address: Output[str] | None = None
    egress: Sequence[Resource] = ()


def names(site: Site) -> tuple[str, str]:
    """The network's and the subnet's."""
    own = site.spec.network
    return (own.name, own.subnet) if own else (site.physical("network"), site.physical("nodes"))


def make(site: Site) -> Network:
    spec = site.spec
    if spec.network is None:
        return _with_nat(site, _new(site))
    found = Network(
        f"projects/{spec.project}/global/networks/{spec.network.name}",
        f"projects/{spec.project}/regions/{spec.region}/subnetworks/{spec.network.subnet}",
    )
    return _with_nat(site, found) if spec.network.nat else found


def _new(site: Site) -> Network:
    network_name, subnet_name = names(site)
    network = compute.Network(
        site.logical("network"),
        name=network_name,
        project=site.spec.project,
        auto_create_subnetworks=False,
        mtu=site.spec.mtu,
        opts=site.guarded,
    )
    subnet = compute.Subnetwork(
        site.logical("nodes"),
        name=subnet_name,
        project=site.spec.project,
        region=site.spec.region,
        network=network.id,
        ip_cidr_range=str(site.plan.facts.nodes[0]),
        private_ip_google_access=True,
        opts=site.guarded,
    )
    return Network(network.id, subnet.id)


def _with_nat(site: Site, net: Network) -> Network:
    logical, name = site.logical("nat"), site.physical("nat")
    project, region = site.spec.project, site.spec.region
    address = compute.Address(
        logical, name=name, project=project, region=region, labels=site.labels, opts=site.guarded
    )
    router = compute.Router(
        logical, name=name, project=project, region=region, network=net.id, opts=site.opts
    )
    nat = compute.RouterNat(
        logical,
        name=name,
        project=project,
        region=region,
        router=router.name,
        nat_ip_allocate_option="MANUAL_ONLY",
        nat_ips=[address.self_link],
        source_subnetwork_ip_ranges_to_nat="LIST_OF_SUBNETWORKS",
        subnetworks=[{"name": net.subnet, "source_ip_ranges_to_nats": ["PRIMARY_IP_RANGE"]}],
        # A fixed 64 ports, shared by all of a node's pods, run out during image pulls.
        enable_dynamic_port_allocation=True,
        enable_endpoint_independent_mapping=False,
        min_ports_per_vm=64,
        max_ports_per_vm=4096,
        opts=site.opts,
    )
    return Network(net.id, net.subnet, address.address, [nat])
