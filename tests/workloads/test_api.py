"""One project's life on the real engine, provider and API server. The tests run in order."""

import base64
import json

import pytest

from kubeloft.features.workloads import documents
from kubeloft.features.workloads.kinds import Identity
from kubeloft.offline.packages import archives
from kubeloft.toolchain.store import chart_name
from tests.support import charts, hollow, parts, webs
from tests.support.apiserver import ApiServer
from tests.workloads import project
from tests.workloads.project import chart, definition, deployment, thing, write

pytestmark = pytest.mark.engine
PASSWORD, TOKEN = "hunter2-in-a-manifest", "token-in-the-values"
SCALARS = """\
apiVersion: own.example/v1
kind: Widget
metadata: {name: scalars, namespace: shop}
base: &base {a: 1, b: 2}
spec:
  <<: *base
  b: 3
  words: [on, Off, y, N, yes, "no", oN, =, <<]
  numbers: [0644, 0o17, 0x1F, 0b11, 089, 1_000, 1e3, 1.50, .5, -0, +7, 1000680000, 9007199254740992]
  texts: [2024-01-02, 2024-01-02T03:04:05Z, 22:22, 1.2.3, 0x, 1e, !!str 5, !!binary aGk=, 1e999]
  keys: {on: a, 80: b, 0x10: c, 1.5: d, 2024-01-02: e}
  empty: {map: {}, list: [], text: "", inner: [{}]}
  block: |
    kept
"""
SETTINGS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  edition: first
  values: {{ toJson .Values | quote }}
  password: {{ (lookup "v1" "Secret" .Release.Namespace "login").data.password | len | quote }}
"""
POLICY = {"podSelector": {}, "ingress": [{}], "egress": [], "policyTypes": ["Ingress", "Egress"]}
VALUES = {"list": [], "map": {}, "off": False, "ratio": 0.5, "n": 3}


def job(command):
    container = {"name": "main", "image": "busybox", "command": [command]}
    pod = {"restartPolicy": "Never", "containers": [container]}
    return thing("Job", "shop/once", "batch/v1", spec={"template": {"spec": pod}})


def scaler(version):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 2}
    return thing("HorizontalPodAutoscaler", "shop/web", f"autoscaling/{version}", spec=spec)


def deep(levels):
    return {"inner": deep(levels - 1)} if levels else "end"


WEB = deployment("shop/web", "localhost:5000/web:1", volumes=[{"name": "tmp", "emptyDir": {}}])
# By their names, the files put each object before what it needs.
FILES = {
    "manifests/a/uses.yml": [
        thing("Note", "from-a-repository", "tests.kubeloft.io/v1"),
        thing("Gadget", "wide", "chart.example/v1beta1"),
        thing("Widget", "shop/old", "own.example/v1beta1", spec=deep(documents.MAX_DEPTH - 1)),
    ],
    "manifests/b.yaml": [WEB, scaler("v1"), job("true")],
    "manifests/c.yaml": SCALARS,
    "manifests/d.yaml": [
        thing("Secret", "shop/login", stringData={"password": PASSWORD}),
        thing("NetworkPolicy", "shop/all", "networking.k8s.io/v1", spec=POLICY),
        thing("ConfigMap", "plain", data={"a": "b"}),
        thing("ConfigMap", "undeclared/plain"),
        thing("ClusterRole", "team::reader", "rbac.authorization.k8s.io/v1"),
    ],
    "manifests/default.yaml": thing("Namespace", "default", metadata={"labels": {"team": "a"}}),
    "manifests/z/crd.yaml": definition("Widget", "own.example", versions=("v1beta1", "v1")),
    "manifests/z/namespace.yaml": thing("Namespace", "shop"),
    **chart("app", {"gadget.yaml": thing("Gadget", "of-app", "chart.example/v1beta1")}),
    **chart(
        "shop",
        {
            "settings.yaml": SETTINGS,
            "crd.yaml": definition("Gadget", "chart.example", "Cluster", ("v1beta1",)),
        },
    ),
    "charts/shop/values.yaml": "list: [default]\n",
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        yield server


@pytest.fixture(scope="module")
def stack(stacks, api, tmp_path_factory):
    with charts.repository(tmp_path_factory.mktemp("repository"), "1.0.0") as url:
        made = hollow.stack(stacks, apply=False, manifests=["manifests"])
        write(made.folder, FILES | {"__main__.py": project.PROGRAM})
        made.environment["HELM_CACHE_HOME"] = str(made.folder / "helm")
        made.run("pulumi", "config", "set", "--secret", "token", TOKEN)
        sealed = made.file.read_text().partition("secure: ")[2].split()[0]
        made.config["tests:api"] = str(api.kubeconfig)
        made.config["charts"] = {
            "app": "charts/app",
            "shop": {
                "chart": "./charts/shop",
                "namespace": "shop",
                "values": VALUES | {"token": {"secure": sealed}},
            },
            "tiny": {"chart": "tiny", "repository": url, "version": "1.0.0", "namespace": "tiny"},
        }
        yield made


def get(api, *words):
    done = api.kubectl("get", "-ojson", "--ignore-not-found", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")


def uids(api):
    kinds = "deployments,hpa,widgets,secret,networkpolicy"
    found = [*get(api, "-nshop", kinds)["items"], get(api, "cm", "plain")]
    return {each["metadata"]["uid"] for each in found if each.get("type", "Opaque") == "Opaque"}


def changes(report):
    return {(each["op"], each["type"], each["name"]) for each in report["clusters"][0]["objects"]}


def test_they_preview_before_there_is_an_api(stack):
    found = changes(hollow.explain(stack))

    assert {("create", "Deployment", "shop/web"), ("create", "Release", "shop/shop")} <= found
    assert ("create", "NamespacePatch", "default") in found


def test_all_that_a_new_api_server_holds_is_known_to_exist_already(api):
    api.start()
    kinds = api.kubectl("api-resources", "--verbs=list,delete", "-oname").stdout.split()
    found = {Identity.of(each) for each in get(api, "-A", ",".join(kinds))["items"]}

    assert len(found) > 100
    passing = ("Event", "IPAddress", "Lease")
    assert [each for each in found if not each.exists_already and each.kind not in passing] == []


def test_one_run_applies_each_object_after_what_it_needs(stack, api):
    run = stack.pulumi("up")

    names = [name for _, name in run.steps]
    own = [at for at, name in enumerate(names) if "-manifest-" in name or "-chart-" in name]
    assert names.index("cluster-settled") < min(own)
    assert "Retry #" not in json.dumps(run.events)
    assert len(get(api, "gadgets,notes")["items"]) == 3
    data = get(api, "-nshop", "cm", "shop")["data"]
    assert json.loads(data["values"]) == VALUES | {"token": TOKEN}
    assert get(api, "ns", "default")["metadata"]["labels"]["team"] == "a"


def test_objects_arrive_as_kubectl_sends_them(stack, api):
    for file in ("a/uses.yml", "b.yaml", "c.yaml", "d.yaml"):
        text = (stack.folder / "manifests" / file).read_text()
        done = api.kubectl("create", "--dry-run=client", "-ojson", "-f-", stdin=text)
        assert done.returncode == 0, done.stderr
        for _, sent, _ in documents.read(done.stdout.encode()):
            own = Identity.of(sent)
            if own.kind in ("Widget", "NetworkPolicy"):
                held = get(api, "-n", own.namespace, own.kind, own.name)["spec"]
                assert held == {k: v for k, v in sent["spec"].items() if k != "egress"}
    pod = get(api, "-nshop", "deployment", "web")["spec"]["template"]["spec"]
    assert pod["volumes"] == [{"name": "tmp", "emptyDir": {}}]


def test_moving_objects_and_adding_a_worker_changes_none(stack):
    moved = [job("true"), scaler("v1"), WEB]
    write(stack.folder, {"manifests/b.yaml": None, "manifests/z/moved.yaml": moved})
    stack.config["pools"]["apps"] = {"count": 1}

    steps = stack.pulumi("up").steps

    assert ("create", "cluster-apps-1-ready") in steps
    assert [name for _, name in steps if "-manifest-" in name or "-chart-" in name] == []


def test_edits_update_in_place_and_a_renewal_deletes_nothing(stack, api):
    before = uids(api)
    uses, rest = FILES["manifests/a/uses.yml"], FILES["manifests/d.yaml"]
    secret = thing("Secret", "shop/login", stringData={"password": f"{PASSWORD}-2"})
    edits = {
        "manifests/z/moved.yaml": [job("false"), scaler("v2"), WEB],
        "manifests/a/uses.yml": [*uses[:2], uses[2] | {"apiVersion": "own.example/v1"}],
        "manifests/d.yaml": [secret, rest[1], thing("ConfigMap", "default/plain"), *rest[3:]],
        "charts/shop/templates/settings.yaml": SETTINGS.replace("first", "second"),
    }
    write(stack.folder, edits)
    stack.config["certificates"] = {"renewal": 1}

    report = hollow.explain(stack)
    steps = stack.pulumi("up").steps

    assert {op for op, _, _ in changes(report)} == {"update"}
    assert ("update", "HorizontalPodAutoscaler", "shop/web") in changes(report)
    assert ("update", "Deployment", "shop/web") not in changes(report)
    assert ("update", "cluster-kubernetes") in steps
    assert {name for op, name in steps if op == "replace"} == {
        "cluster-admin",
        "cluster-manifest-shop/once",
    }
    assert uids(api) == before
    assert get(api, "-nshop", "cm", "shop")["data"]["edition"] == "second"
    pod = get(api, "-nshop", "job", "once")["spec"]["template"]["spec"]
    assert pod["containers"][0]["command"] == ["false"]
    assert "data" not in get(api, "cm", "plain")


@pytest.mark.slow
def test_a_refresh_changes_nothing_but_brings_back_what_a_restore_lost(stack, api):
    api.kubectl("delete", "cm", "plain").check_returncode()
    api.kubectl("delete", "-ntiny", "secret", "-lowner=helm").check_returncode()
    api.kubectl("delete", "-ntiny", "cm", "tiny").check_returncode()
    stack.pulumi("refresh")

    steps = stack.pulumi("up").steps

    assert set(steps) == {("create", "cluster-manifest-plain"), ("create", "cluster-chart-tiny")}
    assert get(api, "-ntiny", "cm", "tiny")


@pytest.mark.slow
def test_a_failed_first_install_is_finished_by_the_next_run(stack, api):
    service = "{apiVersion: v1, kind: Service, metadata: {name: late}, spec: {ports: [{port: %d}]}}"
    write(stack.folder, chart("late", {"service.yaml": service % 99999}))
    stack.config["charts"]["late"] = {"chart": "charts/late", "values": {}}
    assert "99999" in stack.pulumi("up", check=False).text

    write(stack.folder, chart("late", {"service.yaml": service % 80}))
    stack.pulumi("up")

    assert get(api, "service", "late")


@pytest.mark.slow
def test_a_pod_is_replaced_and_a_chart_may_be_awaited(stack, api):
    account = thing("ServiceAccount", "shop/default")
    for command in ("true", "false"):
        pod = thing("Pod", "shop/bare", spec=job(command)["spec"]["template"]["spec"])
        write(stack.folder, {"manifests/pod.yaml": [pod, account]})
        stack.pulumi("up")
    assert get(api, "-nshop", "pod", "bare")["spec"]["containers"][0]["command"] == ["false"]

    write(stack.folder, {"manifests/pod.yaml": None})
    stack.config["charts"]["tiny"]["wait"] = True
    stack.config["rollout"] = {"readySeconds": 10}
    assert "deadline exceeded" in stack.pulumi("up", check=False).text

    del stack.config["charts"]["tiny"]["wait"]
    stack.pulumi("up")
    assert get(api, "-nshop", "pod", "bare") is None
    assert get(api, "-nshop", "serviceaccount", "default")


@pytest.mark.slow
def test_a_preview_on_a_live_api_shows_new_kinds_and_lost_claims(stack):
    def claim(kind):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        return thing("PersistentVolumeClaim", "shop/data", spec=spec | {"storageClassName": kind})

    def edited(files):
        """Only for one preview: with no controller, a claim's deletion would never end."""
        write(stack.folder, files)
        run = stack.kubeloft("explain", "--format", "json", check=False)
        write(stack.folder, first | {"manifests/new.yaml": ""})
        return json.loads(run.stdout)

    moved = [job("false"), scaler("v2"), WEB]
    first = {"manifests/claim.yaml": claim("slow"), "manifests/z/moved.yaml": moved}
    write(stack.folder, first)
    stack.pulumi("up")
    new = [thing("Fresh", "new/a", "own.example/v1"), definition("Fresh", "own.example")]
    edits = {"manifests/new.yaml": [*new, deployment("new/a", "a")], "manifests/claim.yaml": None}

    report = edited(edits | {"manifests/z/moved.yaml": [job("date"), *moved[1:]]})
    (refusal,) = edited({"manifests/claim.yaml": claim("fast")})["errors"]

    assert "spec is immutable" in refusal
    assert {("create", "Fresh", "new/a"), ("replace", "Job", "shop/once")} < changes(report)
    (lost,) = report["clusters"][0]["data"]
    assert (lost["name"], lost["deleted"]) == ("cluster-manifest-shop/data", True)


@pytest.mark.slow
def test_a_release_moves_to_an_oci_registry(stack, api, tmp_path):
    cert, key = webs.certificate(tmp_path)
    stack.environment["SSL_CERT_FILE"] = str(cert)
    own = stack.config["charts"]["tiny"]
    with charts.repository(tmp_path, "1.1.0"), charts.registry(tmp_path, "1.1.0", cert, key) as url:
        stack.config["charts"]["tiny"] = own | {"repository": url, "version": "1.1.0"}
        steps = stack.pulumi("up").steps
    stack.config["charts"]["tiny"] = own

    assert steps == [("update", "cluster-chart-tiny")]
    assert get(api, "-ntiny", "cm", "tiny")["data"]["version"] == "1.1.0"


@pytest.mark.slow
def test_a_mirror_serves_all_charts_and_an_addons_own_object_is_refused(stack, api, tmp_path):
    stack.config["addons"] = {"headlamp": True}
    (own,) = parts.plan(addons=stack.config["addons"]).artifacts.charts
    with charts.repository(tmp_path, "1.0.0") as url:
        files = chart(own.name, version=own.version)
        files = {name.removeprefix("charts/"): json.dumps(each) for name, each in files.items()}
        files[f"{own.name}/templates/own.yaml"] = json.dumps(thing("ConfigMap", "own"))
        archives.write_gzip(tmp_path / chart_name(own), files)
        stack.config["downloads"] = {"charts": url}
        stack.config["charts"]["tiny"]["repository"] = "oci://charts.invalid/team"
        stack.pulumi("up")
    (held,) = get(api, "-A", "cm", "--field-selector=metadata.name=own")["items"]
    path = f"{held['metadata']['namespace']}/own"
    write(stack.folder, {"manifests/own.yaml": thing("ConfigMap", path)})

    text = stack.preview(check=False).text

    write(stack.folder, {"manifests/own.yaml": None})
    assert f"manifests/own.yaml, line 1: ConfigMap {path}: kubeloft installs this" in text
    assert "Traceback" not in text


def test_removal_deletes_what_they_made_and_nothing_else(stack, api):
    gone = ("a/uses.yml", "c.yaml", "default.yaml", "z/namespace.yaml", "z/crd.yaml")
    write(stack.folder, {f"manifests/{file}": None for file in gone})
    del stack.config["charts"]["tiny"]

    report = hollow.explain(stack)
    stack.pulumi("up")

    assert {each["name"]: each["deleted"] for each in report["clusters"][0]["data"]} == {
        "cluster-manifest-widgets.own.example": True,
        "cluster-chart-tiny: notes.tests.kubeloft.io": True,
        "cluster-manifest-tiny": False,
    }
    assert get(api, "gadget", "wide") is get(api, "-ntiny", "cm", "tiny") is None
    for name in ("default", "shop", "tiny"):
        assert get(api, "ns", name)["status"]["phase"] == "Active"
    meta = get(api, "ns", "default")["metadata"]
    assert (list(meta["labels"]), meta.get("annotations")) == (
        ["kubernetes.io/metadata.name"],
        None,
    )


def test_no_secret_shows(stack):
    write(stack.folder, {"manifests/d.yaml": FILES["manifests/d.yaml"]})
    shown = stack.pulumi("preview", "--diff", "--json").text
    files = [*(stack.folder / "state").rglob("*.json"), *stack.folder.glob("events-*")]
    everything = shown + "".join(each.read_text() for each in files)

    assert "shop/login" in shown
    for secret in (PASSWORD, TOKEN):
        assert secret not in everything
        assert base64.b64encode(secret.encode()).decode()[:24] not in everything


def test_destroy_needs_no_api(stack, api):
    api.close()

    assert ("delete", "cluster-chart-shop") in stack.destroy().steps
