"""Helm releases.

`helm.v3.Release` is the one Helm resource that previews without the API: its check loads the
chart, and its diff compares inputs with state.
"""

import shutil
from pathlib import Path
from typing import Any

import httpx2
import pulumi
from pulumi_kubernetes.helm import v3 as helm

from kubeloft.clients import http
from kubeloft.errors import KubeloftError
from kubeloft.needs import Release
from kubeloft.plan import Plan
from kubeloft.spec.sources import Mirror
from kubeloft.toolchain import transfer
from kubeloft.toolchain.store import chart_name
from kubeloft.versions import Chart

# Relative, so that the input is the same on every machine. Plugins run in the program's folder.
CHARTS = Path(".kubeloft/charts")


def install(
    name: str, wanted: Release, plan: Plan, opts: pulumi.ResourceOptions
) -> pulumi.Resource:
    return release(
        name,
        wanted.name,
        wanted.namespace,
        opts,
        **source(wanted.chart, plan),
        values=wanted.values,
        skip_await=True,  # One dead node would stall a DaemonSet; each node's `ready` judges.
    )


def release(
    resource: str, name: str, namespace: str, opts: pulumi.ResourceOptions, **inputs: Any
) -> pulumi.Resource:
    return helm.Release(
        resource,
        name=name,
        namespace=namespace,
        create_namespace=True,
        reset_values=True,  # Or Helm keeps the old values when the last one is removed.
        replace=True,  # Take over the name from an install that failed.
        max_history=5,
        opts=opts,
        **inputs,
    )


def source(chart: Chart, plan: Plan) -> dict[str, Any]:
    """The inputs that say where a published chart comes from."""
    found: dict[str, Any] = {"chart": chart.name, "version": chart.version}
    if mirror := plan.spec.downloads.charts:
        return found | {"chart": _from_mirror(chart, mirror).as_posix()}
    if chart.repository.startswith("oci://"):  # The provider would look for an index there.
        return found | {"chart": f"{chart.repository}/{chart.name}"}
    return found | {"repository_opts": helm.RepositoryOptsArgs(repo=chart.repository)}


def _from_mirror(chart: Chart, mirror: Mirror) -> Path:
    """Fetch it here: the provider takes a CA only as a path, and would keep the login in state."""
    path = CHARTS / chart_name(chart)
    if path.is_file():
        return path
    CHARTS.mkdir(parents=True, exist_ok=True)
    (CHARTS / ".gitignore").write_text("*\n")
    login = httpx2.BasicAuth(*mirror.login) if mirror.login else None
    client = httpx2.Client(verify=http.trust(mirror), follow_redirects=True, timeout=http.TIMEOUT)
    try:
        with client, transfer.progress() as bars:
            web = transfer.Downloader(client, bars)
            with web.file(f"{mirror.url}/{path.name}", None, path.name, login) as fetched:
                shutil.copyfile(fetched, path.with_suffix(".partial")).replace(path)
    except KubeloftError as error:
        raise KubeloftError(*(f"downloads.charts: {each}" for each in error.problems)) from None
    return path
