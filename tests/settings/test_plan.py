"""Settings that disagree with the plan, or with what kubeadm and kubeloft rely on."""

import json

import pytest
import yaml

from tests.settings.stacks import POOLS, plan, problems, warnings

API = "/etc/kubernetes/apiserver"
RUNTIME, IMAGES = (f"io.containerd.cri.v1.{each}" for each in ("runtime", "images"))
SERVER = "io.containerd.grpc.v1.cri"
OIDC = "oidc: {issuerUrl: 'https://sso.example', clientId: k}"
DUAL = """network: {nodes: [10.0.0.0/24, 'fd00::/64'], pods: [10.244.0.0/16, 'fd00:1::/56'],
  services: [10.96.0.0/16, 'fd00:2::/112']}"""


def _flags(section):
    return lambda flags, more="": f"{section}: {{extraArgs: {{{flags}}}, {more}}}"


api, manager, scheduler, etcd, kubelet_flag = map(
    _flags, ("apiServer", "controllerManager", "scheduler", "etcd", "kubelet")
)


def kubelet(fields):
    return f"kubelet: {{config: {{{fields}}}}}"


def proxy(fields):
    return f"kubeProxy: {{config: {{{fields}}}}}"


def containerd(keys, plugin=None):
    keys = f"plugins: {{{plugin}: {{{keys}}}}}" if plugin else keys
    return f"containerd: {{config: {{{keys}}}}}"


def file(flag, text, more="", make=api, folder=API):
    quoted = json.dumps(yaml.safe_dump(yaml.safe_load(text)))
    return make(f"{flag}: {folder}/own.yaml, {more}", f"files: {{own.yaml: {quoted}}}")


def scheduler_file(text):
    return file("config", text, make=scheduler, folder="/etc/kubernetes/scheduler")


PROBES = "anonymous: {enabled: true, conditions: [{path: /livez}, {path: /readyz}]}"
REFUSED = [
    (manager("cluster-cidr: 10.8.0.0/16"), "`network.pods` is 10.244.0.0/16"),
    (kubelet("clusterDomain: corp.local"), "`network.dnsDomain` is cluster.local"),
    (api("admission-control-config-file: /etc/kubernetes/admission.yaml"), "`apiServer.files`"),
    (api(f"audit-webhook-config-file: {API}/../x"), "nothing mounts it"),
    (api(f"tls-sni-cert-key: '{API}/audit.yaml,/srv/a.key:a.example'"), "nothing mounts it"),
    (api(f"audit-log-path: {API}/audit.log"), "read-only"),
    (api("service-cluster-ip-range: 10.8.0.0/16"), "`network.services`"),
    (api("secure-port: 443"), "port 6443"),
    (api("bind-address: 127.0.0.1"), "own address"),
    (api("service-node-port-range: 32767-30000"), "no range of ports"),
    (api("service-node-port-range: '30000:32767'"), "no range of ports"),
    (api("service-account-issuer: [a, a]"), "given twice"),
    (api("admission-control: Priority"), "`enable-admission-plugins`"),
    (api("enable-admission-plugins: Priority, disable-admission-plugins: Priority"), "has it too"),
    (api("anonymous-auth: false"), "would get 401"),
    (api(f"authentication-config: {API}/a, oidc-client-id: x"), "extraArgs.oidc-client-id`"),
    (api(f"authentication-config: {API}/a", OIDC), "`apiServer.oidc`"),
    (api("oidc-groups-claim: groups"), "needs `oidc-issuer-url`"),
    (file("authentication-config", "anonymous: {enabled: false}"), "files.own.yaml: the kubelet's"),
    (file("authentication-config", PROBES.replace("livez", "healthz")), "would get 401"),
    (file("authentication-config", PROBES, "anonymous-auth: true"), "beside `anonymous`"),
    (api("authorization-mode: 'Node,Rbac'"), "did you mean `RBAC`?"),
    (api("authorization-mode: AlwaysAllow"), "turns anonymous access off"),
    (file("authentication-config", "jwt: []", "authorization-mode: AlwaysAllow"), "access off"),
    (api("authorization-mode: Node"), "drops RBAC"),
    (api("authorization-mode: 'Node,RBAC,Webhook'"), "`authorization-webhook-config-file`"),
    (api(f"authorization-webhook-config-file: {API}/a"), "lacks Webhook"),
    (api(f"authorization-config: {API}/a, authorization-mode: RBAC"), "authorization-config`"),
    (file("authorization-config", "authorizers: [{type: Node}]"), "drops RBAC"),
    (manager("secure-port: 10258"), "port 10257"),
    (manager("bind-address: 10.0.0.1"), "on loopback"),
    (manager("node-cidr-mask-size-ipv6: 64"), "no IPv6 range"),
    (manager("node-cidr-mask-size-ipv4: 8"), "`network.nodePrefix` is 24"),
    (manager("node-cidr-mask-size: 24") + ", " + DUAL, "two families"),
    (scheduler("config: /etc/kubernetes/scheduler/a.yaml"), "`scheduler.files` has no such file"),
    (scheduler("tls-cert-file: /etc/kubernetes/pki/apiserver.crt"), "nothing mounts it"),
    (scheduler_file("profiles: []"), "clientConnection"),
    (etcd("data-dir: /mnt/etcd"), "its pod mounts only"),
    (etcd("wal-dir: /mnt/wal"), "its pod mounts only"),
    (etcd("client-crl-file: /etc/crl.pem"), "nothing mounts it"),
    (etcd("name: one"), "every member"),
    (etcd("listen-client-urls: 'https://0.0.0.0:4001'"), "port 2379"),
    (etcd("listen-metrics-urls: 'http://0.0.0.0:9379'"), "localhost:2381"),
    (etcd("experimental-initial-corrupt-check: true"), "InitialCorruptCheck"),
    (etcd("experimental-watch-progress-notify-interval: 1s"), "`watch-progress-notify-interval`"),
    (etcd("feature-gates: InitialCorruptCheck=true") + ", version: '1.33'", "which kubeadm sets"),
    (kubelet_flag("cluster-domain: corp.local"), "`network.dnsDomain`"),
    (kubelet_flag("hostname-override: one"), "5 nodes"),
    (kubelet("healthzPort: 0"), "port 10248"),
    (kubelet("healthzBindAddress: 10.0.0.1"), "127.0.0.1"),
    (kubelet("staticPodPath: /srv/pods"), "worker pools alone"),
    (kubelet("containerRuntimeEndpoint: 'unix:///run/crio/crio.sock'"), "`containerd`"),
    (kubelet("apiVersion: kubelet.config.k8s.io/v1"), "v1beta1"),
    ("kubelet: {systemd: {ExecStart: /bin/true}}", "`kubelet.extraArgs`"),
    (proxy("mode: ipvs"), "`kubeProxy.mode` is iptables"),
    (proxy("clusterCIDR: 10.8.0.0/16"), "`network.pods`"),
    (proxy("clientConnection: {kubeconfig: /a}"), "kubeconfig.conf"),
    (containerd("grpc: {address: /run/own.sock}"), "containerd.sock"),
    (containerd("debug: {level: null}"), "no null"),
    (containerd("imports: [{a: null}]"), "no null"),
    (containerd("disabled_plugins: [io.containerd.grpc.v1.cri]"), "that plugin"),
    (containerd("registry: {mirrors: {docker.io: {endpoint: [a]}}}", IMAGES), "use `mirrors`"),
]
RISKY = [
    (api("audit-log-path: /var/log/audit.log"), "lost with the container"),
    (api("service-account-issuer: 'https://id.example'"), "voids every pod's token"),
    (api("api-audiences: vault"), "default audience"),
    (api(f"admission-control-config-file: {API}/by-hand.yaml"), "a new node would lack it"),
    (api("disable-admission-plugins: NodeRestriction"), "change other nodes"),
    (api("service-cluster-ip-range: 10.96.0.0/12"), "`network.services`"),
    (api("service-node-port-range: 80-32767"), "2379, 2380, 6443, 10250"),
    (api("authorization-mode: RBAC"), "drops Node"),
    (api("oidc-client-id: other", OIDC), "`apiServer.oidc.clientId`"),
    (api("encryption-provider-config: ''"), "unreadable"),
    (api("client-ca-file: /etc/kubernetes/pki/both.crt"), "replaces /etc/kubernetes/pki/ca.crt"),
    (api("requestheader-allowed-names: aggregator"), "front-proxy-client"),
    (api("etcd-prefix: /other"), "hides every stored object"),
    (api("etcd-servers: 'https://10.0.0.1:2379'"), "`pools`"),
    (api("shutdown-delay-duration: 0s"), "balancer"),
    (api("kubelet-certificate-authority: /etc/kubernetes/pki/ca.crt"), "serverTLSBootstrap"),
    (api("kubelet-preferred-address-types: Hostname"), "InternalIP"),
    (api("runtime-config: apps/v1=false"), "APIs that this turns off"),
    (manager("cluster-cidr: 10.244.0.0/17"), "`network.pods`"),
    (manager("node-cidr-mask-size-ipv4: 25"), "`network.nodePrefix` is 24"),
    (manager("controllers: '*,-csrsigning'"), "no worker can join"),
    (manager("controllers: deployment"), "with no `*`"),
    (manager("cloud-config: /etc/cloud.conf"), "nothing mounts it"),
    (scheduler("leader-elect: false"), "3 of them"),
    (scheduler("bind-address: 127.0.0.1") + ", monitoring: true", "`monitoring`"),
    (etcd("listen-metrics-urls: 'http://127.0.0.1:2381'") + ", monitoring: true", "`monitoring`"),
    (proxy("metricsBindAddress: '0.0.0.0:9000'") + ", monitoring: true", "`monitoring`"),
    (etcd("snapshot-count: 10000"), "voters"),
    (etcd("force-new-cluster: true"), "drop the others"),
    (kubelet("clusterDNS: [169.254.20.10]"), "`network.dnsAddress` is 10.96.0.10"),
    (kubelet("port: 10260"), "firewall"),
    (kubelet("maxPods: 500"), "`network.nodePrefix` is 24"),
    (kubelet("resolvConf: /etc/resolv.conf"), "`network.dnsUpstreams`"),
    (kubelet("authentication: {anonymous: {enabled: true}}"), "no credentials"),
    (kubelet("evictionHard: {}"), "no thresholds"),
    (kubelet("protectKernelDefaults: true"), "`os.sysctls`"),
    (kubelet_flag("register-with-taints: 'a=b:NoSchedule'"), "`taints`"),
    (kubelet_flag("root-dir: /data/kubelet"), "/var/lib/kubelet"),
    (kubelet_flag("cloud-provider: external"), "`platform.integration`"),
    ("kubelet: {systemd: {After: data.mount}}", "[Unit]"),
    (proxy("conntrack: {maxPerCore: 9}"), "share a kernel"),
    (containerd("sandbox_image: a", SERVER), "images.pinned_images.sandbox`"),
    (containerd("containerd: {runtimes: {a: {}}}", SERVER), f"{RUNTIME}.containerd.runtimes`"),
    (containerd("containerd: {snapshotter: zfs}", SERVER), f"{IMAGES}.snapshotter`"),
    (containerd("registry: {mirrors: {a: {}}}", SERVER), "turns off `mirrors`"),
    (containerd("a: 1", "cri"), "no such plugin"),
    (containerd("registry: {config_path: /etc/own}", IMAGES), "turns off `mirrors`"),
    (containerd("containerd: {runtimes: {runc: {options: {SystemdCgroup: false}}}}", RUNTIME),
     "`cgroupDriver`"),
    (containerd("containerd: {default_runtime_name: nvidia}", RUNTIME), "no such runtime"),
    (containerd("cni: {bin_dirs: [/usr/lib/cni]}", RUNTIME), "/opt/cni/bin"),
]  # fmt: skip
AGREEING = [
    manager("cluster-cidr: 10.244.0.0/16, node-cidr-mask-size: 24, bind-address: 0.0.0.0"),
    manager("cluster-cidr: '10.244.0.0/16,fd00:1::/56'") + ", " + DUAL,
    kubelet("clusterDomain: corp.local") + ", network: {dnsDomain: corp.local}",
    kubelet("clusterDNS: [10.96.0.10], healthzPort: 10248, healthzBindAddress: 0.0.0.0"),
    kubelet("containerRuntimeEndpoint: 'unix:///var/run/containerd/containerd.sock'"),
    kubelet("staticPodPath: /etc/kubernetes/manifests/, readOnlyPort: 0, clusterDomain: null"),
    "kubelet: {config: {clusterDomain: a}, extraArgs: {cluster-domain: cluster.local}}",
    "kubelet: {systemd: {CPUWeight: 200, ExecStartPre: /bin/true, Restart: always}}",
    api("service-account-issuer: [new, 'https://kubernetes.default.svc.cluster.local']"),
    api("audit-log-path: '-', secure-port: 6443"),
    api("authorization-mode: 'Node,RBAC', anonymous-auth: true"),
    api("audit-log-path: /var/log/kubernetes/own/audit.log, service-node-port-range: 20000+100"),
    api("oidc-ca-file: /etc/ssl/certs/own.pem, oidc-groups-claim: groups", OIDC),
    api("encryption-provider-config-automatic-reload: true, runtime-config: api/alpha=true"),
    file("admission-control-config-file", "plugins: []"),
    file("authentication-config", PROBES),
    file("authentication-config", "jwt: []"),
    file("authorization-config", "authorizers: [{type: Node}, {type: Webhook}, {type: RBAC}]"),
    scheduler_file("clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}"),
    scheduler("bind-address: 127.0.0.1"),
    etcd("listen-metrics-urls: 'http://0.0.0.0:2381', listen-client-urls: 'https://[::]:2379'"),
    etcd("listen-metrics-urls: 'http://127.0.0.1:2381,http://0.0.0.0:9379', snapshot-count: 444"),
    proxy("mode: iptables, clusterCIDR: 10.244.0.0/16, ipvs: {strictARP: true}"),
    containerd("stream_idle_timeout: 1h", SERVER),
    containerd("containerd: {default_runtime_name: a, runtimes: {a: {}}}", RUNTIME),
]  # fmt: skip


@pytest.mark.parametrize(("stack", "said"), REFUSED)
def test_what_can_only_fail_is_refused(stack, said):
    (problem,) = problems(stack)

    assert said in problem


@pytest.mark.parametrize(("stack", "said"), RISKY)
def test_what_is_risky_is_warned_of(stack, said):
    (warning,) = warnings(stack)

    assert said in warning


@pytest.mark.parametrize("stack", AGREEING)
def test_what_agrees_with_the_plan_passes_in_silence(stack):
    assert warnings(stack) == []


def test_a_refusal_names_both_keys():
    assert problems(manager("cluster-cidr: 10.8.0.0/16")) == [
        'controllerManager.extraArgs.cluster-cidr: "10.8.0.0/16": `network.pods` is '
        "10.244.0.0/16; remove it, and set the range with `network.pods`"
    ]


def test_a_setting_is_judged_by_the_nodes_that_get_it():
    own = {"config": {"staticPodPath": "/srv/pods"}, "extraArgs": {"hostname-override": "one"}}
    apps = {"count": 2, "nodes": {"2": {"kubelet": own}}}

    (warning,) = plan({"pools": POOLS | {"apps": apps}}).warnings()

    assert warning.startswith("pools.apps.nodes.2.kubelet.extraArgs.hostname-override: ")
