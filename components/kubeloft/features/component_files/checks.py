"""Files with which a component, or the cluster's own pods, could only fail."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import yaml

from kubeloft.model import revealed

if TYPE_CHECKING:
    from kubeloft.spec.cluster import ClusterSpec


def problems(spec: "ClusterSpec") -> Iterator[str]:
    if "encryption.yaml" in spec.api_server.files:
        yield "apiServer.files.encryption.yaml: kubeloft keeps its keys there; use another name"
    if "oidc-ca.crt" in spec.api_server.files and spec.api_server.oidc and spec.api_server.oidc.ca:
        yield "apiServer.files.oidc-ca.crt: `apiServer.oidc.ca` is written there; use another name"
    components = {
        "apiServer": spec.api_server,
        "controllerManager": spec.controller_manager,
        "scheduler": spec.scheduler,
    }
    for key, component in components.items():
        for name, text in component.files.items():
            if name.endswith((".yaml", ".yml")):
                yield from (f"{key}.files.{name}: {each}" for each in _faults(revealed(text)))


def _faults(text: str) -> Iterator[str]:
    """They quote nothing of the file, which may be a secret."""
    try:
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        yield "it is not valid YAML" + (f"; see its line {mark.line + 1}" if mark else "")
        return
    for document in documents:
        plugins = _at(document, "plugins")
        inline = [_at(each, "configuration") for each in plugins] if type(plugins) is list else []
        if any(map(_forbids_system_pods, (document, *inline))):
            yield (
                "its Pod Security default would forbid kube-proxy, the pod network and the static "
                "pods; add kube-system to `exemptions.namespaces`"
            )


def _forbids_system_pods(config: Any) -> bool:
    return (
        _at(config, "kind") == "PodSecurityConfiguration"
        and _at(config, "defaults", "enforce") in ("baseline", "restricted")
        and "kube-system" not in (_at(config, "exemptions", "namespaces") or ())
    )


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
