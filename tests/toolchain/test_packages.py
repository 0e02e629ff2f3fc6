import os
import tarfile

import pytest

from kubeloft import versions
from kubeloft.cni import flannel
from kubeloft.errors import KubeloftError
from kubeloft.offline.packages import archives, downloads, go, host, images, recipes
from kubeloft.offline.packages.archives import Folder, Link
from kubeloft.toolchain import supply
from kubeloft.versions import Artifacts, Download, Version
from kubeloft.versions.minors import MINORS

FOREIGN = "arm64" if host.arch() == "amd64" else "amd64"


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBELOFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KUBELOFT_SOURCE", "packages")


@pytest.mark.parametrize("write", [archives.write, archives.write_gzip])
def test_an_archive_depends_only_on_its_entries(tmp_path, write):
    program = tmp_path / "program"
    program.write_text("code")
    program.chmod(0o700)
    entries = {"usr/bin/a": program, "bin": Link("usr/bin"), "tmp": Folder(0o1777), "note": "é"}
    first = write(tmp_path / "first", entries)
    os.utime(program, (5, 5))

    second = write(tmp_path / "second", dict(reversed(entries.items())))

    assert first.read_bytes() == second.read_bytes()
    with tarfile.open(first) as archive:
        assert {(each.uid, each.gid, each.mtime) for each in archive} == {(0, 0, 0)}
        assert archive.getnames() == ["bin", "note", "tmp", "usr", "usr/bin", "usr/bin/a"]
        assert archive.getmember("usr/bin/a").mode == 0o755
        assert archive.extractfile("note").read().decode() == "é"


@pytest.mark.parametrize("minor", MINORS)
def test_every_image_of_a_flannel_cluster_has_a_recipe(minor):
    version = Version(1, minor, MINORS[minor].patch)
    parts = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy")
    names = [versions.image(each, version) for each in (*parts, "etcd", "coredns", "pause")]
    names += [
        flannel.Flannel().image,
        flannel.Flannel().plugin_image,
        versions.PROBE_IMAGE,
        "busybox",
    ]

    assert [name for name in names if not images.recipe(name)] == []


@pytest.mark.parametrize("name", ["example.test/app:1", f"busybox:1@sha256:{'0' * 64}"])
def test_an_image_with_no_recipe_is_skipped_with_one_line(name, capsys):
    store = supply.lab_bundle(Artifacts(images=(name,)))

    (line,) = capsys.readouterr().err.splitlines()
    assert f"warning: no recipe for {name}" in line
    assert store.images() == {}


@pytest.mark.parametrize(
    ("artifacts", "expected"),
    [
        (Artifacts(downloads=(Download("helm", "4.0.0", host.arch()),)), "make helm-4.0.0"),
        (Artifacts(downloads=(Download("runc", "1.4.3", FOREIGN),)), f"build for {FOREIGN}"),
        (Artifacts(images=(versions.PROBE_IMAGE,), arches=(FOREIGN,)), f"build for {FOREIGN}"),
    ],
)
def test_what_cannot_be_made_is_refused(artifacts, expected):
    with pytest.raises(KubeloftError, match=f"cannot {expected}.*KUBELOFT_SOURCE=upstream"):
        supply.lab_bundle(artifacts)


def test_only_what_the_bundle_lacks_is_made(monkeypatch, capsys):
    made = []

    def make(download, scratch):
        made.append(download)
        (scratch / "file").write_text(download.id)
        return scratch / "file"

    monkeypatch.setattr(downloads, "make", make)
    old, new = (Download("kubeadm", version, host.arch()) for version in ("1.33.4", "1.34.3"))
    supply.lab_bundle(Artifacts(downloads=(old,)))
    supply.lab_bundle(Artifacts(downloads=(old, new)))
    capsys.readouterr()

    store = supply.lab_bundle(Artifacts(downloads=(old, new)))

    assert made == [old, new]
    assert store.checksums().keys() == {old.id, new.id}
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://a.test,direct", "https://a.test"),
        ("https://a.test|https://b.test|direct", "https://a.test|https://b.test"),
        ("direct,https://direct.test", "https://direct.test"),
    ],
)
def test_direct_is_kept_out_of_the_proxy_list(given, expected):
    assert go.without_direct(given) == expected


def test_no_proxy_at_all_is_an_error():
    with pytest.raises(KubeloftError, match="GOPROXY is 'direct'"):
        go.without_direct("direct")


def test_the_default_programs_share_their_compiled_packages():
    pinned = MINORS[34].coredns
    clients = [recipes.kubernetes_plugin("4.25.0"), recipes.coredns(pinned)]
    clients.append(recipes.flannel(flannel.Flannel().image.rpartition(":v")[2]))
    runtime = [recipes.containerd(versions.CONTAINERD), recipes.crictl(versions.CRICTL)]
    runtime.append(recipes.cni_plugins(versions.CNI_PLUGINS))

    for group in (clients, runtime):
        assert len({(each.require, repr(each.copies), each.cgo) for each in group}) == 1


def test_missing_host_packages_are_named(tmp_path):
    (tmp_path / "usr/local/bin").mkdir(parents=True)
    (tmp_path / "usr/local/bin/gcc").touch()

    found = "\n".join(host.problems(tmp_path))

    assert "apt-get install libseccomp-dev" in found
    assert "gcc" not in found


def test_a_failed_command_shows_its_last_lines():
    with pytest.raises(KubeloftError, match=r"\n99\n100\n") as caught:
        host.run("sh", "-c", "seq 100 >&2; exit 1")

    assert "\n1\n" not in str(caught.value)
