import json
import os
import subprocess

import pytest

from kubeloft.lifecycle.drain import pods
from tests.platforms.test_examples import example
from tests.support.parts import containers, objects, of_kind, plan, refusal


def found(options=True, **keys):
    made = plan(**keys, addons={"localStorage": options})
    return made, objects(made, made.spec.addons.local_storage)


def settings(listed):
    return of_kind(listed, "ConfigMap")[0]["data"]


def test_the_helper_pods_image_is_bundled_too():
    made, listed = found()
    helper = json.loads(settings(listed)["helperPod.yaml"])["spec"]["containers"]

    assert {each["image"] for each in (*helper, *containers(listed))} <= set(made.artifacts.images)


def test_a_helper_pod_stops_no_protected_drain():
    helper = json.loads(settings(found()[1])["helperPod.yaml"])
    helper["metadata"]["namespace"] = "local-path-storage"

    assert pods.losses(helper) == []


def test_the_scripts_make_and_delete_one_folder(tmp_path):
    volume, other = tmp_path / "volumes" / "a b", tmp_path / "volumes" / "a"
    other.mkdir(parents=True)

    def run(script):
        text = settings(found()[1])[script]
        subprocess.run(["sh", "-c", text], env=os.environ | {"VOL_DIR": str(volume)}, check=True)

    run("setup")
    run("setup")  # The provisioner retries.
    assert [each.stat().st_mode & 0o777 for each in (volume, volume.parent)] == [0o777, 0o700]
    run("teardown")
    assert list(volume.parent.iterdir()) == [other]


@pytest.mark.parametrize(
    "path",
    ["/", "/srv", "srv/v", "/srv/../etc", "/var/lib", "/var/lib/kubelet/v", "/tmp/v", "/a/b c"],
)
def test_a_folder_that_is_not_the_volumes_own_is_refused(path):
    assert "addons.localStorage.path" in refusal(addons={"localStorage": {"path": path}})


def test_the_folder_can_be_moved():
    _, listed = found({"path": "/mnt/fast/"})

    assert json.loads(settings(listed)["config.json"])["nodePathMap"][0]["paths"] == ["/mnt/fast"]


def test_a_cloud_keeps_its_own_default_class():
    cloud = {"network": {}} | example("aws")
    cloud.pop("addons", None)
    cloud["platform"]["integration"] = True

    assert "default: false" in refusal(**cloud, addons={"localStorage": True})
    (kind,) = of_kind(found({"default": False}, **cloud)[1], "StorageClass")
    assert kind["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "false"
