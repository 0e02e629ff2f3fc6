"""Plays the engine's part against a plugin process, over gRPC."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import rpc
from pulumi.runtime.proto import engine_pb2_grpc, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

OWN_PLUGIN = [sys.executable, "-m", "kubeloft.toolchain.command_plugin"]
UNKNOWN = rpc.UNKNOWN
PATIENCE = 120
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_metadata_size", 16_000_000),
    ("grpc.enable_http_proxy", 0),
]
_NUMBERS = itertools.count()


def plugin_under_test():
    """A `pulumi-resource-command` on PATH wins, so these tests can be held against upstream."""
    found = shutil.which("pulumi-resource-command")
    return [found] if found else OWN_PLUGIN


def secret(value):
    return {rpc._special_sig_key: rpc._special_secret_sig, "value": value}


def struct(values):
    return ParseDict(values, Struct())


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def until_exists(path):
    """Shell that holds a script until the test creates `path`, or a minute has passed."""
    return f"for _ in $(seq 1200); do [ -e {path} ] && break; sleep 0.05; done"


class Refused(Exception):
    """The plugin failed a call; the text is what the engine would show."""


class Plugin(engine_pb2_grpc.EngineServicer):
    def __init__(self, argv, cwd, **env):
        self.logs = []
        self.background = ThreadPoolExecutor(32)
        self._engine = grpc.server(ThreadPoolExecutor(4))
        engine_pb2_grpc.add_EngineServicer_to_server(self, self._engine)
        port = self._engine.add_insecure_port("127.0.0.1:0")
        self._engine.start()
        env = os.environ | {"SSH_AUTH_SOCK": "", "PULUMI_CONFIG_PASSPHRASE": "inherited"} | env
        self.process = subprocess.Popen(
            [*argv, f"127.0.0.1:{port}"], cwd=cwd, env=env, stdout=subprocess.PIPE
        )
        address = f"127.0.0.1:{int(self.process.stdout.readline())}"
        self._channel = grpc.insecure_channel(address, _OPTIONS)
        self._stub = provider_pb2_grpc.ResourceProviderStub(self._channel)
        self.call("Configure", pb.ConfigureRequest(acceptSecrets=True, sends_old_inputs=True))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.background.shutdown()
        self._engine.stop(None)

    def Log(self, request, context):
        self.logs.append(request)
        return Empty()

    def call(self, method, request):
        try:
            return getattr(self._stub, method)(request, timeout=PATIENCE)
        except grpc.RpcError as error:
            raise Refused(error.details()) from None

    def command(self, **inputs):
        return Command(self, inputs)


class Command:
    """One resource. Methods take changes to its inputs; None removes an input."""

    def __init__(self, plugin, inputs):
        self._plugin = plugin
        self._given = inputs
        self.name = f"step{next(_NUMBERS)}"
        kind = "remote" if "connection" in inputs else "local"
        self.urn = f"urn:pulumi:s::p::a:b:Parent$command:{kind}:Command::{self.name}"

    @property
    def logs(self):
        return [log for log in list(self._plugin.logs) if log.urn == self.urn]

    @property
    def lines(self):
        return [log.message for log in self.logs]

    def check(self, **changes):
        news = {key: value for key, value in (self._given | changes).items() if value is not None}
        return self._plugin.call("Check", pb.CheckRequest(urn=self.urn, news=struct(news)))

    def create(self, **options):
        self._inputs = self._checked()
        request = pb.CreateRequest(urn=self.urn, properties=self._inputs, **options)
        response = self._plugin.call("Create", request)
        self.id, self._state = response.id, response.properties
        return MessageToDict(self._state)

    def start(self, **options):
        """Create in the background; return a future."""
        return self._plugin.background.submit(self.create, **options)

    def diff(self, **changes):
        response = self._plugin.call("Diff", pb.DiffRequest(**self._transition(changes)))
        kinds = {
            path: pb.PropertyDiff.Kind.Name(change.kind)
            for path, change in response.detailedDiff.items()
        }
        assert (response.changes == pb.DiffResponse.DIFF_SOME) == bool(kinds)
        assert set(response.replaces) == {path for path in kinds if "REPLACE" in kinds[path]}
        return kinds

    def update(self, preview=False, **changes):
        request = pb.UpdateRequest(preview=preview, **self._transition(changes))
        return MessageToDict(self._plugin.call("Update", request).properties)

    def delete(self):
        request = pb.DeleteRequest(urn=self.urn, id=self.id, properties=self._state)
        self._plugin.call("Delete", request)

    def _checked(self, **changes):
        response = self.check(**changes)
        assert not response.failures
        return response.inputs

    def _transition(self, changes):
        return {
            "urn": self.urn,
            "id": self.id,
            "olds": self._state,
            "old_inputs": self._inputs,
            "news": self._checked(**changes),
        }
