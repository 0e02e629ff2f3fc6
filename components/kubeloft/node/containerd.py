"""containerd: its configuration, registry mirrors, proxy and unit."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

import tomli_w

from kubeloft import versions
from kubeloft.features.runtime_classes.classes import runtimes
from kubeloft.model import merged
from kubeloft.node import shared_kernel
from kubeloft.node.context import NodeContext
from kubeloft.node.text import File, environment_file, unit
from kubeloft.plan import Plan
from kubeloft.settings import fixed
from kubeloft.spec.sources import Mirror

HOSTS = fixed.HOSTS
_UNIT = "containerd.service"
_SHIM = "io.containerd.runc.v2"


def files(context: NodeContext) -> Iterator[File]:
    plan = context.plan
    config = tomli_w.dumps(merged(_config(context), context.node.containerd.config))
    yield File("/etc/containerd/config.toml", config, secret=True, restarts=_UNIT)
    yield File("/etc/crictl.yaml", "runtime-endpoint: unix:///run/containerd/containerd.sock\n")
    if proxy := proxy_environment(plan):
        yield File("/etc/kubeloft/proxy.env", environment_file(proxy), secret=True, restarts=_UNIT)
    for registry, mirror in plan.spec.mirrors.items():
        yield from _mirror("_default" if registry == "*" else registry, mirror)
    if context.artifact_server and "*" not in plan.spec.mirrors:
        # As a `host`, not the `server`, so that other images still come from their registries.
        hosts = {"host": {context.artifact_server: {"capabilities": ["pull", "resolve"]}}}
        yield File(f"{HOSTS}/_default/hosts.toml", tomli_w.dumps(hosts))
    service = [
        "Type=notify",
        "EnvironmentFile=-/etc/kubeloft/proxy.env",
        *(["ExecStartPre=-/sbin/modprobe overlay"] if context.own_kernel else []),
        "ExecStart=/usr/local/bin/containerd",
        "Restart=always",
        "RestartSec=2",
        "Delegate=yes",
        "KillMode=process",  # A restart leaves the containers running.
        "TasksMax=infinity",
        *(["OOMScoreAdjust=-999", "LimitNOFILE=1048576"] if context.own_kernel else []),
    ]
    about = ["Description=containerd", "After=network.target", "StartLimitIntervalSec=0"]
    yield unit(_UNIT, service, about)


def proxy_environment(plan: Plan) -> dict[str, str]:
    proxy = plan.spec.proxy
    chosen = {"http_proxy": proxy.http, "https_proxy": proxy.https}
    values = {key: url.get_secret_value() for key, url in chosen.items() if url}
    return values and values | {"no_proxy": ",".join(plan.no_proxy)}


def _config(context: NodeContext) -> dict[str, Any]:
    options = {"SystemdCgroup": True}
    # Any runtime behind runc's shim, such as NVIDIA's, must use the kubelet's cgroup driver too.
    given = runtimes(context.node.containerd.config).items()
    alike = [
        n for n, each in given if isinstance(each, Mapping) and each.get("runtime_type") == _SHIM
    ]
    named = {name: {"options": options} for name in ("runc", *sorted(alike))}
    runtime: dict[str, Any] = {"containerd": {"runtimes": named}}
    if not context.own_kernel:
        options |= shared_kernel.RUNC
        runtime |= shared_kernel.CRI
    images = {
        "pinned_images": {"sandbox": versions.image("pause", context.plan.version)},
        # One folder: the default is a list, under which the transfer service ignores mirrors.
        "registry": {"config_path": HOSTS},
    }
    return {
        "version": 3,
        "plugins": {"io.containerd.cri.v1.images": images, "io.containerd.cri.v1.runtime": runtime},
    }


def _mirror(folder: str, mirror: Mirror) -> Iterator[File]:
    """The mirror is the `server`, so that nothing falls back to the registry it replaces."""
    hosts: dict[str, Any] = {"server": mirror.registry_api, "override_path": True}
    if mirror.insecure:
        hosts["skip_verify"] = True
    if mirror.ca:
        hosts["ca"] = "ca.crt"
        yield File(f"{HOSTS}/{folder}/ca.crt", mirror.ca)
    if mirror.login:
        basic = b64encode(":".join(mirror.login).encode()).decode()
        hosts["header"] = {"Authorization": f"Basic {basic}"}
    yield File(f"{HOSTS}/{folder}/hosts.toml", tomli_w.dumps(hosts), secret=True)
