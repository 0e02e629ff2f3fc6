"""A project's manifests and charts, and a stack that applies them to an API server."""

import zlib
from pathlib import Path
from unittest import mock

import yaml

PROGRAM = "from tests.workloads.project import main\n\nmain()\n"


def write(folder, files):
    """Each file is text, bytes, an object or a list of objects; None removes it."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, dict | list):
            objects = [content] if isinstance(content, dict) else content
            path.write_text(yaml.safe_dump_all(objects))
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def thing(kind, path, version="v1", /, **rest):
    namespace, _, name = path.rpartition("/")
    meta = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {
        "apiVersion": version,
        "kind": kind,
        **rest,
        "metadata": meta | rest.get("metadata", {}),
    }


def deployment(path, image, **pod):
    labels = {"app": path.rpartition("/")[2]}
    pod = {"containers": [{"name": "main", "image": image}]} | pod
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return thing("Deployment", path, "apps/v1", spec=spec)


def definition(kind, group, scope="Namespaced", versions=("v1",)):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = [
        {"name": each, "served": True, "storage": each == versions[0], "schema": schema}
        for each in versions
    ]
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    spec = {"group": group, "names": names, "scope": scope, "versions": served}
    name = f"{names['plural']}.{group}"
    return thing("CustomResourceDefinition", name, "apiextensions.k8s.io/v1", spec=spec)


def chart(name, templates=(), **about):
    """The files of a chart in charts/NAME."""
    files = {"Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0"} | about}
    files |= {f"templates/{file}": content for file, content in dict(templates).items()}
    return {f"charts/{name}/{file}": content for file, content in files.items()}


def main():
    """The hollow graph, with the real provider on the API server that the stack's `api` names."""
    import pulumi

    from kubeloft import stack
    from kubeloft.lifecycle.install import access
    from tests.support import hollow

    real, run = access.provider, stack.main
    login = Path(pulumi.Config().require("api")).read_text()

    def on_the_api_server():
        # So that it changes, and is unknown, whenever the cluster's own kubeconfig is.
        access.provider = lambda name, plan, own, opts: real(
            name, plan, own.apply(lambda text: f"{login}# {zlib.crc32(text.encode())}"), opts
        )
        run()

    with mock.patch.object(stack, "main", on_the_api_server):
        hollow.main()
