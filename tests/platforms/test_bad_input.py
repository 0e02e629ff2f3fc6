"""The slips that every cloud refuses at preview: as a stack is read, and on the real engine."""

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.plan.reading import from_config
from tests.support.clusters import PROGRAM
from tests.support.recording import stack

PLATFORMS = {
    "aws": {"kind": "aws", "region": "eu-west-1"},
    "azure": {"kind": "azure", "region": "westeurope"},
    "gcp": {"kind": "gcp", "region": "europe-west4", "project": "my-project-123"},
}
EVERYONE = {"adminAccess": ["0.0.0.0/0"]}
every_cloud = pytest.mark.parametrize("cloud", PLATFORMS)


def without_region(cloud):
    return {key: value for key, value in PLATFORMS[cloud].items() if key != "region"}


def refusal(config):
    with pytest.raises(KubeloftError) as caught:
        from_config("demo", config)
    (problem,) = caught.value.problems
    return problem


@every_cloud
def test_a_missing_region(cloud):
    assert refusal(stack(without_region(cloud))).startswith("platform.region: missing")


@every_cloud
def test_missing_admin_access(cloud):
    assert refusal(stack(PLATFORMS[cloud], network={})).startswith("network.adminAccess: missing")


@pytest.mark.parametrize(("cloud", "longest"), [("aws", 40), ("azure", 40), ("gcp", 32)])
def test_a_name_past_the_limit(cloud, longest):
    assert from_config("demo", stack(PLATFORMS[cloud], name="n" * longest)).name == "n" * longest
    assert f"at most {longest} " in refusal(stack(PLATFORMS[cloud], name="n" * (longest + 1)))


@every_cloud
def test_ip_in_ip_is_refused_on_azure_alone(cloud):
    config = stack(PLATFORMS[cloud], cni={"kind": "calico", "mode": "ipip"})

    if cloud == "azure":
        assert "IP-in-IP), which azure drops; use `cni.mode: vxlan`" in refusal(config)
    else:
        assert "ipip" in {rule.protocol for rule in from_config("demo", config).firewall}


@every_cloud
def test_admin_access_for_everyone_draws_a_warning(cloud):
    (warning,) = from_config("demo", stack(PLATFORMS[cloud], network=EVERYONE)).warnings()

    assert warning.startswith("network.adminAccess: 0.0.0.0/0 opens SSH and the API")


def refused_preview(own_stacks, config, first=""):
    """What a failed `pulumi preview` says, with no login to any cloud within reach."""
    project = own_stacks(program=first + PROGRAM, **config)
    logins = ("AWS_", "ARM_", "AZURE_", "GOOGLE_", "GCLOUD_", "GCE_", "CLOUDSDK_")
    kept = {k: v for k, v in project.environment.items() if not k.startswith(logins)}
    project.environment = kept | {"HOME": str(project.folder), "AWS_EC2_METADATA_DISABLED": "true"}
    run = project.preview(check=False)
    assert run.status, run.text
    assert "Traceback" not in run.text, run.text
    return " ".join(run.text.split())


@pytest.mark.engine
@pytest.mark.slow
class TestOnTheEngine:
    def test_all_problems_come_at_once(self, own_stacks):
        cni = {"kind": "calico", "mode": "ipip"}
        config = stack(PLATFORMS["azure"], name="n" * 41, network={}, cni=cni)

        said = refused_preview(own_stacks, config)

        assert "- network.adminAccess: missing" in said
        assert "at most 40 " in said
        assert "which azure drops" in said

    def test_a_missing_region(self, own_stacks):
        said = refused_preview(own_stacks, stack(without_region("gcp")))

        assert "- platform.region: missing" in said

    @every_cloud
    def test_a_missing_extra(self, own_stacks, cloud):
        sdk = "pulumi_azure_native" if cloud == "azure" else f"pulumi_{cloud}"
        hide = f"import sys\n\nsys.modules[{sdk!r}] = None\n"

        said = refused_preview(own_stacks, stack(PLATFORMS[cloud]), hide)

        assert f"add the `{cloud}` extra" in said

    def test_missing_credentials_come_with_the_warnings(self, own_stacks):
        said = refused_preview(own_stacks, stack(PLATFORMS["aws"], network=EVERYONE))

        assert "found no credentials; run `aws configure`" in said
        assert "opens SSH and the API to the whole internet" in said
        assert "is in local files" in said
