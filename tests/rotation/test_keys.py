"""Which keys a node has at each stage, and what a preview and `kubeloft kubeconfig` refuse."""

from dataclasses import replace
from itertools import pairwise

import pytest
import yaml
from cryptography import x509

from kubeloft.errors import KubeloftError
from kubeloft.features.logins.cli import kubeconfig
from kubeloft.features.rotation import stages, wording
from kubeloft.features.snapshots import files as snapshots
from kubeloft.node import static_pods
from kubeloft.pki import Pki
from tests.support import parts, sites

GENERATIONS = [parts.pki(), *(Pki.generate(generation=n) for n in (2, 3))]
PKI = "/etc/kubernetes/pki"


def at(stage):
    return Pki.at_stage(stage, GENERATIONS[: stages.newest(stage)])


def files(stage):
    context = replace(sites.site(parts.plan(), "control-1"), pki=at(stage))
    return {each.path: each.text for each in static_pods.files(context)}


def encryption_keys(stage):
    config = yaml.safe_load(files(stage)["/etc/kubernetes/apiserver/encryption.yaml"])
    return config["resources"][0]["providers"][0]["secretbox"]["keys"]


@pytest.mark.parametrize(("old", "new"), list(pairwise(range(7))))
def test_nodes_a_stage_apart_accept_all_that_the_other_signs(old, new):
    for signs, verifies in ((old, new), (new, old)):
        own, other = files(signs), files(verifies)
        for name in ("ca", "front-proxy-ca", "etcd/ca"):
            first, *_ = x509.load_pem_x509_certificates(own[f"{PKI}/{name}.crt"].encode())
            assert first in x509.load_pem_x509_certificates(other[f"{PKI}/{name}.crt"].encode())
        assert at(signs).service_account_public_key in other[f"{PKI}/sa.pub"]
        assert encryption_keys(signs)[0] in encryption_keys(verifies)


@pytest.mark.parametrize("stage", [3, 6])
def test_after_distrust_earlier_keys_only_read_what_was_stored(stage):
    text, before = "".join(files(stage).values()), at(stage - 3)

    for pair in (before.ca, before.front_proxy_ca, before.etcd_ca):
        assert (pair.cert in text, pair.key in text) == (False, False)
    assert before.service_account_public_key not in text
    assert encryption_keys(stage - 3)[0] in encryption_keys(stage)[1:]
    assert before.certificate("a").key != at(stage).certificate("a").key
    assert before.join_token("a") != at(stage).join_token("a")
    assert snapshots.passphrase(before) != snapshots.passphrase(at(stage))
    assert snapshots.owner(before) == snapshots.owner(at(stage))


def test_the_stored_format_has_no_stage():
    assert at(2).dumps() == GENERATIONS[1].dumps()
    assert Pki.loads(GENERATIONS[1].dumps()) == GENERATIONS[1]


def test_a_stage_can_be_taken_back_only_if_the_same_keys_sign():
    allowed = {(a, b) for a in range(6) for b in range(6) if not stages.order_problem(a, b)}

    forward = {(n, n + step) for n in range(6) for step in (0, 1)} - {(5, 6)}
    assert allowed == forward | {(1, 0), (3, 2), (4, 3)}


def test_a_flag_that_would_keep_old_keys_is_refused():
    flags = {"extraArgs": {"root-ca-file": "/etc/kubernetes/controller-manager/ca.crt"}}
    own = {"controllerManager": flags | {"files": {"ca.crt": "x"}}}

    assert parts.plan(**own, certificates={"rotation": "distrust"}).spec.certificates.stage == 3
    assert "cannot change what this names" in parts.refusal(
        **own, certificates={"rotation": "Trust"}
    )


def test_status_says_what_the_next_stage_waits_for():
    report = {"generation": 2, "stage": "promote", "tokenSecrets": ["ci/deploy"]}

    assert "not finished on a" in wording.progress(report | {"waitingFor": ["a"], "next": None})
    done = wording.progress(report | {"waitingFor": [], "next": "distrust"})
    assert ("`distrust` is safe once" in done, "ci/deploy" in done) == (True, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Give either --user"),
        ({"user": "a", "oidc": True}, "Give either --user"),
        ({"user": "a", "group": ("system:masters",)}, "it is the cluster's own"),
        ({"user": "a", "group": ("kubeloft:admins:2",)}, "it is the cluster's own"),
        ({"user": "kubernetes-admin"}, "it is the cluster's own"),
        ({"user": "a\nb"}, "a name is one line"),
        ({"user": ""}, "a name is one line"),
        *(({"user": "a", "lifetime": each}, "from 10m to 30d") for each in ("9m", "31d", "8", "x")),
    ],
)
def test_a_login_that_would_have_rights_or_last_long_is_refused(options, cause):
    with pytest.raises(KubeloftError, match=cause):
        kubeconfig(**options)
