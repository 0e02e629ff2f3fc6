"""The translation to Terraform loses nothing, and the real provider code does the judging."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pulumi
import pulumi_aws as aws
import pulumi_gcp as gcp
import pytest

from tests.support import terraform, tfconfig
from tests.support.recording import record, stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]  # The providers take gigabytes.


def graph_of(kind, region, declare):
    def outputs(type, name, inputs):
        return {"arn": f"arn:aws:ec2:eu-west-1:123456789012:thing/{name}"} if kind == "aws" else {}

    def build(name, plan, opts):
        declare(opts)

    graph = record(stack({"kind": "custom"}, **NODES), platform=build, outputs=outputs)
    platform = SimpleNamespace(kind=kind, region=region)
    return replace(graph, plan=SimpleNamespace(spec=SimpleNamespace(platform=platform)))


NODES = {"network": {"nodes": "10.0.0.0/20"}}


def on_aws(metadata=None, ignore=("ami",), note="${not.a.reference}"):
    def declare(opts):
        vpc = aws.ec2.Vpc("net", cidr_block="10.0.0.0/20", tags={"Note": note}, opts=opts)
        subnet = aws.ec2.Subnet("net", vpc_id=vpc.id, cidr_block="10.0.0.0/24", opts=opts)
        aws.ec2.Instance(
            "vm",
            ami="ami-0123456789abcdef0",
            instance_type="t3.small",
            subnet_id=subnet.id,
            metadata_options=metadata or {"http_tokens": "required"},
            root_block_device={"volume_size": 20},
            tags={"In": vpc.arn.apply(lambda arn: f"in {arn}.")},
            opts=opts.merge(pulumi.ResourceOptions(ignore_changes=list(ignore))),
        )

    return graph_of("aws", "eu-west-1", declare)


def on_gcp(name="vm", interface=None):
    def declare(opts):
        network = gcp.compute.Network("net", opts=opts)
        allows = [{"protocol": "tcp", "ports": ["22"]}]
        gcp.compute.Firewall(
            "ssh", network=network.id, allows=allows, source_ranges=["192.0.2.0/24"], opts=opts
        )
        gcp.compute.Instance(
            "vm",
            name=name,
            machine_type="e2-small",
            boot_disk={"initialize_params": {"image": "debian-cloud/debian-13"}},
            network_interfaces=[{"network": network.id} | (interface or {"access_configs": [{}]})],
            opts=opts.merge(pulumi.ResourceOptions(ignore_changes=["bootDisk.initializeParams"])),
        )

    return graph_of("gcp", "europe-west1", declare)


def test_names_blocks_and_references_are_terraforms():
    resources = terraform.Workspace(on_gcp()).config["resource"]
    machine = resources["google_compute_instance"]["r_vm"]

    assert resources["google_compute_firewall"]["r_ssh"]["allow"] == [
        {"protocol": "tcp", "ports": ["22"]}
    ]
    assert machine["boot_disk"] == [{"initialize_params": [{"image": "debian-cloud/debian-13"}]}]
    assert machine["network_interface"] == [
        {"network": "${google_compute_network.r_net.id}", "access_config": [{}]}
    ]
    assert machine["lifecycle"] == {"ignore_changes": ["boot_disk[0].initialize_params"]}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: on_aws(metadata={"httpToken": "required"}), "no input 'httpToken'"),
        (lambda: on_aws(ignore=["image"]), "no input 'image'"),
        (lambda: on_gcp(interface={"accessConfig": [{}]}), "no input 'accessConfig'"),
    ],
)
def test_a_misspelt_input_is_refused(make, message):
    with pytest.raises(tfconfig.Untranslatable, match=message):
        terraform.Workspace(make())


def test_the_provider_judges_values():
    assert terraform.validate(on_gcp()) == []
    with pytest.raises(terraform.Rejected, match="Not_A_Name"):
        terraform.validate(on_gcp(name="Not_A_Name"))
    with pytest.raises(terraform.Rejected, match="sometimes"):
        terraform.validate(on_aws(metadata={"http_tokens": "sometimes"}))


def test_a_workspace_applies_sees_changes_and_destroys():
    with terraform.Workspace(on_aws()) as workspace:
        links = json.loads(workspace.inside("ip", "-json", "link").stdout)
        assert [link["ifname"] for link in links if "UP" in link["flags"]] == ["lo"]

        workspace.apply()
        state = workspace.state()
        assert state["aws_vpc.r_net"]["tags"] == {"Note": "${not.a.reference}"}
        assert state["aws_instance.r_vm"]["tags"] == {"In": f"in {state['aws_vpc.r_net']['arn']}."}
        assert workspace.plan() == {}

        workspace.use(on_aws(note="other"))
        assert list(workspace.plan()) == ["aws_vpc.r_net"]
        workspace.destroy()
        assert workspace.state() == {}
