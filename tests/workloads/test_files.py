import json
import os
import time
from pathlib import Path

import pytest

from kubeloft.features.workloads import documents
from tests.support.parts import plan, refusal
from tests.workloads.project import chart, definition, thing

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\n"
A, B = MAP.format("a"), MAP.format("b")
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
BOMB = "l0: &l0 [x, x]\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(60))
OBJECTS = [thing("ConfigMap", name) for name in "ab"]


def names(*paths, **keys):
    made = plan(manifests=list(paths or ["m"]), **keys)
    return [each.identity.path for each in made.workloads.manifests]


@pytest.mark.parametrize(
    "given",
    [
        {"m/x.yaml": f"---\n# none\n---\n{A}--- # next\n\n---\n{B}...\n---\n{{}}\n---\n"},
        {"m/x.yaml": f"\ufeff{A}---\n{B}".replace("\n", "\r\n")},
        {"m/x.yaml": f"{A}---\n{B}".encode("utf-16")},
        {"m/1.YML": A, "m/2/3/x.yaml": B, "m/empty.yaml": "", "m/note.yaml": "# only this"},
        {"m/x.json": "".join(json.dumps(each, indent="\t") for each in OBJECTS)},
        {"m/x.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS})},
        {
            "m/x.yaml": "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}",
            "m/y.yaml": f"apiVersion: v1\nkind: List\nitems:\n---\n{B}",
        },
        {"m/x.yaml": OBJECTS, "m/README.md": "{", "m/.git/x.yaml": "{", "m/x.yaml~": "{"},
        {"m/x.yaml": OBJECTS, "m/y.yaml": OBJECTS},
    ],
)
def test_files_as_people_write_them(files, given):
    files(given)

    assert names() == ["default/a", "default/b"]


def test_paths_are_from_the_root_and_may_overlap_or_loop(files, monkeypatch):
    files({"m/x.yaml": A, "b.txt": B, "m/deep/note.txt": ""})
    Path("m/deep/up").symlink_to("..")
    monkeypatch.chdir("m/deep")

    assert names("./m/", "m/x.yaml", "b.txt") == ["default/a", "default/b"]


def test_a_listed_chart_inside_the_folder_is_left_to_helm(files):
    files({"charts/x.yaml": A, **chart("shop", {"x.yaml": "{{ if }}"})})

    assert names("charts", charts={"shop": "charts/shop"}) == ["default/a"]


def test_a_flux_kustomization_is_an_object(files):
    files({"m/kustomization.yaml": thing("Kustomization", "a", "kustomize.toolkit.fluxcd.io/v1")})

    assert names() == ["default/a"]


def test_a_folder_with_no_manifest_is_a_warning(files):
    files({"m/README.md": ""})

    assert "manifests: m: it holds no .yaml" in plan(manifests="m").warnings()[0]


def test_what_the_server_added_is_dropped(files):
    last = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "blank": None}
    files({"m/x.yaml": thing("Secret", "a", metadata={"uid": "1", "annotations": last}, status={})})

    (found,) = plan(manifests="m").workloads.manifests

    assert found.body == thing("Secret", "a", metadata={"annotations": {"blank": ""}})


def test_scalars_are_read_as_kubectl_reads_them():
    text = b"[0644, 089, 1e3, on, N, oN, 2024-01-02, 22:22, =, '7', ~, {}, {y: 1, 8: 2}]"
    expected = [420, 89, 1000, True, False, "oN", "2024-01-02", "22:22", "=", "7", None, {}]

    assert next(documents.read(text)).value == [*expected, {"true": 1, "8": 2}]


REFUSED = {
    "syntax": (A + "data:\n\tkey: hunter2\n", "line 6: it is not valid YAML"),
    "alias": (SECRET + "stringData: {p: *hunter2}", "line 4: an alias has no anchor"),
    "own anchor": ("a: &a [*a]", "line 1: an alias has no anchor"),
    "tag": (SECRET + "stringData:\n  p: !hunter2\n", "line 5: this tag cannot be read"),
    "base64": (SECRET + "data: {p: hunter2}", "line 1: data.p: expected base64"),
    "number": (SECRET + "stringData: {p: 20240102}", "line 1: stringData.p: expected text"),
    "data": (SECRET + "stringData: hunter2", "line 1: stringData: expected keys with values"),
    "label": (f"{B}---\n{A}  labels: {{a: on}}", "line 6: metadata.labels.a: expected text"),
    "no separator": (A + B, "line 6: a second `kind`"),
    "template": (MAP.format("{{ .Release.Name }}"), "line 4: a key must be text"),
    "values": ("replicas: 3", "line 1: it is not a Kubernetes object"),
    "list": ("- a\n- b", "line 1: it is not a Kubernetes object"),
    "item": ("kind: List\nitems: [{}, 3]", "line 1, item 2: it is not a Kubernetes object"),
    "no kind": ("apiVersion: v1\nmetadata: {name: a}", "line 1: kind: expected"),
    "version": (A.replace("v1", "a/b/c"), "line 1: apiVersion: expected"),
    "no name": (MAP.format(7), "line 1: metadata.name: expected text"),
    "generated": (A.replace("name", "generateName"), "line 1: metadata.generateName: each run"),
    "namespace": (A + "  namespace: Shop", "line 1: metadata.namespace: expected"),
    "twice": (f"{A}---\n{A}  namespace: default", "line 6: ConfigMap default/a: it differs from"),
    "sops": (SECRET + "sops: {}", "line 1: it is encrypted with SOPS"),
    "latin-1": (A.encode() + b"# \xe9", "line 5: it is not UTF-8"),
    "control": (A + "\0", "line 5: it holds a control character"),
    "rounded": (A + "n: 9007199254740993", "line 5: Pulumi would round"),
    "infinite": (A + "n: .inf", "line 5: JSON has no infinity"),
    "merge": (A + "<<: 3", "line 5: << takes a map"),
    "bomb": (BOMB, "line 18: with its aliases the file passes"),
    "text bomb": (f"a: &a {'x' * 2**20}\nb: [{'*a, ' * 99}]", "line 2: with its aliases"),
    "deep": ("[" * 200, "line 1: it is nested more than"),
    "deep json": ('{"a":' * 200 + "1" + "}" * 200, "line 1: it is nested more than"),
    "deeper json": ('{"a":' * 10**5, "line 1: it is nested more than"),
    "large": (f"{A}data: {{a: {'x' * 2**21}}}", "line 1: it is larger than 1.5 MiB"),
    "node": (A.replace("ConfigMap", "Node"), "line 1: Node a: set a node's labels"),
}


@pytest.mark.parametrize(("content", "expected"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_is_quick_names_the_line_and_quotes_no_value(files, content, expected):
    files({"m/x.yaml": content})
    start = time.process_time()

    text = refusal(manifests="m")

    assert time.process_time() - start < 3
    assert f"manifests: m/x.yaml, {expected}" in text
    assert "hunter2" not in text
    assert "20240102" not in text


def test_all_faults_come_at_once(files):
    files({"k/kustomization.yaml": "resources: [x]", "k/patch.yaml": "- op: add", "m/x.yaml": "{"})
    files(chart("shop", {"x.yaml": "{{ if }}"}) | {"m/huge.yaml": ""})
    os.truncate("m/huge.yaml", 2**34)
    os.mkfifo("m/pipe.yaml")
    Path("m/link.yaml").symlink_to("nowhere")

    text = refusal(manifests=["absent", "k", "charts", "m"], charts={"a": "./a"}, colour="red")

    assert [line.split(";")[0] for line in text.splitlines()] == [
        "colour: unknown key",
        "manifests: absent: no such file or folder",
        "manifests: k/kustomization.yaml: kustomize is not run",
        "manifests: charts/shop/Chart.yaml: this is a Helm chart",
        "manifests: m/huge.yaml: it is larger than 16 MiB",
        "manifests: m/link.yaml: No such file or directory",
        "manifests: m/pipe.yaml: it is not a regular file",
        "manifests: m/x.yaml, line 2: it is not valid YAML: did not find expected node content",
        "charts.a.chart: ./a: no such folder or file",
    ]


def test_too_many_objects_or_problems_are_cut_short(files):
    files({"m/x.yaml": "---\n".join(map(MAP.format, (f"a{n}" for n in range(9000))))})
    files({"n/x.yaml": "a: b\n---\n" * 500})

    assert "the files pass 5,000 objects" in refusal(manifests="m")
    assert refusal(manifests="n").endswith("manifests: and 450 more problems")


def test_a_kind_with_no_namespace_is_one_object_whatever_namespace_it_names(files):
    own = [thing("Wide", path, "own.example/v1") for path in ("one/a", "two/a")]
    roles = [thing("ClusterRole", path, "rbac.authorization.k8s.io/v1") for path in ("b", "one/b")]
    files({"m/x.yaml": [*own, *roles, definition("Wide", "own.example", "Cluster")]})

    text = refusal(manifests="m")

    assert "Wide two/a: it differs" in text
    assert "ClusterRole b: it differs" in text
