import sys

import pytest

from kubeloft.errors import KubeloftError
from kubeloft.lab import addresses, container, firewall, gateway, host, networks
from kubeloft.lab.daemons import Daemon
from kubeloft.lab.state import Lab, Machine, Network
from kubeloft.lab.system import wait

RANGES = ["10.214.0.0/24", "fd00:214::/64"]
MACHINES = [Machine("c", "1", "control-plane", 10), Machine("w", "2", "worker", 11)]


def chain(name, *rules, internet=False):
    network = Network("demo", RANGES, internet, rules=list(rules))
    text = firewall.text(network, MACHINES, ["10.214.9.0/24"])
    body = text.split(f"  chain {name} {{\n")[1].split("\n  }")[0]
    return [line.strip() for line in body.splitlines()]


def rule(**changes):
    usual = {"protocol": "tcp", "ports": [80, 80], "targetRoles": ["worker"], "reason": "web"}
    return {**usual, **changes}


def test_a_rule_admits_its_sources_to_its_targets_only():
    web = rule(sourceRoles=["control-plane"], sourceBalancer=True, sourceRanges=["10.214.0.2/32"])
    tail = 'meta l4proto 6 th dport 80 counter accept comment "web"'
    assert chain("to-worker", web) == [
        f"ip saddr 10.214.0.2/32 {tail}",
        f"ip saddr {{ 10.214.0.10, 10.214.0.1 }} {tail}",
        f"ip6 saddr {{ fd00:214::a, fd00:214::1 }} {tail}",
        "counter drop",
    ]
    assert chain("to-control-plane", web) == ["counter drop"]


def test_a_rule_from_a_role_without_machines_admits_no_one():
    assert chain("to-worker", rule(sourceRoles=["etcd"])) == ["counter drop"]


@pytest.mark.parametrize(
    ("protocol", "ports", "match"),
    [
        ("udp", [1, 9], "meta l4proto 17 th dport 1-9 "),
        ("4", None, "meta l4proto 4 "),
        ("icmp", None, "meta l4proto { 1, 58 } "),
        ("all", None, ""),
    ],
)
def test_protocols(protocol, ports, match):
    line = chain("to-worker", rule(protocol=protocol, ports=ports, sourceRanges=["::/0"]))[0]
    assert line == f'ip6 saddr ::/0 {match}counter accept comment "web"'


def test_a_reason_stays_a_comment():
    line = chain("to-worker", rule(sourceRanges=["::/0"], reason='"\nflush ruleset'))[0]
    assert line.endswith('comment "__flush ruleset"')


def test_all_faults_of_a_rule_are_named():
    with pytest.raises(KubeloftError) as caught:
        firewall.check([rule(protocol="x", ports=[2, 1], sourceRoles=["y"], sourceRanges=["z"])])
    assert len(caught.value.problems) == 4


def test_the_way_out_is_closed_or_avoids_other_labs():
    assert chain("leaving") == ["goto refuse"]
    assert "goto refuse" not in chain("leaving", internet=True)
    assert "ip daddr 10.214.9.0/24 goto refuse" in chain("leaving", internet=True)


def test_names_are_forwarded_only_with_internet(tmp_path):
    def servers(internet, text):
        (tmp_path / "resolv.conf").write_text(text)
        network = Network("demo", RANGES, internet, resolv_conf=str(tmp_path / "resolv.conf"))
        return [each for each in gateway.dns_options(network) if each.startswith("--server")]

    assert servers(False, "nameserver 10.214.9.9\n") == []
    assert servers(True, "# x\n\nnameserver 10.214.9.9\n") == ["--server=10.214.9.9"]
    assert servers(True, "nameserver 127.0.0.53\n") == ["--server=198.19.255.3"]


def test_addresses_go_round_before_they_are_reused():
    small = ["fd00:214::/64", "10.214.0.0/28"]
    assert addresses.next_slot(small, 0, []) == 10
    assert addresses.next_slot(small, 11, []) == 12
    assert addresses.next_slot(small, 14, [10]) == 11
    with pytest.raises(KubeloftError, match="is full"):
        addresses.next_slot(small, 12, range(10, 15))


def test_no_machine_gets_a_reserved_address_of_either_family():
    reserved = ["10.214.0.12/31", "fd00:214::e/128", "10.214.0.128/25"]
    assert addresses.next_slot(RANGES, 11, [15], reserved) == 16
    assert addresses.next_slot(RANGES, 127, [10], reserved) == 11
    huge = ["fd00:214::8000:0/97"]
    assert addresses.next_slot(["fd00:214::/64"], 2**31 - 1, [], huge) == 10


def test_an_address_that_a_machine_has_cannot_be_reserved(monkeypatch):
    monkeypatch.setattr(Lab, "network", lambda _: Network("demo", RANGES))
    monkeypatch.setattr(Lab, "machines", lambda _: MACHINES)

    networks._updated(Lab("demo"), Network("demo", RANGES, reserved=["10.214.0.12/30"]))
    with pytest.raises(KubeloftError, match=r"the machine 'w' has 10\.214\.0\.11 and fd00"):
        networks._updated(Lab("demo"), Network("demo", RANGES, reserved=["fd00:214::b/128"]))


@pytest.mark.parametrize(
    "ranges", [[], ["10.214.0.1/24"], ["10.214.0.0/29"], ["10.214.0.0/24", "10.214.1.0/24"]]
)
def test_unusable_ranges_name_the_key(ranges):
    with pytest.raises(KubeloftError, match=r"network\.nodes"):
        addresses.checked(ranges)


def test_overlap_names_the_owner():
    addresses.refuse_overlap(RANGES, {"10.214.1.0/24": "a", "fd00:214:1::/64": "b"})
    with pytest.raises(KubeloftError, match=r"fd00:214::/32 \(a VPN\); set `network.nodes`"):
        addresses.refuse_overlap(RANGES, {"fd00:214::/32": "a VPN"})


@pytest.mark.parametrize("name", ["", "..", "a/b", "-a", "a.b", "a\n"])
def test_a_name_cannot_leave_its_folder(name):
    with pytest.raises(KubeloftError, match="cannot work"):
        Lab(name)


@pytest.mark.parametrize("layout", ["v1", "v2", "systemd"])
def test_a_machine_has_a_user_namespace_and_nothing_of_the_host(tmp_path, layout):
    config = container.config(tmp_path, "demo.a", layout)
    container.require_user_namespace(config)
    assert {"type": "user"} in config["linux"]["namespaces"]
    assert "devices" not in config["linux"]
    devices = config["linux"]["resources"]["devices"]
    assert [(each["major"], each["minor"]) for each in devices if each["allow"]] == [(10, 200)]
    binds = [mount["source"] for mount in config["mounts"] if mount["type"] == "bind"]
    assert {source.startswith(str(tmp_path)) for source in binds} == {True}
    assert ("systemd.unified_cgroup_hierarchy=0" in config["process"]["args"]) == (layout == "v1")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda linux: linux["namespaces"].remove({"type": "user"}),
        lambda linux: linux["namespaces"][0].update(path="elsewhere"),
        lambda linux: linux["uidMappings"][0].update(hostID=0),
        lambda linux: linux.pop("gidMappings"),
    ],
)
def test_the_guard_refuses_a_privileged_configuration(tmp_path, spoil):
    config = container.config(tmp_path, "demo.a", "v1")
    spoil(config["linux"])
    with pytest.raises(KubeloftError, match="Refusing"):
        container.require_user_namespace(config)


def test_a_daemon_gets_none_of_the_callers_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "hush")
    daemon = Daemon(tmp_path, "sleeper")
    daemon.start(sys.executable, "-uc", "import os, time; print(os.environ); time.sleep(60)")
    try:
        daemon.wait_until(lambda: "PATH" in daemon.log.read_text(), "its output")
        assert "hush" not in daemon.log.read_text()
    finally:
        daemon.stop()
    assert not daemon.running()


def test_a_dead_daemon_is_reported_with_its_last_words(tmp_path):
    daemon = Daemon(tmp_path, "quitter")
    daemon.start("echo", "no such port")
    wait(lambda: not daemon.running(), "it to end")
    with pytest.raises(KubeloftError, match="no such port"):
        daemon.wait_until(lambda: False, "a port")


def test_a_bare_host_is_told_all_that_it_lacks(tmp_path):
    told = "\n".join(host.problems(tmp_path))
    for package in host.HOST_PACKAGES:
        assert f"apt-get install {package}`" in told
    assert "user namespaces" in told
    assert "cgroups" in told


@pytest.mark.parametrize(
    ("cgroups", "limit", "refused"),
    [("cgroup.controllers", 128, True), ("cgroup.controllers", 512, False), ("memory", 128, False)],
)
def test_a_cgroup_v2_host_needs_more_inotify_instances(tmp_path, cgroups, limit, refused):
    for name in (f"sys/fs/cgroup/{cgroups}", "proc/sys/fs/inotify/max_user_instances"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert ("sysctl fs.inotify.max_user_instances=" in str(host.problems(tmp_path))) == refused
