"""Faults that only the text of a stack file shows, through `kubeloft` and through Pulumi."""

import pytest

from kubeloft.cli.project import Project
from kubeloft.errors import KubeloftError

HEAD = """config:
  kubeloft:version: "1.34"
  kubeloft:platform: local
  kubeloft:pools:
    control: {role: control-plane, count: 1}
"""
BOMB = "".join(f"  x:{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 10))
TYPED = {
    "an octal umask": (
        "  kubeloft:kubelet: {systemd: {UMask: 0027}}",
        "0027: YAML reads this as 23",
    ),
    "a padded label": ("    apps: {count: 1, labels: {rack: 007}}", "labels.rack: 007: "),
    "a label in hex": ("    apps: {count: 1, labels: {v: 0x10}}", "put it in quotes"),
    "a key outside config": ("kubeloft:kubelet: {config: {maxPods: 9}}", "outside `config:`"),
    "a misspelt prefix": ("  kubelof:kubelet: {config: {}}", "did you mean `kubeloft:kubelet`"),
}
BOUNDLESS = {
    "an anchor in itself": ("  kubeloft:kubelet: &a {config: *a}", "inside its own anchor"),
    "nested aliases": (f"  x:0: &a0 [1]\n{BOMB}", "passes 100000 values"),
    "deep nesting": ("  x:deep: " + "[" * 500 + "]" * 500, "more than 50 levels"),
    "many pools": (
        "".join(f"    p{n}: {{count: 500}}\n" for n in range(2000)),
        "1000001 nodes pass the limit",
    ),
}


def plan(folder, text):
    (folder / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    (folder / "Pulumi.demo.yaml").write_text(f"{HEAD}{text}\n")
    return Project(folder, "demo").plan()


@pytest.mark.parametrize(("text", "told"), (TYPED | BOUNDLESS).values(), ids=TYPED | BOUNDLESS)
def test_the_command_refuses_it(tmp_path, text, told):
    with pytest.raises(KubeloftError) as refusal:
        plan(tmp_path, text)

    assert told in str(refusal.value)


def test_a_scalar_whose_text_is_certain_is_text(tmp_path):
    made = plan(tmp_path, "    apps: {count: 1, labels: {rack: 12, ssd: true, door: '007'}}")

    assert made.workers[0].labels.items() >= {"rack": "12", "ssd": "true", "door": "007"}.items()


def test_a_number_stays_what_pulumi_reads(tmp_path):
    flags = "extraArgs: {max-pods: 1_00, v: 02, fail-swap-on: False}"
    kubelet = plan(
        tmp_path, f"  kubeloft:kubelet: {{config: {{maxOpenFiles: 0644}}, {flags}}}"
    ).spec.kubelet

    assert kubelet.config == {"maxOpenFiles": 0o644}
    assert kubelet.extra_args == {"max-pods": "100", "v": "2", "fail-swap-on": "false"}


def test_a_secret_that_yaml_would_rewrite_is_not_shown(tmp_path):
    mirror = "  kubeloft:mirrors: {docker.io: {url: 'https://m.test', username: u, password: 0123}}"

    with pytest.raises(KubeloftError, match=r"password: put it in quotes"):
        plan(tmp_path, mirror)


@pytest.mark.engine
def test_plain_pulumi_refuses_them_too_and_takes_a_label_from_config_set(own_stacks):
    stack = own_stacks()
    salt = stack.file.read_text().partition("config:")[0]
    order = ("a padded label", "an octal umask", "a misspelt prefix", "a key outside config")
    stack.file.write_text(salt + HEAD + "".join(f"{TYPED[key][0]}\n" for key in order))

    refused = stack.run("pulumi", "preview", check=False)
    stack.file.write_text(f"{salt}{HEAD}  kubelet: {{config: {{maxPods: 9}}}}\n")
    stack.run("pulumi", "config", "set", "--path", "kubeloft:pools.control.labels.rack", "12")
    accepted = stack.run("pulumi", "preview")

    assert refused.status
    assert [key for key in order if TYPED[key][1] not in refused.text] == []
    assert "kubelet: kubeloft ignores this key" in accepted.text
