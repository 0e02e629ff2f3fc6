import tarfile
from pathlib import Path

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.features.workloads import resources
from kubeloft.features.workloads.kinds import Stage
from kubeloft.needs import Release
from kubeloft.plan.reading import from_config
from kubeloft.versions import Chart
from tests.platforms.aws import harness as aws
from tests.support import parts
from tests.support.parts import plan, refusal
from tests.workloads.project import chart, definition, thing

PUBLISHED = {"chart": "a", "repository": "https://charts.example", "version": "1.0.0"}
PATCH = {"annotations": {"kubeloft.io/patch": "true"}}


def applied(**keys):
    made = plan(manifests="m", **keys)
    return {str(each.manifest.identity): each for each in made.workloads.applied(made.owned())}


def test_an_object_that_kubeloft_installs_is_refused(files):
    keys = {"registry": True, "addons": {"metricsServer": True}}
    made = plan(**keys)
    own = [each for part in made.parts for each in parts.objects(made, part)]
    own += [made.spec.registry.server(made.facts, ""), thing("ConfigMap", "kube-system/coredns")]
    files({"m/x.yaml": [{k: each[k] for k in ("apiVersion", "kind", "metadata")} for each in own]})

    assert refusal(manifests="m", **keys).count("kubeloft installs this object") == len(own) > 10


def test_kube_proxy_is_the_users_once_kubeloft_installs_none(files):
    files({"m/x.yaml": thing("DaemonSet", "kube-system/kube-proxy", "apps/v1")})

    assert "kubeloft installs this object" in refusal(manifests="m")
    assert applied(cni={"kind": "none", "replaceKubeProxy": True})


def test_an_addons_release_is_refused_and_its_namespace_is_only_patched(files):
    keys = {"addons": {"headlamp": True}}
    made = plan(**keys)
    (own,) = [o for p in made.parts for o in p.objects(made.facts) if isinstance(o, Release)]
    files({"m/x.yaml": thing("Namespace", own.namespace)})

    text = refusal(charts={own.name: PUBLISHED | {"namespace": own.namespace}}, **keys)

    assert f"charts.{own.name}: kubeloft installs a release of this name" in text
    assert applied(**keys)[f"Namespace {own.namespace}"].patch


def test_what_comes_before_the_charts_and_what_after(files):
    objects = [
        thing("Secret", "shop/login"),
        thing("Secret", "unknown/login"),
        thing("ConfigMap", "shop/theirs", metadata=PATCH),
        thing("ServiceAccount", "shop/default"),
        thing("ValidatingWebhookConfiguration", "hook", "admissionregistration.k8s.io/v1"),
        thing("Secret", "shop/custom", "own.example/v1"),
        thing("Service", "shop/web"),
        thing("ClusterRole", "system:metrics-server", "rbac.authorization.k8s.io/v1"),
    ]
    files({"m/x.yaml": objects})

    found = applied(charts={"a": PUBLISHED | {"namespace": "shop"}})

    assert [(name, e.stage < Stage.CHARTS, e.patch, e.implied) for name, e in found.items()] == [
        ("Namespace shop", True, False, True),
        ("Secret shop/login", True, False, False),
        ("ServiceAccount shop/default", True, True, False),
        ("ClusterRole system:metrics-server", True, False, False),
        ("Namespace unknown", False, False, True),
        ("Secret unknown/login", False, False, False),
        ("ConfigMap shop/theirs", False, True, False),
        ("Service shop/web", False, False, False),
        ("Secret shop/custom", False, False, False),
        ("ValidatingWebhookConfiguration hook", False, False, False),
    ]


def test_charts_follow_those_whose_kinds_they_may_use(files):
    files(chart("a", {"x.yaml": thing("Issuer", "x", "elsewhere.example/v1")}))
    files(chart("z", {"x.yaml": definition("Widget", "own.example")}))
    charts = {"a": "charts/a", "b": PUBLISHED | {"after": "c"}, "c": PUBLISHED, "z": "charts/z"}

    assert plan(charts=charts).workloads.chart_order == ["z", "c", "b", "a"]


def test_an_edit_changes_a_charts_digest_unless_helm_ignores_the_file(files):
    def digest(edit):
        files({f"charts/a/{name}": text for name, text in edit.items()})
        return plan(charts={"a": "charts/a"}).workloads.local["a"].digest

    files(chart("a"))
    first = digest({".helmignore": "# Notes\n*.swp\n/notes/\ndocs/*.md\n"})

    assert digest({"b/x.swp": "", "notes/x": "", "docs/x.md": "", "templates/.x": ""}) == first
    edits = [{"b/notes/x": ""}, {"docs/b/x.md": ""}, {"b/notes/x": "1"}, {"charts/b/c": ""}]
    assert len({first, *map(digest, edits)}) == 5


def test_a_chart_may_be_an_archive(files):
    files(chart("a"))
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add("charts/a", "a")
    files({"cut.tgz": Path("a.tgz").read_bytes()[:90]})

    assert list(plan(charts={"a": "a.tgz"}).workloads.local["a"].files) == ["Chart.yaml"]
    assert "whole .tgz" in refusal(charts={"a": "cut.tgz"})


@pytest.mark.parametrize(
    "given",
    [{"chart": "oci://r.example/team/a"}, {"chart": "a", "repository": "oci://r.example/team/"}],
)
def test_both_spellings_of_an_oci_chart_reach_the_provider_as_one_url(given):
    from kubeloft.lifecycle.install import releases

    made = plan(charts={"a": given | {"version": "1.0.0"}})

    assert (found := made.spec.charts["a"].published) == Chart("oci://r.example/team", "a", "1.0.0")
    assert releases.source(found, made) == {"chart": "oci://r.example/team/a", "version": "1.0.0"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (PUBLISHED | {"version": None}, "charts.a: needs a `version`"),
        (PUBLISHED | {"version": 1.2}, "expected one whole version"),
        (PUBLISHED | {"version": "^1.0.0"}, "expected one whole version"),
        (PUBLISHED | {"chart": "team/a"}, "the chart's name alone"),
        (PUBLISHED | {"repository": "https://me:hunter2@c.example"}, "holds a login"),
        (PUBLISHED | {"repository": "stable"}, "expected a URL"),
        (PUBLISHED | {"after": ["b"]}, "charts.a.after: b: it is not a key"),
        (PUBLISHED | {"after": ["a"]}, "form a circle"),
        ("oci://r.example/a:1.0.0", "with no path or tag"),
        ("https://c.example/a-1.0.0.tgz", "give the URL as `repository`"),
        ("stable/a", "or add `repository` and `version`"),
        ("charts", "it holds no Chart.yaml"),
        ("charts/lacking", "its charts/ lacks db; run `helm dependency build`"),
        ("charts/library", "a library chart cannot be installed"),
        ("charts/broken", "values.yaml, line 2: it is not valid YAML"),
        ({"chart": "charts/library", "version": "2.0.0"}, "its version is not 2.0.0"),
    ],
)
def test_a_chart_that_can_only_fail_is_refused(files, given, expected):
    files(chart("lacking", dependencies=[{"name": "db"}]) | chart("library", type="library"))
    files(chart("broken") | {"charts/broken/values.yaml": "a: b\n\tc: hunter2"})

    text = refusal(charts={"a": given})

    assert expected in text
    assert "hunter2" not in text


def test_a_mirror_cannot_serve_two_charts_of_one_name():
    charts = {"a": PUBLISHED, "b": PUBLISHED | {"repository": "https://other.example"}}

    assert plan(charts=charts)
    assert "can serve only one" in refusal(charts=charts, downloads={"charts": "mirror.example"})


def test_a_null_value_is_a_warning():
    (text,) = plan(charts={"a": PUBLISHED | {"values": {"x": {"y": None}}}}).warnings()

    assert text.startswith("charts.a.values.x.y: Pulumi drops a null")


def test_a_clouds_own_objects_are_refused(files):
    objects = aws.record(aws.config({"integration": True})).infrastructure.objects
    (own, *_) = parts.of_kind(objects, "StorageClass")
    files({"m/x.yaml": {key: own[key] for key in ("apiVersion", "kind", "metadata")}})
    made = from_config("demo", aws.config(manifests=["m"]))

    with pytest.raises(KubeloftError, match=r"StorageClass \S+: kubeloft installs this object"):
        resources.apply("cluster", made, objects, [], None)
