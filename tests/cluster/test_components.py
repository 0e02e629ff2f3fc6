"""The components' files, metrics and DNS on a live cluster. The tests run in order."""

import json
from base64 import urlsafe_b64decode

import pytest

from kubeloft.clients.kube import is_ready
from tests.support import hollow, operator, outside, pages, services
from tests.support.clusters import eventually, pools
from tests.support.operator import bare_pod, resource, running
from tests.support.pods import Pod

pytestmark = [pytest.mark.cluster, pytest.mark.slow]
ISSUERS = ["https://z.example", "https://kubernetes.default.svc.cluster.local", "https://a.example"]
SCHEDULER = """apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}
profiles: [{schedulerName: default-scheduler}, {schedulerName: %s}]
"""
CONTROL = ("https:6443", "https:10257", "https:10259", "http:2381")
EVERY = ("https:10250", "http:10249")


@pytest.fixture(scope="module")
def stack(stacks):
    made = stacks(program=outside.PROGRAM, pools=pools(1, 1), monitoring=True)
    with outside.Outside(made) as host:
        made.issuer, (url, made.events) = services.Issuer(host), services.sink(host)
        services.dns(
            host, 5353, {"wiki.corp.example": "192.0.2.8", "a.db.corp.example": "192.0.2.9"}
        )
        examples = [each for each in pages.blocks("runbooks/security.md") if "files:" in each]
        text = "\n---\n".join(examples).replace("https://audit.example/events", url)
        own = f"{made.issuer.url}\n            certificateAuthority: {json.dumps(made.issuer.ca)}"
        made.config |= pages.keys(*text.replace("https://login.example", own).split("\n---\n"))
        edits = {
            "apiServer.extraArgs.service-account-issuer": ISSUERS,
            "apiServer.extraArgs.audit-webhook-batch-max-wait": "1s",
            "scheduler.files": {"own.yaml": SCHEDULER % "second"},
            "scheduler.extraArgs.config": "/etc/kubernetes/scheduler/own.yaml",
            "kubeProxy.config.iptables.minSyncPeriod": "3s",
            "dns.replicas": 3,
            "dns.resources.limits.memory": "200Mi",
            "dns.stubDomains": {"corp.example": f"{host.address}:5353"},
            "dns.hosts": {"db.corp.example": "192.0.2.7"},
        }
        hollow.edit(made, edits)
        made.up()
        made.pod = Pod(made, "client", "apps-1")
        assert made.pod.addresses
        yield made


def kubectl_at(stack, node, *arguments, **options):
    """To that node's own API server."""
    server = f"--server=https://{stack.nodes[node]['address']}:6443"
    return stack.run("kubectl", server, *arguments, check=False, **options)


def login(stack, node, **claims):
    token = stack.issuer.token(**{"aud": "kubernetes", "sub": "ada", "groups": ["ops"]} | claims)
    address = stack.nodes[node]["address"]
    anyone = ("--kubeconfig=/dev/null", "--insecure-skip-tls-verify", f"-shttps://{address}:6443")
    run = stack.run("kubectl", *anyone, f"--token={token}", "auth", "whoami", "-ojson", check=False)
    return None if run.status else json.loads(run.stdout)["status"]["userInfo"]


def require_policies(stack, node):
    pod = bare_pod(f"root-{node}", stack.nodes[node]["name"])
    pod["spec"]["hostPID"] = True
    refused = kubectl_at(stack, node, "create", "--validate=false", "-f-", stdin=json.dumps(pod))
    assert 'violates PodSecurity "baseline:latest"' in refused.text
    assert not kubectl_at(
        stack, node, "create", "role", node, "--verb=get", "--resource=pods"
    ).status
    log = map(json.loads, stack.on(node, "cat /var/log/kubernetes/audit.log").splitlines())
    events = {(e["level"], e["objectRef"]["resource"], e["objectRef"].get("name")) for e in log}
    assert ("RequestResponse", "roles", node) in events
    assert "pods" not in {kind for _, kind, _ in events}  # kubeloft's own policy has them.
    eventually("the webhook", lambda: f'"name":"{node}"' in stack.events.read_text(), 30)
    user = eventually("a login", lambda: login(stack, node), 60)
    assert (user["username"], "sso:ops" in user["groups"]) == ("sso:ada", True)
    assert login(stack, node, aud="another") is None


def resolved(stack, name):
    _, out, _ = stack.kube.exec("client", "default", ["nslookup", "-type=a", f"{name}."])
    return [line.split()[1] for line in out.partition("Name:")[2].splitlines() if "Address" in line]


def static_pods(stack, node):
    found = json.loads(
        stack.on(node, "crictl pods --state ready --label tier=control-plane -o json")
    )
    return {each["labels"]["component"]: each["id"] for each in found["items"]}


def coredns(stack):
    spec = stack.kube.get("Deployment", "coredns", "kube-system")["spec"]
    return spec["replicas"], spec["template"]["spec"]["containers"][0]["resources"]["limits"][
        "memory"
    ]


def test_the_user_s_policies_and_issuer_are_in_force(stack):
    require_policies(stack, "control-1")
    assert stack.up().steps == []
    operator.require_well(stack)


def test_a_repeated_flag_keeps_its_order(stack):
    (pod,) = stack.kube.list("Pod", "kube-system", labels={"component": "kube-apiserver"})
    flags = (each.partition("=") for each in pod["spec"]["containers"][0]["command"])
    claims = stack.kubectl("create", "token", "default").split(".")[1]

    assert [value for name, _, value in flags if name == "--service-account-issuer"] == ISSUERS
    assert json.loads(urlsafe_b64decode(claims + "=="))["iss"] == ISSUERS[0]


def test_a_stub_domain_and_a_host_resolve(stack):
    assert resolved(stack, "wiki.corp.example") == ["192.0.2.8"]
    assert resolved(stack, "db.corp.example") == ["192.0.2.7"]
    assert resolved(stack, "a.db.corp.example") == ["192.0.2.9"]
    assert resolved(stack, "kubernetes.default.svc.cluster.local") == ["10.96.0.1"]
    assert coredns(stack) == (3, "200Mi")
    assert "minSyncPeriod: 3s" in stack.kubectl("-nkube-system", "get", "cm/kube-proxy", "-oyaml")


def test_a_changed_file_restarts_its_component_alone_and_a_bad_one_is_rolled_back(stack):
    before, worker = static_pods(stack, "control-1"), stack.pulse("apps-1")
    with operator.edited(stack, {"scheduler.files": {"own.yaml": SCHEDULER + "nonsense: 1\n"}}):
        stack.config["scheduler"]["files"]["own.yaml"] %= "third"
        run = stack.up(check=False)
    assert "kube-scheduler failed with the new settings, and this node was rolled back" in run.text
    stack.up()
    stack.config["scheduler"]["files"]["own.yaml"] = SCHEDULER % "third"

    _, _, report = operator.explain(stack)
    stack.up()

    after = static_pods(stack, "control-1")
    assert [each["pods"] for each in report["nodes"] if each["pods"]] == [["kube-scheduler"]]
    assert [name for name in before if before[name] != after[name]] == ["kube-scheduler"]
    assert stack.pulse("apps-1") == worker
    with running(stack, operator.workload("third", schedulerName="third")):
        assert is_ready(operator.pods(stack, "third")[0])


def test_a_later_control_plane_node_has_them_too(stack):
    stack.config["pools"]["control"]["count"] = 3
    stack.up()

    require_policies(stack, "control-3")


def test_a_pod_scrapes_every_component_and_the_host_cannot(stack):
    rules = [
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["nodes/metrics"], "verbs": ["get"]},
    ]
    operator.apply(
        stack, resource("rbac.authorization.k8s.io/v1", "ClusterRole", "own", rules=rules)
    )
    binding = ("--clusterrole=own", "--serviceaccount=default:default")
    stack.kubectl("create", "clusterrolebinding", "own", *binding)
    header = f"-H 'Authorization: Bearer {stack.kubectl('create', 'token', 'default')}'"

    for node in stack.nodes.values():
        for each in (*EVERY, *(CONTROL if node["role"] == "control-plane" else ())):
            scheme, port = each.split(":")
            url = f"{scheme}://{node['address']}:{port}/metrics"
            assert "\ngo_goroutines " in stack.pod.in_network(f"curl -fksm9 {header} {url}"), url
            assert outside.connects(node["address"], int(port)) == (port == "6443"), url


def test_a_zone_that_is_also_in_the_corefile_fails_the_run_and_dns_goes_on(stack):
    found = stack.kube.get("ConfigMap", "coredns", "kube-system")
    found["data"]["Corefile"] += (
        "\nhand.example:53 {\n  hosts {\n    192.0.2.6 hand.example\n  }\n}\n"
    )
    assert stack.kube.replace("ConfigMap", found)
    twice = {"dns.hosts": {"hand.example": "192.0.2.5"}, "rollout.readySeconds": 45}
    with operator.edited(stack, twice):
        run = stack.up(check=False)

    assert "waiting for CoreDNS to take the settings of `dns`" in run.text
    assert (run.status != 0, resolved(stack, "db.corp.example")) == (True, ["192.0.2.7"])


def test_removing_the_keys_brings_back_the_defaults_and_oidc_logs_in(stack):
    for key in ("dns", "monitoring", "scheduler", "kubeProxy"):
        del stack.config[key]
    oidc = {"issuerUrl": stack.issuer.url, "clientId": "kubernetes", "ca": stack.issuer.ca}
    issuers = {"service-account-issuer": ISSUERS}
    stack.config["apiServer"] = {"oidc": oidc, "extraArgs": issuers}
    stack.up()

    stack.kubectl("-nkube-system", "rollout", "status", "deployment/coredns", "--timeout=2m")
    assert eventually("a login", lambda: login(stack, "control-2"))["username"] == "oidc:ada"
    assert coredns(stack) == (2, "170Mi")
    eventually("the hand edit", lambda: resolved(stack, "hand.example") == ["192.0.2.6"])
    eventually("the host to go", lambda: resolved(stack, "db.corp.example") == [])
    files = stack.on("control-2", "cd /etc/kubernetes; find apiserver scheduler -type f || true")
    own = {f"apiserver/{each}" for each in ("audit.yaml", "encryption.yaml", "oidc-ca.crt")}
    assert set(files.split()) == own
    listening = stack.on("control-2", "ss -Hltn").split()
    assert {f"127.0.0.1:{port}" for port in (2381, 10257, 10259)} <= set(listening)
    operator.require_well(stack)
