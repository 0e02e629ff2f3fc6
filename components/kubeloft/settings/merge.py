"""Flags and fields where a user's value adds to the default, which it would otherwise replace."""

from collections.abc import Mapping
from typing import Any

from kubeloft.settings import values

Flags = Mapping[str, str | tuple[str, ...]]
# The kubelet's, in pkg/kubelet/eviction/defaults_linux.go. It drops them all once one is set.
_EVICTION = {
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
}
# What kubeadm turns on beside `*`, each with its other name.
_CONTROLLERS = {
    "bootstrapsigner": "bootstrap-signer-controller",
    "tokencleaner": "token-cleaner-controller",
}


def static_pod(pod: str, minor: int, ours: Mapping[str, str], given: Flags) -> Flags:
    """The flags for kubeadm's `extraArgs`, each of which replaces kubeadm's own of that name."""
    flags = {**ours, **given}
    defaults = dict(ours)
    # kubeadm 1.33 asks for the check by the older flag, and etcd refuses to get both.
    if pod == "etcd" and minor >= 34 and "experimental-initial-corrupt-check" not in given:
        defaults["feature-gates"] = "InitialCorruptCheck=true"
    for name in ("feature-gates", "runtime-config"):
        if name in given and name in defaults:
            flags[name] = _switches(defaults[name], _items(given, name))
    if pod == "kube-apiserver":
        flags |= _admission(given) | _service_account_keys(given)
    if pod == "kube-controller-manager":
        flags |= _controllers(given)
        if "node-cidr-mask-size" in given:  # The program refuses it beside a family's own.
            for name in {"node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"} - given.keys():
                flags.pop(name, None)
    return flags


def kubelet_config(ours: Mapping[str, Any], given: Mapping[str, Any]) -> Mapping[str, Any]:
    """`ours`, with the defaults that the user's fields would turn off."""
    thresholds = given.get("evictionHard")
    if thresholds and given.get("mergeDefaultEvictionSettings") is None:
        return {"evictionHard": _EVICTION, **ours}
    return ours


def kubelet_flags(config: Mapping[str, Any], given: Flags) -> Flags:
    """`config` is the whole configuration file, whose thresholds the flag replaces."""
    own = _items(given, "eviction-hard")
    if not own or config.get("mergeDefaultEvictionSettings") is False:
        return given
    named = {each.partition("<")[0].strip() for each in own}
    base = config.get("evictionHard")
    if base is None or config.get("mergeDefaultEvictionSettings"):
        base = _EVICTION | (base or {})
    kept = [f"{signal}<{base[signal]}" for signal in sorted(base.keys() - named)]
    return {**given, "eviction-hard": ",".join((*own, *kept))} if kept else given


def _items(given: Flags, name: str) -> list[str]:
    value = given.get(name, ())
    return values.items((value,) if isinstance(value, str) else value)


def _switches(defaults: str, own: list[str]) -> str:
    # A program refuses gates with the prefix beside gates without it.
    prefix = "kube:" if any(each.strip().startswith("kube:") for each in own) else ""
    named = {each.partition("=")[0].strip().removeprefix("kube:").strip() for each in own}
    kept = [prefix + each for each in defaults.split(",") if each.partition("=")[0] not in named]
    return ",".join((*kept, *own))


def _admission(given: Flags) -> dict[str, str]:
    name = "enable-admission-plugins"
    own = _items(given, name)
    if "NodeRestriction" in _items(given, "disable-admission-plugins"):
        return {name: ",".join(own)}  # The program refuses a plugin that is in both lists.
    if name in given and "NodeRestriction" not in own:
        return {name: ",".join(("NodeRestriction", *own))}
    return {}


def _service_account_keys(given: Flags) -> dict[str, tuple[str, ...]]:
    """The key that signs tokens must be among those that verify them."""
    name = "service-account-key-file"
    public, private = "/etc/kubernetes/pki/sa.pub", "/etc/kubernetes/pki/sa.key"
    own = _items(given, name)
    signs = given.get("service-account-signing-key-file", private) == private
    return {name: (public, *own)} if own and signs and not {public, private} & set(own) else {}


def _controllers(given: Flags) -> dict[str, str]:
    own = _items(given, "controllers")
    # A list of names with no `*` asks for those alone.
    if not own or ("*" not in own and not all(each.startswith("-") for each in own)):
        return {}
    named = {each.removeprefix("-") for each in own}
    kept = [name for name, other in _CONTROLLERS.items() if not {name, other} & named]
    added = [*([] if "*" in own else ["*"]), *kept]
    return {"controllers": ",".join((*own, *added))} if added else {}
