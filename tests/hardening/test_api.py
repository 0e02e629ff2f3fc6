"""A real API server with hardening's files, and the control plane's approver beside it."""

import json
import os
import signal
import ssl
import subprocess
import threading
from base64 import b64encode
from datetime import timedelta
from http.server import HTTPServer, SimpleHTTPRequestHandler
from ipaddress import ip_address

import httpx2
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kubeloft.clients.kube import Kube
from kubeloft.features.hardening.addresses import RECORD
from kubeloft.lifecycle.reconcile import serving_certificate
from kubeloft.node.text import script
from kubeloft.offline.packages import downloads
from tests.support import operator, parts
from tests.support.apiserver import VERSION, ApiServer
from tests.support.clusters import eventually

pytestmark = [pytest.mark.engine, pytest.mark.slow]
ETCD = "127.0.0.79"


class Hardened(ApiServer):
    def _run(self, program, *arguments):
        if program.name == "kube-apiserver":
            oidc = {"issuerUrl": "https://127.0.0.1:1", "clientId": "k", "groupsClaim": "teams"}
            oidc["ca"] = parts.pki().ca.cert
            own = parts.plan(hardening="cis", apiServer={"oidc": oidc}).spec.api_server
            for name, text in own.files.items():
                (self.folder / name).write_text(text)
            flags = (f"--{k}={v.rpartition('/')[2]}" for k, v in own.extra_args.items())
            arguments += tuple(flags)
        super()._run(program, *arguments)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Hardened(tmp_path_factory.mktemp("api")) as server:
        server.start()
        server.kube = Kube(yaml.safe_load(server.kubeconfig.read_text()))
        yield server


def test_only_the_health_paths_are_anonymous(api):
    trust = ssl.create_default_context(cadata=parts.pki().ca.cert)
    with httpx2.Client(base_url=api.kube.url, verify=trust, trust_env=False) as client:
        codes = [client.get(each).status_code for each in ("/livez", "/readyz", "/version", "/api")]

    assert codes == [200, 200, 401, 401]


def test_only_kube_system_and_labelled_namespaces_take_privileged_pods(api):
    label = {"pod-security.kubernetes.io/enforce": "privileged"}
    api.kube.create("Namespace", {"metadata": {"name": "labelled", "labels": label}})

    def refusal(namespace):
        api.kubectl("create", "serviceaccount", "default", "-n", namespace)
        pod = operator.bare_pod("root", "a")
        pod["metadata"]["namespace"], pod["spec"]["hostPID"] = namespace, True
        done = api.dry_run([pod])
        return done.returncode and done.stderr

    assert (refusal("kube-system"), refusal("labelled")) == (0, 0)
    assert "violates PodSecurity" in refusal("default")


def pem(node, *names):
    def general(name):
        return x509.IPAddress(ip_address(name)) if name[0].isdigit() else x509.DNSName(name)

    subject = x509.Name.from_rfc4514_string(f"CN=system:node:{node},O=system:nodes")
    request = x509.CertificateSigningRequestBuilder().subject_name(subject)
    request = request.add_extension(x509.SubjectAlternativeName(map(general, names)), False)
    signed = request.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def ask(api, name, node, text):
    spec = {"request": b64encode(text).decode(), "signerName": serving_certificate.SIGNER}
    spec["usages"] = ["digital signature", "server auth"]
    body = operator.resource("certificates.k8s.io/v1", "CertificateSigningRequest", name, spec=spec)
    as_node = (f"--as=system:node:{node}", "--as-group=system:masters", "--validate=false")
    done = api.kubectl("create", *as_node, "-f-", stdin=json.dumps(body))
    assert not done.returncode, done.stderr


@pytest.fixture
def approver(api, tmp_path):
    """It runs on `control`, whose etcd is on `store`. No run has recorded either."""
    pki = parts.pki()
    client = pki.ca.issue("client", "tests", timedelta(days=1))
    member = pki.certificate("store", ["store"])
    (tmp_path / "etcd").mkdir()
    for name, text in {
        "etcd/ca.crt": pki.ca.cert,
        "apiserver-etcd-client.crt": client.cert,
        "apiserver-etcd-client.key": client.key,
        "member.pem": member.cert + member.key,
        "version": "{}",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "kubectl").symlink_to(downloads.kubernetes("kubectl", VERSION))
    etcd = HTTPServer((ETCD, 2379), lambda *a: SimpleHTTPRequestHandler(*a, directory=tmp_path))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "member.pem")
    etcd.socket = tls.wrap_socket(etcd.socket, server_side=True)
    threading.Thread(target=etcd.serve_forever, daemon=True).start()
    values = {"NODE": "control", "ADDRESSES": "192.0.2.1", "ETCD_NODES": f"{ETCD},"}
    values |= {"RECORD": RECORD, "KUBECONFIG": api.kubeconfig, "PKI": tmp_path, "HOME": tmp_path}
    command = ["bash", "-c", script("features/hardening/approve")]
    environment = values | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with etcd, subprocess.Popen(command, env=environment, start_new_session=True) as process:
        yield
        os.killpg(process.pid, signal.SIGTERM)
        etcd.shutdown()


@pytest.mark.usefixtures("approver")
def test_the_approver_takes_only_a_known_nodes_own_names_and_addresses(api):
    api.kube.create("Node", {"metadata": {"name": "web"}})
    serving_certificate.record(api.kube, "web", ["192.0.2.9"])
    serving_certificate.record(api.kube, "web", ["192.0.2.20", "2001:db8::a"])
    good = pem("web", "web", "web.cloud.example", "192.0.2.20", "2001:db8::a")
    refused = {
        "old-address": ("web", pem("web", "192.0.2.9")),
        "part-of-an-address": ("web", pem("web", "192.0.2.2")),
        "the-apis-address": ("web", pem("web", "web", "192.0.2.1")),
        "the-apis-name": ("web", pem("web", "web", "kubernetes")),
        "longer-name": ("web", pem("web", "website")),
        "line-break": ("web", pem("web", "web\n", "kubernetes")),
        "two-requests": ("web", good + pem("web", "kubernetes")),
        "another-subject": ("web", pem("control", "web")),
        "another-node": ("stranger", good),
        "not-recorded": ("stranger", pem("stranger", "stranger")),
        "not-that-member": ("stranger", pem("stranger", "stranger", ETCD)),
        "odd name": ("web", good),
    }
    approved = {
        "control": ("control", pem("control", "control", "192.0.2.1")),
        "store": ("store", pem("store", "store", ETCD)),
        "web": ("web", good),
    }

    # It takes them in order, and these names also sort last.
    for name, request in refused.items():
        ask(api, name, *request)
    for name, request in approved.items():
        ask(api, f"z-{name}", *request)

    def decided():
        every = api.kube.list("CertificateSigningRequest")
        return {r["metadata"]["name"] for r in every if not serving_certificate.is_pending(r)}

    eventually("the last request", lambda: "z-web" in decided(), 60)
    assert decided() == {f"z-{name}" for name in approved}
