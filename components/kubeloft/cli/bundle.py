"""`kubeloft bundle`: every byte that a stack needs, gathered for a site with no internet."""

import getpass
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import cyclopts

from kubeloft.cli.project import Project, Stack
from kubeloft.errors import KubeloftError
from kubeloft.toolchain.store import Store, chart_name
from kubeloft.versions import Artifacts
from kubeloft.waiting import say

if TYPE_CHECKING:
    from kubeloft.plan import Plan
    from kubeloft.spec.sources import Mirror

app = cyclopts.App(name="bundle", help="Gather and serve what an air-gapped cluster needs.")


@app.command(name="list")
def list_(*, stack: Stack = None) -> None:
    """Print every file, image and chart that the stack needs, one a line."""
    from kubeloft.features.workloads import artifacts as workloads

    plan = _plan(stack)
    artifacts, own = plan.artifacts, workloads.of(plan)
    for download in artifacts.downloads:
        print("file", download.url, download.id, sep="\t")
    for image in (*artifacts.images, *own.images):
        print("image", image, ",".join(artifacts.arches), sep="\t")
    for chart in (*artifacts.charts, *own.charts):
        print("chart", chart_name(chart), chart.repository, sep="\t")


@app.command
def create(folder: Path, /, *, stack: Stack = None) -> None:
    """Gather what the stack needs. Run it again to resume, or to add another stack's needs.

    Parameters
    ----------
    folder: The bundle, new or not.
    """
    from kubeloft.features.workloads import artifacts as workloads
    from kubeloft.toolchain import source, supply, upstream

    plan, store = _plan(stack), Store(folder)
    source.require_consent(plan.spec.platform.kind)
    artifacts, own, given = plan.artifacts, workloads.of(plan), plan.spec.downloads.checksums
    try:
        if source.chosen() == "upstream":
            upstream.fill(store, artifacts, given)
        else:
            supply.fill(store, artifacts)
        absent = supply.try_images(store, own.images, artifacts.arches)
        if own.charts:  # From the repositories that the stack names, whatever the source.
            upstream.fill(store, Artifacts(charts=tuple(own.charts)))
    except OSError as error:
        raise KubeloftError(f"Cannot fill {folder}: {error}.") from None
    if lacking := [chart_name(each) for each in artifacts.charts if not store.has_chart(each)]:
        raise KubeloftError(
            f"The packages source has no Helm charts, so {folder} lacks {', '.join(lacking)}. "
            "Create it with KUBELOFT_SOURCE=upstream."
        )
    store.verify()
    images = len(artifacts.images) + len(own.images) - len(absent)
    counts = len(artifacts.downloads), images, len(artifacts.charts) + len(own.charts)
    say("{} holds the stack's {} files, {} images and {} charts.".format(folder, *counts))
    if absent:
        say(f"It lacks these workloads' images; copy them to your mirror: {', '.join(absent)}.")
    actual = store.checksums()
    expected = {each.id: given.get(each.id) or each.sha256 for each in artifacts.downloads}
    if any(sha256 not in (None, actual[key]) for key, sha256 in expected.items()):
        say("Its files are not the publishers' own. Add this to the stack's `config`:")
        print("  kubeloft:downloads:\n    checksums:")
        for key in expected:
            print(f'      {key}: "{actual[key]}"')


@app.command
def serve(
    folder: Path,
    /,
    *,
    host: str = "::",
    port: Annotated[
        int, cyclopts.Parameter(validator=cyclopts.validators.Number(gte=0, lt=65536))
    ] = 8080,
    cert: Path | None = None,
    key: Path | None = None,
) -> None:
    """Check a bundle, then serve it as a mirror of binaries, charts and every registry.

    Parameters
    ----------
    folder: The bundle.
    host: The address to listen on. The default takes IPv4 and IPv6.
    port: The port to listen on.
    cert: A PEM certificate chain, to serve HTTPS.
    key: The certificate's PEM key.
    """
    from kubeloft.toolchain.serve import Server

    if key and not cert:
        raise KubeloftError("--key needs --cert.")
    store = Store(folder)
    store.verify()
    try:
        server = Server(store, host, port, cert, key)
    except OSError as error:
        options = "--host, --port, --cert and --key" if cert else "--host and --port"
        raise KubeloftError(
            f"Cannot serve on {host} port {port}: {error}. Check {options}."
        ) from None
    url = f"{'https' if cert else 'http'}://THIS-HOST:{server.port}"
    print(
        f"Serving {folder} until interrupted. In the stack's `config`:\n"
        f'  kubeloft:mirrors: {{"*": "{url}"}}\n'
        f'  kubeloft:downloads: {{mirror: "{url}/files", charts: "{url}/charts"}}',
        flush=True,
    )
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()


@app.command
def push(
    folder: Path,
    url: str,
    /,
    *,
    username: str | None = None,
    ca: Path | None = None,
    insecure: bool = False,
    registry: tuple[str, ...] = (),
) -> None:
    """Check a bundle, then push its images to your registry.

    Parameters
    ----------
    folder: The bundle.
    url: The registry, with any port and path, just as the stack's `mirrors` will name it.
    username: Log in as this user. The password is asked for, or read from standard input.
    ca: A PEM file with the registry's private CA.
    insecure: Do not verify the registry's certificate.
    registry: Push only the images that came from this registry, such as docker.io.
    """
    from kubeloft.toolchain import push

    mirror, store = _mirror(url, username, ca, insecure), Store(folder)
    store.verify()
    for name, digest in push.bundle(store, mirror, registry).items():
        print(name, digest, sep="\t")


def _mirror(url: str, username: str | None, ca: Path | None, insecure: bool) -> "Mirror":
    from pydantic import ValidationError

    from kubeloft.spec.sources import Mirror

    fields: dict[str, object] = {"url": url, "username": username, "insecure": insecure}
    if username:
        fields["password"] = (
            getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
        )
    try:
        return Mirror.model_validate(fields | {"ca": ca and ca.read_text(errors="replace")})
    except OSError as error:
        raise KubeloftError(f"--ca: cannot read {ca}: {error.strerror}.") from None
    except ValidationError as error:
        problems = (
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors(include_input=False)
        )
        raise KubeloftError(*problems) from None


def _plan(stack: str | None) -> "Plan":
    return Project.find(stack).plan()
