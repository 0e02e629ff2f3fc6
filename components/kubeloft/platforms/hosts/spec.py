"""The `hosts` platform: machines that exist already, reached over SSH."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, model_validator

import kubeloft
from kubeloft.features.api_address.spec import ApiAddress
from kubeloft.features.registry.spec import HOST_PATH
from kubeloft.model import Host, Ip, Line, Many, Network, Port, Spec, Whole, host_port, matching
from kubeloft.needs import Capabilities
from kubeloft.platforms.common import machines
from kubeloft.platforms.common.spec import PlatformSpec
from kubeloft.spec.pools import Name

# The command provider cannot verify an RSA host key. Best first.
HOST_KEY_TYPES = ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)))


def _host_key(text: str) -> str:
    """Takes a line of a `.pub` file, or one of ssh-keyscan's, which begins with the host."""
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    words = text.split()
    start = next((index for index, each in enumerate(words) if each in HOST_KEY_TYPES), len(words))
    key = " ".join(words[start : start + 2])
    try:
        load_ssh_public_key(key.encode())
    except ValueError:
        raise ValueError(
            "expected an Ed25519 or ECDSA public key, not RSA or a fingerprint; copy the host's "
            "/etc/ssh/ssh_host_ed25519_key.pub"
        ) from None
    return key


def login_key(text: str) -> str:
    from cryptography.hazmat.primitives import serialization

    text = "".join(f"{line.strip()}\n" for line in text.strip().splitlines())
    try:
        if "OPENSSH PRIVATE KEY" in text:
            serialization.load_ssh_private_key(text.encode(), None)
        else:
            serialization.load_pem_private_key(text.encode(), None)
    except (ValueError, TypeError):
        raise ValueError("expected the text of a private key with no passphrase") from None
    return text


User = Annotated[str, matching(r"\w[-\w.@]{0,63}", "expected a user's name, such as admin")]
HostKey = Annotated[str, AfterValidator(_host_key)]
LoginKey = Annotated[
    SecretStr, AfterValidator(lambda key: SecretStr(login_key(key.get_secret_value())))
]
_ERASED = "/(var/lib/(kubeloft|kubelet|containerd|etcd|cni)|opt/kubeloft)"  # By a reset.
RegistryPath = Annotated[
    str,
    matching(
        rf"(?!.*/\.\.?(/|$))(?!{_ERASED}(/|$))(/[-\w.:+@=]+){{2,}}/?",
        "expected a device such as /dev/disk/by-id/wwn-0x5000, or a folder of its own such as "
        "/srv/registry",
    ),
    AfterValidator(lambda path: path.rstrip("/")),
]


class Access(Spec):
    user: User | None = Field(default=None, description="Default: the platform's `user`.")
    port: Port = Field(default=22, description="The SSH port.")
    host_key: HostKey | None = Field(
        default=None, description="Its public key. Default: the one in `knownHostsFile`."
    )


class Bastion(Access):
    """Text alone is short for `login`."""

    short_for = "login"
    login: Host = Field(description="Its name or address.")
    private_key: LoginKey | None = Field(default=None, description="Default: the hosts' key.")


class HostSpec(Access):
    """An address alone, or a list of them, is short for `address`."""

    address: Many[Ip] = Field(
        min_length=1, description="For cluster traffic: one in each range of `network.nodes`."
    )
    login: Host | None = Field(default=None, description="Where SSH goes. Default: `address`.")
    wipe: bool = Field(
        default=False, description="When adding this host, erase another cluster's node from it."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"address": data} if data and isinstance(data, str | list) else data

    @property
    def target(self) -> str:
        return self.login or str(self.address[0])


class Hosts(PlatformSpec):
    kind: Literal["hosts"] = "hosts"
    hosts: dict[Name, HostSpec] = Field(description="Each node's host, by `<pool>-<key>`.")
    user: User = Field(default="root", description="Root, or one with sudo and no password.")
    private_key: LoginKey | None = Field(
        default=None, description="The login key's text. Set it as a Pulumi secret."
    )
    private_key_file: Line = Field(
        default="~/.ssh/id_ed25519", description="Read if there is no `privateKey`."
    )
    known_hosts_file: Line = Field(
        default="~/.ssh/known_hosts", description="Read for each host that has no `hostKey`."
    )
    bastion: Bastion | None = Field(default=None, description="Every login goes through it.")
    api_address: ApiAddress = Field(
        default_factory=ApiAddress, description="Default: a balancer on each node."
    )
    firewall: bool = Field(
        default=True, description="Put the cluster's rules into each host's firewall."
    )
    registry_path: RegistryPath = Field(
        default=HOST_PATH,
        description="The device or folder, on the registry's host, that holds its images.",
    )
    mtu: Whole = Field(default=1500, ge=1280, le=9216, description="Of the link between hosts.")
    routed_pods: bool = Field(
        default=True, description="That link carries packets with pod addresses."
    )
    shared_kernel: bool = Field(
        default=False, description="The hosts are system containers, in user namespaces."
    )

    def capabilities(self, name: str, nodes: tuple[Network, ...]) -> Capabilities:
        return Capabilities(
            mtu=self.mtu,
            protocols=(*Capabilities.protocols, "vrrp"),
            routed_pods=self.routed_pods,
            ipv6=True,
            balancer=False,
            persistent_disks=False,
            reuses_machines=True,
            shared_kernel=self.shared_kernel,
            filters_clients=self.firewall,
        )

    def own_api(self) -> ApiAddress:
        return self.api_address

    def spec_problems(self, name: str, spec: "kubeloft.ClusterSpec") -> Iterable[str]:
        ids = [f"{name}-{key}" for name, pool in spec.pools.items() for key in pool.members()]
        for id in ids:
            if id not in self.hosts:
                yield f"platform.hosts.{id}: missing; give its address, or take it out of its pool"
        for id in sorted(self.hosts.keys() - set(ids)):
            yield (
                f"platform.hosts.{id}: no pool has this node; add it to a pool's `count` or "
                "`nodes`, or remove the host"
            )
        for place, layer in machines.layers(spec):
            given = layer.model_dump(exclude_defaults=True)
            for key in sorted(given.keys() & {"size", "image", "diskGb", "spot"}):
                yield f"{place}.{key}: kubeloft makes no machine here; remove it"
        yield from self._addresses(spec.network.nodes)
        yield from self._duplicates()
        if balancer := spec.addons.load_balancer:
            yield from balancer.node_problems(spec)
            for id, host in self.hosts.items():
                for each in host.address:
                    yield from balancer.clashes(f"platform.hosts.{id}", each)
            yield from balancer.api_clashes(self.api_address)

    def _addresses(self, ranges: tuple[Network, ...]) -> Iterator[str]:
        for id, host in self.hosts.items():
            shown = f"platform.hosts.{id}: {', '.join(map(str, host.address))}"
            fits = len(host.address) == len(ranges) and all(
                address in each for address, each in zip(host.address, ranges, strict=True)
            )
            if ranges and not fits:
                yield (
                    f"{shown} must be one address in each range of network.nodes: "
                    f"{', '.join(map(str, ranges))}, in that order; an address for SSH alone "
                    "goes under `login`"
                )
            if self.api_address.floating in host.address:
                yield f"{shown} is also platform.apiAddress; give the API a free address"

    def _duplicates(self) -> Iterator[str]:
        owners: dict[str, str] = {}
        for id, host in self.hosts.items():
            own = [*map(str, host.address), host_port(host.target, host.port)]
            if shared := next((each for each in own if owners.setdefault(each, id) != id), None):
                yield (
                    f"platform.hosts.{id}: {shared} is also that of {owners[shared]}; "
                    "give each node a host of its own"
                )
