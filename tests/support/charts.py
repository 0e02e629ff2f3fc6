"""A small Helm chart, a repository that serves it, and a program that installs it."""

import functools
import ssl
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import yaml

from kubeloft.clients import oci
from kubeloft.offline.packages import archives
from tests.support.webs import Web, running

# A release, and after it an object of a kind that the release defines, as with Calico's peers.
PROGRAM = """
import os, pathlib, pulumi, pulumi_kubernetes
from kubeloft.lifecycle.install import objects
from kubeloft.needs import Release
from kubeloft.versions import Chart
from tests.support import parts

wanted = pulumi.Config("tests").require_object("release")
chart = Chart(wanted["repository"], "tiny", wanted["version"])
release = Release("tiny", "tiny", chart, wanted["values"])
note = {"apiVersion": "tests.kubeloft.io/v1", "kind": "Note", "metadata": {"name": "first"}}
plan = parts.plan(downloads={"charts": wanted.get("mirror")})
login = pathlib.Path(os.environ["KUBECONFIG"]).read_text()
opts = pulumi.ResourceOptions(provider=pulumi_kubernetes.Provider("api", kubeconfig=login))
objects.install("cluster", [release, note], plan, pulumi.Output.from_input(None), opts)
"""
_SETTINGS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: tiny}
data:
  version: {{ .Chart.Version | quote }}
  values: {{ toJson .Values | quote }}
"""
_DEFINITION = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: notes.tests.kubeloft.io}
spec:
  group: tests.kubeloft.io
  names: {kind: Note, plural: notes}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
"""
# It never becomes ready, like an agent on a dead node.
_STUCK = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: tiny}
spec:
  selector: {matchLabels: {app: tiny}}
  template:
    metadata: {labels: {app: tiny}}
    spec:
      nodeSelector: {no-such: node}
      containers: [{name: tiny, image: tiny}]
"""


@contextmanager
def repository(folder, *versions):
    """Yield the URL of a repository that holds these versions of the chart `tiny`."""
    entries = []
    for version in versions:
        about, file = (
            {"apiVersion": "v2", "name": "tiny", "version": version},
            f"tiny-{version}.tgz",
        )
        files = {
            "Chart.yaml": yaml.safe_dump(about),
            "values.yaml": "extras: true\n",
            "templates/settings.yaml": _SETTINGS,
            "templates/definition.yaml": _DEFINITION,
            "templates/stuck.yaml": _STUCK,
        }
        archives.write_gzip(folder / file, {f"tiny/{name}": text for name, text in files.items()})
        entries.append(about | {"urls": [file]})
    index = {"apiVersion": "v1", "entries": {"tiny": entries}}
    (folder / "index.yaml").write_text(yaml.safe_dump(index))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with running(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@contextmanager
def registry(folder, version, cert, key):
    """Yield the URL of an OCI repository with the chart that `repository` has left in `folder`."""
    web, context = Web(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    web.socket = context.wrap_socket(web.socket, server_side=True)

    class Typed(web.RequestHandlerClass):
        def end_headers(self):
            if "/manifests/" in self.path:
                self.send_header("Content-Type", oci.MANIFEST)
                self.send_header("Docker-Content-Digest", digest)
            super().end_headers()

    web.RequestHandlerClass = Typed
    name, kind = f"{web.host}/v2/team/tiny", "application/vnd.cncf.helm"
    content = (folder / f"tiny-{version}.tgz").read_bytes()
    body = {
        "config": web.blob(name, b'{"name": "tiny"}', f"{kind}.config.v1+json"),
        "layers": [web.blob(name, content, f"{kind}.chart.content.v1.tar+gzip")],
    }
    digest = web.manifest(name, oci.MANIFEST, body, version)["digest"]
    with running(web):
        yield f"oci://{web.host}/team"
