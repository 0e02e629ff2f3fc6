"""What `hardening: cis` adds to a stack, and what it does with the user's own settings."""

import pytest
import yaml
from pydantic import SecretStr

from kubeloft.cli.new import new
from kubeloft.features.hardening import layer
from kubeloft.lifecycle.prepare.payload import payload
from kubeloft.node import kubeadm
from kubeloft.platforms import KINDS, LAB
from tests.support import pages, parts, sites

API = "/etc/kubernetes/apiserver"
OIDC = {"issuerUrl": "https://id.example", "clientId": "k", "groupsClaim": "teams"}
CONTROL = {"control": {"role": "control-plane", "count": 1}}


def hardened(**keys):
    return parts.plan(hardening="cis", **keys)


def own(flag, text, **more):
    return {
        "apiServer": {"extraArgs": {flag: f"{API}/own.yaml"}, "files": {"own.yaml": text}, **more}
    }


def named(made, flag):
    """The file that the API server's flag names, parsed."""
    path = kubeadm.flags(sites.site(made, "control-1"), "kube-apiserver")[flag]
    return yaml.safe_load(made.spec.api_server.files[path.removeprefix(f"{API}/")])


def test_without_the_key_nothing_is_added():
    made = parts.plan(addons={"metricsServer": True})

    assert made.spec is made.given
    assert not [each for each in sites.files(made, "control-1") if "hardening" in each]
    assert "--kubelet-insecure-tls" in str(parts.objects(made, made.spec.addons.metrics_server))


def test_it_gives_no_warning_and_leaves_etcd_running():
    before, after = (
        payload(sites.site(p, "control-1")).restarts for p in (parts.plan(), hardened())
    )

    assert hardened().warnings() == []
    assert [pod for pod in after["pods"] if after["pods"][pod] == before["pods"][pod]] == ["etcd"]
    assert after["shared"] == before["shared"]


def test_a_new_worker_changes_nothing_on_the_control_plane():
    small, large = (hardened(pools=CONTROL | {"apps": {"count": n}}) for n in (1, 2))

    assert payload(sites.site(small, "control-1")) == payload(sites.site(large, "control-1"))


def test_metrics_server_verifies_kubelets_and_keeps_its_options():
    made = hardened(addons={"metricsServer": {"replicas": 2}})

    found = parts.objects(made, made.spec.addons.metrics_server)

    (arguments,) = (" ".join(each["args"]) for each in parts.containers(found))
    assert "insecure" not in arguments
    assert "--kubelet-certificate-authority=/var/run/secrets/" in arguments
    assert parts.of_kind(found, "Deployment")[0]["spec"]["replicas"] == 2


def test_the_users_flags_and_a_pools_kubelet_go_on_top():
    pool = {"apps": {"count": 1, "kubelet": {"config": {"maxPods": 50}}}}
    made = hardened(apiServer={"extraArgs": {"audit-log-maxbackup": 20}}, pools=CONTROL | pool)

    flags = kubeadm.flags(sites.site(made, "control-1"), "kube-apiserver")

    assert (flags["audit-log-maxbackup"], flags["profiling"]) == ("20", "false")
    assert made.workers[0].kubelet.config == {"maxPods": 50, "serverTLSBootstrap": True}


def test_oidc_moves_into_the_users_authentication_file():
    made = hardened(
        **own("authentication-config", "jwt: [{issuer: {url: 'https://a'}}]", oidc=OIDC)
    )

    file = named(made, "authentication-config")

    assert [each["issuer"]["url"] for each in file["jwt"]] == ["https://a", "https://id.example"]
    assert file["jwt"][1]["claimMappings"]["groups"] == {"claim": "teams", "prefix": "oidc:"}
    assert {"path": "/readyz"} in file["anonymous"]["conditions"]
    assert "oidc-issuer-url" not in kubeadm.flags(sites.site(made, "control-1"), "kube-apiserver")


def test_a_secret_file_stays_secret():
    spec = hardened(**own("authentication-config", "jwt: []")).given
    secret = spec.api_server.model_copy(update={"files": {"own.yaml": SecretStr("jwt: []")}})

    files = layer.applied(spec.model_copy(update={"api_server": secret})).api_server.files

    assert "/readyz" in files["own.yaml"].get_secret_value()


def test_pod_security_is_added_to_the_users_plugins_unless_they_have_it():
    flag = "admission-control-config-file"
    added = hardened(**own(flag, "plugins: [{name: EventRateLimit}]"), cni="calico")
    theirs = hardened(**own(flag, "plugins: [{name: PodSecurity, path: mine.yaml}]"))

    first, second = named(added, flag)["plugins"]

    assert first == {"name": "EventRateLimit"}
    assert "tigera-operator" in second["configuration"]["exemptions"]["namespaces"]
    assert named(theirs, flag) == {"plugins": [{"name": "PodSecurity", "path": "mine.yaml"}]}


def test_a_scheduler_with_its_own_file_has_profiling_turned_off_there():
    flags = {"config": "/etc/kubernetes/scheduler/own.yaml"}
    given = {"clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"}}
    made = hardened(scheduler={"extraArgs": flags, "files": {"own.yaml": yaml.safe_dump(given)}})

    found = yaml.safe_load(made.spec.scheduler.files["own.yaml"])

    assert found == {"enableProfiling": False, **given}


def test_the_examples_in_the_docs_combine_with_it():
    examples = [each for each in pages.blocks("runbooks/security.md") if "files:" in each]
    made = parts.plan(**pages.keys(*examples, *pages.blocks("hardening.md")))

    assert named(made, "authentication-config").keys() >= {"jwt", "anonymous"}


def pool(**kubelet):
    return {"pools": CONTROL | {"db": {"count": 1, "kubelet": kubelet}}}


def flags(**given):
    return {"apiServer": {"extraArgs": {k.replace("_", "-"): v for k, v in given.items()}}}


STRICT = """plugins:
- name: PodSecurity
  configuration: {defaults: {enforce: restricted}, exemptions: {namespaces: [kube-system]}}"""


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        (pool(config={"serverTLSBootstrap": False}), "pools.db.kubelet.config.serverTLSBootstrap"),
        (pool(config={"tlsCertFile": "/a"}), "pools.db.kubelet.config.tlsCertFile"),
        (pool(extraArgs={"rotate-server-certificates": False}), "pools.db.kubelet.extraArgs"),
        (pool(extraArgs={"feature-gates": "RotateKubeletServerCertificate=0"}), "pools.db.kubelet"),
        ({"featureGates": {"RotateKubeletServerCertificate": False}}, "featureGates.Rotate"),
        (flags(anonymous_auth=True), "apiServer.extraArgs.anonymous-auth"),
        (flags(oidc_issuer_url="https://a"), "apiServer.extraArgs.oidc-issuer-url"),
        (flags(disable_admission_plugins="PodSecurity"), "apiServer.extraArgs.disable-admission"),
        (
            flags(authentication_config="/etc/kubernetes/pki/a"),
            "apiServer.extraArgs.authentication",
        ),
        ({"apiServer": {"files": {"hardening-admission.yaml": "a"}}}, "apiServer.files.hardening"),
        (own("authentication-config", "anonymous: {enabled: true}"), "apiServer.files.own.yaml"),
        (own("authentication-config", "jwt: 3"), "apiServer.files.own.yaml"),
        (own("admission-control-config-file", "[a]"), "apiServer.files.own.yaml"),
        (own("admission-control-config-file", "{"), "apiServer.files.own.yaml"),
        (own("admission-control-config-file", STRICT) | {"cni": "calico"}, "apiServer.files.own"),
        (
            own("authentication-config", "jwt: [{issuer: {url: 'https://id.example'}}]", oidc=OIDC),
            "apiServer.files.own.yaml",
        ),
    ],
)
def test_a_setting_that_cannot_combine_is_refused_with_both_keys(keys, key):
    lines = parts.refusal(hardening="cis", **keys).splitlines()

    assert [each for each in lines if each.startswith(key) and "`hardening: cis`" in each]


def test_a_key_that_costs_a_check_gives_a_warning():
    warnings = hardened(monitoring=True, controlPlane={"adminGroup": "ops"}).warnings()

    keys = [each.partition(":")[0] for each in warnings if "`hardening: cis`" in each]
    assert keys == ["monitoring", "controlPlane.adminGroup"]


@pytest.mark.parametrize("kind", sorted(KINDS))
def test_new_writes_it_for_real_platforms(kind, tmp_path):
    new(tmp_path, platform=kind)

    text = (tmp_path / f"stacks/Pulumi.{kind}.yaml").read_text()
    found = yaml.safe_load(text)["config"].get("kubeloft:hardening")
    assert found == (None if kind == LAB else "cis")
