"""A simulated cloud, and a project with that cloud's example stack to run against it.

with Simulator("gcp", folder) as simulator:
    simulator.stack.up()
    simulator.stack.destroy()
    assert simulator.left() == []

While it is open, the test and all that it starts are in a network namespace of its own.
"""

import os
import secrets
import sys
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module

import pytest
import yaml

from kubeloft import lab
from kubeloft.lab import daemons, host, system
from kubeloft.lab.state import Lab
from kubeloft.toolchain import cache
from tests.simulator import api, bundle, instances, namespaces, plugin
from tests.simulator.controller import Controller
from tests.simulator.groups import Groups
from tests.simulator.operations import Operations
from tests.simulator.router import Router
from tests.simulator.vitals import Monitor
from tests.support import debian
from tests.support.clusters import PROGRAM, ROOT, Stack

needs_root = pytest.mark.skipif(os.geteuid(), reason="only root can change network namespaces")
# GCP's runs in CI: it has the smallest provider that is real code.
CLOUDS = ["gcp", *(pytest.param(each, marks=pytest.mark.slow) for each in ("aws", "azure"))]
_PORT = 8080
# What kubeloft sets by itself where it knows that machines share the host's kernel.
_SHARED_KERNEL = """
kubelet:
  config:
    featureGates: {KubeletInUserNamespace: true}
    failSwapOn: false
    evictionHard: {nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
    mergeDefaultEvictionSettings: false
    imageGCHighThresholdPercent: 100
containerd:
  config:
    plugins:
      io.containerd.cri.v1.runtime:
        restrict_oom_score_adj: true
        disable_apparmor: true
        disable_hugetlb_controller: true
        containerd: {runtimes: {runc: {options: {NoNewKeyring: true}}}}
"""
# The platform's own part of the graph, with no cluster on it.
_INFRASTRUCTURE = """
import pulumi
from pulumi.runtime import config
from kubeloft import platforms
from kubeloft.errors import KubeloftError
from kubeloft.plan.reading import from_config
from kubeloft.spec.reading import decode

try:
    plan = from_config("test", decode(config.get_config_env() | config.CONFIG.get()))
    opts = pulumi.ResourceOptions(parent=pulumi.ComponentResource("tests:index:Cloud", "cluster"))
    platforms.load(plan.spec.platform.kind)("cluster", plan, opts)
except KubeloftError as error:
    raise pulumi.RunError(str(error)) from None
"""
_NO_LOGIN = """#!/bin/sh
case $1 in reach*) cat >/dev/null ;; *) exec "$KUBELOFT_PYTHON" -m kubeloft.ops "$@" ;; esac
"""


class Simulator(ExitStack):
    """With `machines=False` nothing boots, and the program makes the cloud's resources alone.

    `source` is a folder with another version of kubeloft, for the program and its steps. `model`
    is a subclass of Cloud, in place of that of `kind`.
    """

    def __init__(self, kind, folder, *, seed=1, machines=True, source=None, model=None):
        super().__init__()
        self.cloud = (model or import_module(f"tests.simulator.{kind}.model").Model)(seed)
        self.operations = Operations(self.cloud, self._apply)
        self.groups = Groups(self.cloud, self._apply, lambda: self.stack.config["name"])
        # Set these two before opening it.
        self.versions = ()  # Of Kubernetes, for the bundle, besides the stack's own.
        self.node_port = None  # The one port on which the operator reaches instances directly.
        self._folder, self._machines, self._lock = folder, machines, threading.Lock()
        self._parts = []
        example = yaml.safe_load((ROOT / f"stacks/Pulumi.{kind}.yaml").read_text())["config"]
        config = {key.removeprefix("kubeloft:"): value for key, value in example.items()}
        project = system.make_folder(folder / "project")
        self.stack = Stack(project, PROGRAM if machines else _INFRASTRUCTURE, **config)
        if source:
            self.stack.environment["PYTHONPATH"] = str(source)

    def __enter__(self):
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    def left(self):
        """All that exists in the cloud."""
        return sorted(f"{each.kind} {each.id}" for each in self.cloud.resources)

    def topology(self):
        with self.cloud.lock:
            return self.cloud.topology()

    def instance(self, node):
        """The instance of a node, such as "control-1"."""
        address = self.stack.nodes[node]["address"]
        return next(each for each in self.topology().instances if each.address == address)

    def _open(self):
        stack, programs = self.stack, system.make_folder(self._folder / "bin")
        store = self._supply() if self._machines else None
        self.enter_context(self.cloud)
        self.enter_context(namespaces.internet())
        if store:
            self._open_lab(store)
        else:
            steps = system.make_folder(stack.folder / ".venv/bin")  # Steps look here first.
            system.write(steps / "kubeloft-step", _NO_LOGIN, 0o755)
        vitals = Monitor(self.instances, self.router.namespace).vitals if store else lambda *_: None
        self.enter_context(self.groups.watching(vitals))
        self.enter_context(plugin.serving(self.cloud, self.operations, programs))
        self.login = self.enter_context(api.serving(self.cloud, self._apply, programs))
        stack.environment |= self.login | {"PATH": f"{programs}:{stack.environment['PATH']}"}

    def _supply(self):
        """Fetch and build all that the machines need, and point the stack at it."""
        stack = self.stack
        host.require()
        debian.require({"dnsmasq": "dnsmasq-base"})
        instances.image()
        folder = self.enter_context(tempfile.TemporaryDirectory(dir=cache.root()))
        store = bundle.make(folder, self.cloud, self._artifacts())
        url = f"http://{namespaces.BUNDLE}:{_PORT}"
        downloads = {"mirror": f"{url}/files", "charts": f"{url}/charts"}
        stack.config["downloads"] = downloads | {"checksums": store.checksums()}
        stack.config |= {"mirrors": {"*": url}, **yaml.safe_load(_SHARED_KERNEL)}
        return store

    def _artifacts(self):
        stack, own = self.stack, self.stack.config["version"]
        downloads, images, charts = {}, {}, {}
        for version in (*(each for each in self.versions if each != own), own):
            stack.config["version"] = version
            listed = stack.kubeloft("bundle", "list").stdout
            rows = [line.split("\t") for line in listed.splitlines()]
            artifacts = stack.plan.artifacts
            images |= dict.fromkeys(row[1] for row in rows if row[0] == "image")
            images |= dict.fromkeys(artifacts.images)  # Today's too, if `source` listed its own.
            downloads |= dict.fromkeys(artifacts.downloads)
            charts |= dict.fromkeys(artifacts.charts)
        return replace(artifacts, downloads=(*downloads,), images=(*images,), charts=(*charts,))

    def _open_lab(self, store):
        own = Lab(f"simulator-{secrets.token_hex(3)}")
        self.callback(_remove, own)
        serve = (sys.executable, "-m", "kubeloft.toolchain.serve", store.folder)
        address = ("--host", namespaces.BUNDLE, "--port", _PORT)
        server = self.enter_context(
            namespaces.service(self._folder / "bundle.log", *serve, *address)
        )
        system.wait(lambda: daemons.listens(server.pid, _PORT), "the bundle's server")
        self.router = Router(own, self._folder, self, self._apply, self.node_port)
        self.instances = instances.Instances(own, self.cloud, self, self.groups.metadata)
        self._parts = [self.router, self.instances]
        self.callback(self._stop_applying)
        self.controller = self.enter_context(Controller(self.cloud, self.instances, self._apply))

    def _apply(self):
        with self._lock:
            self.groups.keep()
            topology = self.topology()
            for part in self._parts:
                part.apply(topology)

    def _stop_applying(self):
        with self._lock:
            self._parts = []


def _remove(own):
    lab.call("remove-network", {"lab": own.id})
    for disk in own.folder.glob("disks/*"):
        lab.call("remove-disk", {"lab": own.id, "name": disk.name})
