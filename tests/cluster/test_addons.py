"""Local volumes and LoadBalancer addresses, in a restricted, tainted, dual-stack cluster."""

import http.client
import json
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from kubeloft.clients.kube import is_ready
from tests.support import operator
from tests.support.clusters import eventually, pools
from tests.support.operator import resource
from tests.support.rack import Rack

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

FOLDER = "/var/lib/kubeloft-volumes"
WORKERS = ("apps-1", "apps-2")
RESTRICTED = {
    "runAsNonRoot": True,
    "runAsUser": 1000,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
ADMISSION = """
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults: {enforce: restricted}
    exemptions: {namespaces: [kube-system]}
"""
POD_SECURITY = {
    "files": {"admission.yaml": ADMISSION},
    "extraArgs": {"admission-control-config-file": "/etc/kubernetes/apiserver/admission.yaml"},
}
ON_WORKERS = {
    "tolerations": [{"key": "own", "operator": "Exists"}],
    "nodeSelector": {"kubeloft.io/pool": "apps"},
}
SERVER = operator.container(
    ["sh", "-c", "echo up >/tmp/index.html; trap exit TERM; httpd -fp 8080 -h /tmp & wait"],
    securityContext=RESTRICTED,
)


@pytest.fixture(scope="module")
def stack(stacks):
    number = secrets.randbelow(256)
    four, six = f"10.216.{number}.", f"fd00:216:{number:x}::"
    made = stacks(
        pools=pools(1, 2),
        network={"nodes": [f"{four}0/24", f"{six}/64"]},
        apiServer=POD_SECURITY,
        # The lab would give these to the second and third machines.
        addons={
            "localStorage": True,
            "loadBalancer": {"addresses": [f"{four}11-{four}12", f"{six}100/120"]},
        },
    )
    made.config["pools"]["apps"]["taints"] = [{"key": "own", "effect": "NoExecute"}]
    made.up()
    return made


def keeper(name, where=ON_WORKERS):
    """A claim that names no class, and a pod that mounts it."""
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    mounts = [{"name": "data", "mountPath": "/data"}]
    pod = operator.workload(
        name,
        containers=[operator.container(volumeMounts=mounts, securityContext=RESTRICTED)],
        volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}],
        **where,
    )
    return resource("v1", "PersistentVolumeClaim", name, spec=request), pod


def inside(stack, app, script):
    def ready():
        found = operator.pods(stack, app)
        return [p for p in found if is_ready(p) and "deletionTimestamp" not in p["metadata"]]

    (pod,) = eventually(f"the pod of {app}", ready)
    return stack.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", script)


def folders(stack):
    listed = " ".join(stack.on(each, f"ls {FOLDER} 2>/dev/null || true") for each in WORKERS)
    return sorted(each.rpartition("_")[2] for each in listed.split())


def answers(address, source=""):
    web = http.client.HTTPConnection(address, 80, timeout=0.5, source_address=(source, 0))
    try:
        web.request("GET", "/")
        return web.getresponse().read() == b"up\n"
    except (OSError, http.client.HTTPException):
        return False
    finally:
        web.close()


def addresses(stack):
    status = stack.kube.get("Service", "web", "default")["status"]["loadBalancer"]
    return [each["ip"] for each in status.get("ingress", ())]


def holder(stack, address):
    """The one node that says it announces the address, once this host sends to it too."""
    listed = stack.kubectl("get", "-nmetallb-system", "servicel2statuses", "-ojson")
    names = {each.get("status", {}).get("node") for each in json.loads(listed)["items"]}
    claims = [each for each in WORKERS if stack.nodes[each]["name"] in names]
    assert len(claims) == 1, names
    assert answers(address)
    cached = stack.run("ip", "neighbour", "show", address).stdout
    return claims[0] if stack.on(claims[0], "cat /sys/class/net/eth0/address") in cached else None


def test_the_cluster_admits_only_restricted_pods(stack):
    with pytest.raises(AssertionError, match="violates PodSecurity"):
        operator.apply(stack, operator.bare_pod("root", "any"))


def test_a_claim_binds_keeps_its_data_and_is_deleted_with_it(stack):
    operator.apply(stack, *keeper("kept"), *keeper("brief"))
    inside(stack, "kept", "echo precious >/data/file")
    inside(stack, "brief", "touch /data/file")
    assert folders(stack) == ["brief", "kept"]

    stack.kubectl("delete", "pod", "-lapp=kept")
    stack.kubectl("delete", "deployment/brief", "pvc/brief")

    assert inside(stack, "kept", "cat /data/file") == "precious"
    eventually("the other volume to go", lambda: len(stack.kube.list("PersistentVolume")) == 1)
    assert folders(stack) == ["kept"]


def test_explain_says_that_a_replacement_loses_the_volume(stack):
    with operator.edited(stack, {"pools.apps.generation": 2}):
        _, found, cluster = operator.explain(stack)

    (volume,) = [subject for kind, subject, _ in found if kind == "localVolume"]
    assert [each["deleted"] for each in cluster["data"] if each["name"] == volume] == [True]


def test_an_address_of_each_family_answers_from_the_host(stack):
    web = operator.workload("web", containers=[SERVER], **ON_WORKERS) | {"kind": "DaemonSet"}
    spec = {
        "type": "LoadBalancer",
        "ipFamilyPolicy": "RequireDualStack",
        # Or the dead node's pod would get its share of requests until the node is NotReady.
        "externalTrafficPolicy": "Local",
        "selector": {"app": "web"},
        "ports": [{"port": 80, "targetPort": 8080}],
    }
    operator.apply(stack, web, resource("v1", "Service", "web", spec=spec))

    four, six = eventually("the Service's addresses", lambda: addresses(stack))

    eventually("both to answer", lambda: answers(four) and answers(six))
    own = {a["address"] for n in stack.kube.list("Node") for a in n["status"]["addresses"]}
    assert {a.rpartition(".")[2] for a in own if a.startswith("10.")} == {"10", "13", "14"}
    for each in stack.kube.list("Pod", "metallb-system"):
        log = stack.kubectl("logs", "-nmetallb-system", each["metadata"]["name"])
        assert "forbidden" not in log


def test_a_second_up_changes_nothing(stack):
    assert stack.up().steps == []


def test_the_addresses_outlive_the_node_that_holds_them(stack):
    eventually("both servers", lambda: sum(map(is_ready, operator.pods(stack, "web"))) == 2)
    assigned = addresses(stack)
    time.sleep(7)  # A speaker repeats its announcement for 5 s, which would hide the real gap.
    victim = eventually("one node to announce", lambda: holder(stack, assigned[0]))
    start = time.monotonic()
    times = {each: [start] for each in assigned}

    stack.lab("kill", victim)
    try:
        while time.monotonic() < start + 60 and min(map(len, times.values())) < 20:
            for address in filter(answers, times):
                times[address].append(time.monotonic())
            time.sleep(0.1)
    finally:
        stack.lab("start", victim)

    assert [len(each) >= 20 for each in times.values()] == [True, True]
    gaps = {address: max(b - a for a, b in pairwise(each)) for address, each in times.items()}
    print("gaps:", *(f"{address} {gap:.1f} s" for address, gap in gaps.items()), file=sys.stderr)
    assert max(gaps.values()) < 30  # Sooner than Kubernetes notices the death.
    eventually("the node to return", lambda: len(stack.ready()) == 3)


def test_removing_the_keys_uninstalls_and_leaves_the_data(stack):
    with operator.edited(stack, {"addons": {}}):
        stack.up()

    def left():
        kinds = "namespaces,crds,storageclasses,clusterroles,clusterrolebindings"
        names = stack.kubectl("get", kinds, "-oname").split()
        return [each for each in names if "metallb" in each or "local-path" in each]

    eventually("their objects to go", lambda: not left())
    assert not any(map(answers, addresses(stack)))
    stack.kubectl("delete", "pod", "-lapp=kept")
    assert inside(stack, "kept", "cat /data/file") == "precious"


def test_they_can_be_added_to_a_live_cluster_and_closed_to_a_client(stack):
    six = stack.config["network"]["nodes"][1]
    stack.config["addons"]["loadBalancer"]["sources"] = [six]

    stack.preview()
    stack.up()

    closed, opened = addresses(stack)
    eventually("the IPv6 address to answer", lambda: answers(opened))
    assert not answers(closed)
    stack.kubectl("delete", "deployment/kept", "pvc/kept")
    eventually("the old claim's folder to go", lambda: folders(stack) == [])


def test_an_address_moves_when_its_node_is_removed(stack):
    address = addresses(stack)[1]
    victim = eventually("one node to announce", lambda: holder(stack, address))
    pinned = ON_WORKERS | {"nodeSelector": {"kubernetes.io/hostname": stack.nodes[victim]["name"]}}
    operator.apply(stack, *keeper("doomed", pinned))
    inside(stack, "doomed", "true")
    (other,) = (each.removeprefix("apps-") for each in WORKERS if each != victim)
    del stack.config["pools"]["apps"]["count"]
    stack.config["pools"]["apps"]["nodes"] = {other: {}}
    times = [time.monotonic()]

    with ThreadPoolExecutor() as pool:
        run = pool.submit(stack.up)
        while not run.done():
            times += [time.monotonic()] * answers(address)
            time.sleep(0.1)

    eventually("the other node to answer", lambda: answers(address), 30)
    gap = max(b - a for a, b in pairwise([*times, time.monotonic()]))
    print(f"gap during a removal: {gap:.1f} s", file=sys.stderr)
    assert gap < 5  # Sooner than the gossip notices a death.
    assert "the volume of the claim default/doomed is on" in run.result().text


def test_one_host_serves_both_and_its_firewall_picks_the_clients(own_stacks):
    with Rack.of("a") as rack:
        address = rack.cluster.replace("0/24", "200")
        # This host's address on the login network stands for a client beyond a router.
        far = rack.logins.replace("0/24", "2")
        balancer = {"addresses": address, "sources": f"{far}/32"}
        stack = own_stacks(addons={"localStorage": True, "loadBalancer": balancer})
        rack.adopt(stack, {"control-1": "a"})
        stack.up()
        ports = [{"port": 80, "targetPort": 8080}]
        spec = {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": ports}
        web = operator.workload("web", containers=[SERVER])
        operator.apply(stack, web, resource("v1", "Service", "web", spec=spec), *keeper("kept", {}))

        inside(stack, "kept", "echo precious >/data/file")
        eventually("the address to answer", lambda: answers(address, far))

        balancer["sources"] = "198.51.100.0/24"
        stack.up()
        assert (answers(address), answers(address, far)) == (True, False)

        del balancer["sources"]
        stack.up()
        assert answers(address, far)

        stack.destroy()
        assert rack.on("a", f"cat {FOLDER}/*/file") == "precious"
