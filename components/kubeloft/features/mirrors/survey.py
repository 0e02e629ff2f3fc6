"""What a mirror lacks, found by asking for it the way that a node will."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address, ip_network
from typing import NamedTuple

import httpx2

from kubeloft.clients import http, oci
from kubeloft.clients.distribution import Repository
from kubeloft.clients.oci import Reference
from kubeloft.errors import KubeloftError
from kubeloft.spec.sources import Mirror


class Unreachable(Exception):
    """This machine got no answer from the mirror, which says nothing about the nodes."""


@dataclass(frozen=True)
class Route:
    """The stack's proxy for each URL scheme, and what is reached without one."""

    proxies: Mapping[str, str]
    no_proxy: Sequence[str]

    def proxy(self, url: httpx2.URL) -> str | None:
        direct = any(_covers(rule.lower(), url) for rule in self.no_proxy)
        return None if direct else self.proxies.get(url.scheme)


def _covers(rule: str, url: httpx2.URL) -> bool:
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(rule, strict=False)
    port = url.port or {"http": 80, "https": 443}[url.scheme]
    name = rule.removeprefix("*").removeprefix(".").removesuffix(f":{port}")
    return rule == "*" or f".{url.host}".endswith(f".{name}")


class _Routed(httpx2.BaseTransport):
    """Chooses again at each request, since redirects and token services lead to other hosts."""

    def __init__(self, mirror: Mirror, route: Route) -> None:
        self._route, trust = route, http.trust(mirror)
        self._ways = {
            proxy: httpx2.HTTPTransport(verify=trust, proxy=proxy)
            for proxy in (None, *route.proxies.values())
        }

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = self._route.proxy(request.url)
        response = self._ways[proxy].handle_request(request)
        if proxy and response.status_code in (407, 502, 503, 504):  # The proxy's own answers.
            response.close()
            raise httpx2.ProxyError(f"{response.status_code} from the proxy")
        return response

    def close(self) -> None:
        for way in self._ways.values():
            way.close()


class _Gap(NamedTuple):
    what: str
    status: int = 404

    def __str__(self) -> str:
        return self.what if self.status == 404 else f"{self.what} (it answered {self.status})"


@dataclass(frozen=True)
class Survey:
    """What the mirror at the stack's `key` must serve."""

    key: str
    mirror: Mirror
    paths: Sequence[str] = ()
    images: Sequence[str] = ()
    arches: Sequence[str] = ()
    workloads: bool = False  # Their pods may have a login of their own, and choose their nodes.
    advisory: bool = False  # The images may never be pulled, so a gap fails nothing.

    def problem(self, route: Route) -> str | None:
        where = f"{self.key}: {self.mirror.url}"
        try:
            gaps = self._gaps(route)
        except httpx2.RequestError as error:
            if http.distrusted(error):
                return f"{where} has a certificate that is not trusted ({error}). Set its `ca`."
            if isinstance(error, httpx2.ProxyError) and str(error).startswith("407"):
                return "proxy: the proxy refused the login. Check its user and password."
            raise Unreachable(str(error) or type(error).__name__) from None
        except KubeloftError as error:
            return f"{self.key}: {error}"
        if not gaps:
            return None
        # Many servers deny what they lack, so only a denial of everything blames the login.
        if sum(gap.status in (401, 403) for gap in gaps) == len(self.paths) + len(self.images):
            user = self.mirror.username
            refusal = f"refused the login of {user}" if user else "wants a login"
            return f"{where} {refusal}. Check its `username`, its `password` and the URL's path."
        listed = "".join(f"\n  {gap}" for gap in gaps)
        return f"{where} lacks what follows. `kubeloft bundle create` gathers it.{listed}"

    def _gaps(self, route: Route) -> list[_Gap]:
        transport, timeout = _Routed(self.mirror, route), httpx2.Timeout(60, connect=5)
        with httpx2.Client(transport=transport, follow_redirects=True, timeout=timeout) as client:
            questions: list[Callable[[], _Gap | None]] = [
                *(partial(self._file, client, path) for path in self.paths),
                *(partial(self._image, client, name) for name in self.images),
            ]
            with ThreadPoolExecutor(8) as pool:
                return [gap for gap in pool.map(lambda ask: ask(), questions) if gap]

    def _file(self, client: httpx2.Client, path: str) -> _Gap | None:
        url = f"{self.mirror.url}/{path}"
        response = client.request("HEAD", url, auth=self.mirror.login)
        if response.status_code in (403, 405, 501):  # A signed redirect may allow only GET.
            with client.stream("GET", url, auth=self.mirror.login) as response:
                pass
        return None if response.is_success else _Gap(path, response.status_code)

    def _image(self, client: httpx2.Client, name: str) -> _Gap | None:
        ref, mirror = Reference.parse(name), self.mirror
        source = Repository(client, mirror.registry_api, ref.repository, mirror.login, ref.registry)
        try:
            source.ask("HEAD", "manifests", ref.target).raise_for_status()
            lacking = sorted(set(self.arches) - self._arches(source, ref))
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            return None if self.workloads and status in (401, 403) else _Gap(name, status)
        if self.workloads and len(lacking) < len(self.arches):
            return None
        return _Gap(f"{name} for {' and '.join(lacking)}") if lacking else None

    def _arches(self, source: Repository, ref: Reference) -> set[str]:
        """A name alone proves little: it may have been copied for another architecture."""
        _, document = source.manifest(ref.target)
        if "manifests" not in document:
            config = source.ask("GET", "blobs", document["config"]["digest"]).raise_for_status()
            return {config.json().get("architecture")}
        return {
            arch
            for arch in self.arches
            for entry in oci.for_arch(document, arch)[:1]
            if source.ask("HEAD", "manifests", entry["digest"]).is_success
        }
