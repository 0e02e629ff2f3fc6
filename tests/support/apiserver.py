"""A real API server and its etcd on loopback, with no node and no controller."""

import socket
import subprocess
from contextlib import ExitStack
from datetime import timedelta

import yaml

from kubeloft.node.kubeconfig import kubeconfig
from kubeloft.offline.packages import downloads, go, recipes
from tests.support.clusters import eventually
from tests.support.parts import pki

VERSION, ETCD = "1.34.3", "3.6.5"


class ApiServer(ExitStack):
    """Its kubeconfig exists at once; it answers after `start`, until the context ends."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.kubeconfig = folder, folder / "kubeconfig"
        with ExitStack() as held:
            sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            self._ports = [each.getsockname()[1] for each in sockets]
        ca, own = pki().ca, pki().certificate("api", ["127.0.0.1"])
        user = ca.issue("tests", "system:masters", timedelta(days=1))
        login = {"cert": user.cert, "key": user.key}
        config = kubeconfig("tests", f"https://127.0.0.1:{self._ports[0]}", ca.cert, login)
        self.kubeconfig.write_text(yaml.safe_dump(config))
        (folder / "ca.crt").write_text(ca.cert)
        (folder / "own.crt").write_text(own.cert)
        (folder / "own.key").write_text(own.key)

    def start(self):
        clients, peers = (f"http://127.0.0.1:{port}" for port in self._ports[1:])
        self._run(
            go.build(recipes.etcd(ETCD)) / "etcd",
            *(f"--{each}-client-urls={clients}" for each in ("listen", "advertise")),
            *(f"--listen-peer-urls={peers}", "--unsafe-no-fsync"),
        )
        self._run(
            downloads.kubernetes("kube-apiserver", VERSION),
            *(f"--etcd-servers={clients}", f"--secure-port={self._ports[0]}"),
            *(f"--{each}-address=127.0.0.1" for each in ("bind", "advertise")),
            *("--tls-cert-file=own.crt", "--tls-private-key-file=own.key"),
            *(f"--service-account-{each}-file=own.key" for each in ("key", "signing-key")),
            *("--client-ca-file=ca.crt", "--service-account-issuer=tests"),
            *("--allow-privileged", "--endpoint-reconciler-type=none", "--authorization-mode=RBAC"),
        )
        what = f"the API server, whose log is in {self.folder}"
        eventually(what, lambda: self.kubectl("get", "--raw=/readyz").stdout == "ok", 300)

    def kubectl(self, *arguments, stdin=""):
        own = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}")
        command = [downloads.kubernetes("kubectl", VERSION), *own, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    def dry_run(self, objects):
        flags = ("--dry-run=server", "--validate=strict")
        return self.kubectl("create", *flags, "-f-", stdin=yaml.safe_dump_all(objects))

    def _run(self, program, *arguments):
        with (self.folder / f"{program.name}.log").open("w") as log:
            process = subprocess.Popen(
                [program, *arguments], cwd=self.folder, stdout=log, stderr=log
            )
        self.enter_context(process)
        self.callback(process.kill)
