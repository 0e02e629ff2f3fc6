import json

import pytest

from kubeloft.cli import bundle
from kubeloft.errors import KubeloftError
from kubeloft.features.mirrors import steps as mirrors
from kubeloft.features.workloads import artifacts
from kubeloft.toolchain import supply, transfer, upstream
from kubeloft.toolchain.store import Store
from kubeloft.versions import Artifacts, Chart
from tests.support import charts
from tests.support.parts import plan
from tests.support.webs import filled, serving, web_fixture  # noqa: F401
from tests.workloads.project import chart, deployment, thing

TEMPLATE = """
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
image: {{ .Values.helper | quote }}  # A comment
- {name: a, image: r.example/literal:1}
image: {{ include "helper" . }}
image: "r.example/unset:{{ .Values.absent }}"
"""


def pods(*images):
    return {"m/x.yaml": [deployment(f"a{n}", image) for n, image in enumerate(images)]}


def check(made):
    mirrors.check(json.loads(json.dumps(mirrors.request(made))))


def test_the_images_that_can_be_known(files):
    more = {
        "initContainers": [{"image": "init"}, {"image": "loaded", "imagePullPolicy": "Never"}],
        "volumes": [{"image": {"reference": "r.example/model:1"}}],
    }
    files(pods("localhost:5000/own:1", "r.shop.svc:5000/own", "${IMAGE}", 7, "busybox:1.37.0"))
    files({"m/y.yaml": deployment("b", "nginx:1", **more)})
    files({"m/z.yaml": thing("Run", "c", "own.example/v1", spec={"containers": [{"image": "c"}]})})
    files(chart("a", {"x.yaml": TEMPLATE, "tests/x.yaml": "image: test"}, appVersion="2"))
    files({"charts/a/values.yaml": "{image: {repository: r.example/app, tag: ''}, helper: old}"})
    own = {"chart": "charts/a", "values": {"helper": "r.example/new:1"}, "images": "r.example/x:1"}

    found = artifacts.of(plan(manifests="m", charts={"a": own}))

    assert found.certain == [
        "docker.io/library/init:latest",
        "docker.io/library/nginx:1",
        "r.example/model:1",
        "r.example/x:1",
    ]
    assert found.likely == [
        "docker.io/library/c:latest",
        *(f"r.example/{each}" for each in ("app:2", "literal:1", "new:1")),
    ]


def test_a_mirror_must_hold_certain_images_and_charts(files, tmp_path, capsys):
    files(pods("r.example/app:1") | chart("a", {"x.yaml": "image: r.example/perhaps:1"}))
    published = {"chart": "oci://r.example/b", "version": "1.0.0"}
    pools = {"control": {"role": "control-plane", "count": 1}, "arm": {"count": 1, "arch": "arm64"}}
    with serving(filled(tmp_path, Artifacts(images=("r.example/other:1",)))) as url:
        keys = {"mirrors": {"r.example": url}, "downloads": {"charts": f"{url}/charts"}}
        own = {"a": "charts/a", "b": published, "c": published | {"version": "2.0.0"}}
        made = plan(manifests="m", charts=own, pools=pools, **keys)
        with pytest.raises(KubeloftError, match=r"(?s)r\.example/app:1.*b-1\.0\.0\.tgz"):
            check(made)
        held = tuple(Chart("", "b", version) for version in ("1.0.0", "2.0.0"))
        filled(tmp_path, Artifacts(images=("r.example/app:1",), charts=held))
        capsys.readouterr()

        check(made)

    assert "r.example/perhaps:1" in capsys.readouterr().err


def test_a_mirror_may_keep_an_image_for_a_pods_own_login(files, web):
    files(pods("r.example/private:1"))
    web.logins[web.host] = "Basic unknown"

    check(plan(manifests="m", mirrors={"r.example": f"http://{web.host}"}))

    assert web.asked("private")


@pytest.fixture
def published(files, web, monkeypatch):
    """Of the workloads' three images, the source has one."""
    files(pods("r.example/app:1", "r.example/absent:1", "localhost:5000/own:1"))
    web.image("r.example/v2/app", "1")
    monkeypatch.setenv("KUBELOFT_SOURCE", "upstream")
    monkeypatch.setattr(upstream, "downloader", lambda _: transfer.downloader(web.transport))


@pytest.mark.usefixtures("published")
@pytest.mark.parametrize(("internet", "held"), [(False, ["r.example/app:1"]), (True, [])])
def test_a_lab_with_no_internet_gets_the_images_that_can_be_had(internet, held, web):
    check(plan(manifests="m", platform={"kind": "local", "internet": internet}, network={}))

    assert list(Store(supply.lab_folder()).images()) == held
    assert not web.asked("own")


@pytest.mark.usefixtures("published")
def test_a_bundle_holds_them_and_names_what_it_lacks(web, tmp_path, monkeypatch, capsys):
    with charts.repository(tmp_path, "1.0.0"):
        for name in ("index.yaml", "tiny-1.0.0.tgz"):
            web.publish(f"https://charts.example/{name}", (tmp_path / name).read_bytes())
    own = {"chart": "tiny", "repository": "https://charts.example", "version": "1.0.0"}
    made = plan(manifests="m", charts={"a": own})
    made.__dict__["artifacts"] = Artifacts()
    monkeypatch.setattr(bundle, "_plan", lambda _: made)

    bundle.list_()
    bundle.create(tmp_path / "bundle")

    store, (listed, said) = Store(tmp_path / "bundle"), capsys.readouterr()
    assert [line.split("\t")[1] for line in listed.splitlines()] == [
        *("r.example/absent:1", "r.example/app:1", "tiny-1.0.0.tgz")
    ]
    assert list(store.images()) == ["r.example/app:1"]
    assert store.has_chart(made.spec.charts["a"].published)
    assert "copy them to your mirror: r.example/absent:1." in said
