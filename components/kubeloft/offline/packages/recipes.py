"""How each Go program is built. A recipe's `repr` is its cache key, so any change rebuilds it."""

import re
from dataclasses import replace

from kubeloft.errors import KubeloftError
from kubeloft.offline.packages import go
from kubeloft.offline.packages.go import Copy, Recipe

_PROVIDER = "github.com/pulumi/pulumi-kubernetes/provider/v4"
_FLANNEL = "github.com/flannel-io/flannel"
_COREDNS = "github.com/coredns/coredns"
# The provider's releases are not tagged as versions of its module.
_PROVIDER_COMMITS = {"4.25.0": "v4.0.0-20260115033456-f47bc2d6f199"}
# The provider calls one function of its Go SDK, which imports the types of every kind. Those
# take twice as long to compile as all the rest, and only a program in Go has a use for them.
_UNTYPED = """package v2
import "github.com/pulumi/pulumi/sdk/v3/go/pulumi"
type untyped struct{ pulumi.CustomResourceState }
type registrar struct{}
var yamlv2 registrar
func (registrar) RegisterResource(ctx *pulumi.Context, api, kind, name string,
    inputs pulumi.Input, opts ...pulumi.ResourceOption) (pulumi.CustomResource, error) {
    if api == "v1" { api = "core/v1" }
    made := &untyped{}
    return made, ctx.RegisterResource("kubernetes:"+api+":"+kind, name, inputs, made, opts...)
}
"""
# The full set takes minutes, nearly all for cloud plugins.
_COREDNS_PLUGINS = (
    *("cache", "errors", "forward", "health", "hosts", "kubernetes", "loadbalance"),
    *("log", "loop", "metrics", "ready", "reload", "rewrite"),
)


def _command(name: str, version: str, module: str, version_variable: str) -> Recipe:
    """The program at `cmd/NAME` of one module, with its version linked into a Go variable."""
    return Recipe(
        name,
        version,
        {name: f"{module}/cmd/{name}"},
        require=(f"{module}@v{version}",),
        variables={version_variable: f"v{version}"},
    )


def pulumi(version: str) -> Recipe:
    variable = "github.com/pulumi/pulumi/sdk/v3/go/common/version.Version"
    return _command("pulumi", version, "github.com/pulumi/pulumi/pkg/v3", variable)


def _clients(provider: str = "4.25.0", flannel: str = "0.28.9", coredns: str = "1.12.1") -> Recipe:
    """One module graph and cgo setting for three programs, so that client-go is compiled once."""
    main = "cmd/pulumi-resource-kubernetes"
    copies = {
        "provider": Copy(
            _PROVIDER,
            _PROVIDER_COMMITS[provider],
            drop={"pkg/provider/yaml/v2/yaml.go": 'yamlv2 "'},  # _UNTYPED takes its place.
            duplicate={
                f"{main}/{name}-embed.json": f"{main}/{name}.json"
                for name in ("schema", "terraform-mapping")
            },
            require=("github.com/pulumi/pulumi-kubernetes/sdk/v4@v4.22.2",),
        ),
        # Module proxies refuse the SDK that the Tencent back end needs.
        "flannel": Copy(_FLANNEL, f"v{flannel}", drop={"main.go": "tencent", "go.mod": "tencent"}),
        # client-go 0.33 dropped this field, which CoreDNS only ever set to false.
        "coredns": Copy(
            _COREDNS, f"v{coredns}", drop={"plugin/kubernetes/object/informer.go": "RetryOnError"}
        ),
    }
    require = (f"{_PROVIDER}@v4.0.0", f"{_FLANNEL}@v{flannel}", f"{_COREDNS}@v{coredns}")
    return Recipe("", "", {}, require=require, copies=copies, cgo=True)


def kubernetes_plugin(version: str) -> Recipe:
    if version not in _PROVIDER_COMMITS:
        raise KubeloftError(
            f"The packages source cannot build the plugin for pulumi-kubernetes {version}: "
            f"install pulumi-kubernetes {' or '.join(_PROVIDER_COMMITS)}."
        )
    name = "pulumi-resource-kubernetes"
    return replace(
        _clients(provider=version),
        files={"provider/pkg/provider/yaml/v2/untyped.go": _UNTYPED},
        name=name,
        version=version,
        programs={name: f"{_PROVIDER}/cmd/{name}"},
        variables={f"{_PROVIDER}/pkg/version.Version": version},
    )


def flannel(version: str) -> Recipe:
    return replace(
        _clients(flannel=version),
        name="flannel",
        version=version,
        programs={"flanneld": _FLANNEL},
        variables={f"{_FLANNEL}/pkg/version.Version": f"v{version}"},
    )


def coredns(version: str) -> Recipe:
    plugins = "".join(f'import _ "{_COREDNS}/plugin/{name}"\n' for name in _COREDNS_PLUGINS)
    main = (
        f'package main\nimport "{_COREDNS}/coremain"\n{plugins}func main() {{ coremain.Run() }}\n'
    )
    return replace(
        _clients(coredns=version),
        name="coredns",
        version=version,
        programs={"coredns": "./dns"},
        files={"dns/main.go": main},
        static=True,
    )


def _runtime(
    containerd: str = "2.3.4", crictl: str = "1.36.0", plugins: str = "1.9.1"
) -> tuple[str, ...]:
    """One module graph for three sets of programs, which have much in common."""
    return (
        f"github.com/containerd/containerd/v2@v{containerd}",
        f"sigs.k8s.io/cri-tools@v{crictl}",
        f"github.com/containernetworking/plugins@v{plugins}",
    )


def containerd(version: str) -> Recipe:
    module = "github.com/containerd/containerd/v2"
    return Recipe(
        "containerd",
        version,
        {name: f"{module}/cmd/{name}" for name in ("containerd", "ctr", "containerd-shim-runc-v2")},
        require=_runtime(containerd=version),
        variables={f"{module}/version.Version": f"v{version}"},
        tags=("no_btrfs", "no_devmapper", "no_zfs", "no_aufs", "no_tracing"),
    )


def crictl(version: str) -> Recipe:
    module = "sigs.k8s.io/cri-tools"
    alone = _command("crictl", version, module, f"{module}/pkg/version.Version")
    return replace(alone, require=_runtime(crictl=version))


def cni_plugins(version: str) -> Recipe:
    module = "github.com/containernetworking/plugins"
    paths = ("main/bridge", "main/loopback", "main/macvlan", "ipam/host-local", "meta/portmap")
    return Recipe(
        "cni-plugins",
        version,
        {path.split("/")[1]: f"{module}/plugins/{path}" for path in paths},
        require=_runtime(plugins=version),
        variables={f"{module}/pkg/utils/buildversion.BuildVersion": f"v{version}"},
    )


def flannel_plugin() -> Recipe:
    """The last release before it moved to its own module, which proxies refuse."""
    module = "github.com/containernetworking/plugins"
    return Recipe(
        "flannel-cni-plugin",
        "0.9.1",
        {"flannel": f"{module}/plugins/meta/flannel"},
        require=(f"{module}@v0.9.1",),
        variables={f"{module}/pkg/utils/buildversion.BuildVersion": "v0.9.1"},
    )


def runc(version: str) -> Recipe:
    module = "github.com/opencontainers/runc"
    return Recipe(
        "runc",
        version,
        {"runc": module},
        require=(f"{module}@v{version}",),
        tags=("seccomp", "urfave_cli_no_docs", "netgo", "osusergo"),
        cgo=True,
        static=True,
    )


def etcd(version: str) -> Recipe:
    folders = {"etcd": "server", "etcdctl": "etcdctl", "etcdutl": "etcdutl"}
    programs = {name: f"go.etcd.io/etcd/{folder}/v3" for name, folder in folders.items()}
    return Recipe(
        "etcd", version, programs, require=tuple(f"{each}@v{version}" for each in programs.values())
    )


def kubernetes(version: str) -> Recipe:
    module = "k8s.io/kubernetes"
    major, minor, patch = version.split(".")
    # Its go.mod points at folders that the module leaves out; each is published on its own.
    staged = re.findall(
        r"(\S+) => \./staging/", (go.source(module, f"v{version}") / "go.mod").read_text()
    )
    names = ["kubeadm", "kubelet", "kubectl", "kube-proxy"]
    names += ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]
    stamps = {"gitVersion": f"v{version}", "gitMajor": major, "gitMinor": minor}
    return Recipe(
        "kubernetes",
        version,
        {name: f"{module}/cmd/{name}" for name in names},
        require=(f"{module}@v{version}",),
        replace={each: f"{each}@v0.{minor}.{patch}" for each in staged},
        variables={
            f"k8s.io/{package}/version.{name}": value
            for package in ("component-base", "client-go/pkg")
            for name, value in stamps.items()
        },
    )


def kube_router(version: str) -> Recipe:
    module = "github.com/cloudnativelabs/kube-router/v2"
    return _command("kube-router", version, module, f"{module}/pkg/version.Version")


def metrics_server(version: str) -> Recipe:
    module = "sigs.k8s.io/metrics-server"
    return _command("metrics-server", version, module, "k8s.io/client-go/pkg/version.gitVersion")


def metallb(version: str) -> Recipe:
    module = "go.universe.tf/metallb"
    programs = {name: f"{module}/{name}" for name in ("controller", "speaker")}
    return Recipe("metallb", version, programs, require=(f"{module}@v{version}",))


def local_path_provisioner(version: str) -> Recipe:
    name = "local-path-provisioner"
    module = f"github.com/rancher/{name}"
    return Recipe(
        name,
        version,
        {name: module},
        require=(f"{module}@v{version}",),
        variables={"main.VERSION": f"v{version}"},
    )
