"""One resource for each of the manifests' objects, and one Helm release for each chart."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pulumi
from pulumi import Alias, CustomResource, Output, Resource, ResourceOptions

from kubeloft import step
from kubeloft.errors import KubeloftError
from kubeloft.features.workloads import kinds
from kubeloft.features.workloads.kinds import Identity, Stage
from kubeloft.features.workloads.owned import TAKEN
from kubeloft.features.workloads.plan import Applied
from kubeloft.needs import Object
from kubeloft.plan import Plan


def apply(
    name: str,
    plan: Plan,
    of_platform: Sequence[Object],
    installed: Sequence[Resource],
    opts: ResourceOptions,
) -> list[Resource]:
    """`installed` are kubeloft's own objects, and `opts` waits for the cluster to be ready."""
    if not (workloads := plan.workloads):
        return []
    owned = plan.owned(*of_platform)
    if problems := list(owned.problems(workloads.manifests, workloads.charts)):
        raise KubeloftError(*problems)
    every = workloads.applied(owned)
    made: dict[Identity, Resource] = {}
    crds: dict[tuple[str, str] | None, Resource] = {}
    releases: list[Resource] = []
    turn = _started(_refuse_taken(every, installed))
    for stage in Stage:
        own = opts.merge(ResourceOptions(depends_on=turn))
        removed_last = _removed_last(made, stage)
        for key in workloads.chart_order if stage == Stage.CHARTS else ():
            first = [*releases, *removed_last]
            releases.append(_release(f"{name}-chart-{key}", key, plan, step.after(own, *first)))
        for each in (each for each in every if each.stage == stage):
            identity = each.manifest.identity
            needs = [made.get(Identity.of_namespace(identity.namespace)), crds.get(identity[:2])]
            first = [*filter(None, needs), *releases, *removed_last]
            made[identity] = _object(name, each, step.after(own, *first))
            crds[each.manifest.defines] = made[identity]
        turn = _started(_finished([*made.values(), *releases]))
    return [*made.values(), *releases]


def _started(waiting: Any) -> Output[Sequence[Resource]]:
    """A coroutine can be awaited only once, and an output by every resource."""
    return Output.from_input(waiting)


async def _finished(resources: Sequence[Resource]) -> list[Resource]:
    """A `depends_on` that waits and records nothing, or the state would grow with their square."""
    for each in resources:
        await each.urn.future()
    return []


def _removed_last(made: dict[Identity, Resource], stage: Stage) -> list[Resource]:
    """What must outlast a stage's objects, or their deletion would never end or would fail."""
    needed = {
        Stage.CHARTS: ("Namespace", kinds.CRD, "PersistentVolumeClaim"),
        Stage.WORKLOADS: ("PersistentVolumeClaim",),  # It stays while a pod uses it.
        Stage.CUSTOM: kinds.CONTROLLERS,  # An operator removes its objects' finalizers.
    }
    return [each for own, each in made.items() if own.built_in_kind in needed.get(stage, ())]


async def _refuse_taken(every: Sequence[Applied], installed: Sequence[Resource]) -> list[Resource]:
    """What kubeloft's own charts hold is known only once Helm has installed them."""
    problems = []
    for release in (each for each in installed if hasattr(each, "resource_names")):
        listed = await release.resource_names.future() or {}  # By `Kind.group/group/version`.
        taken = {(key.partition("/")[0], path) for key, paths in listed.items() for path in paths}
        namespace = await release.namespace.future()  # type: ignore[attr-defined]
        for each in every:
            own = each.manifest.identity
            # A chart need not name its own namespace, and a custom kind may have none.
            paths = [own.path, *[own.name] * (own.namespace in (namespace, "default"))]
            if own.built_in_kind and own.namespace not in ("", namespace):
                paths = [own.path]
            kind = f"{own.kind}.{own.group}".removesuffix(".")
            if not each.implied and any((kind, path) in taken for path in paths):
                problems.append(each.manifest.problem(TAKEN))
    if problems:
        raise pulumi.RunError("\n  - ".join(["The stack cannot be applied:", *problems]))
    return []


def _object(prefix: str, applied: Applied, opts: ResourceOptions) -> Resource:
    identity, body = applied.manifest.identity, _annotated(applied)
    secret = identity.built_in_kind == "Secret"
    if secret:
        body |= {key: Output.secret(body[key]) for key in ("data", "stringData") if body.get(key)}
    # Always v1: another type would be another resource, and Pulumi would delete the old one,
    # which is the same object. The provider takes the version from the object itself.
    whole = f"kubernetes:{identity.group or 'core'}/v1:{identity.kind}"
    token, other = (f"{whole}Patch", whole) if applied.patch else (whole, f"{whole}Patch")
    own = ResourceOptions(
        version=version("pulumi-kubernetes"),
        aliases=[Alias(type_=other)],
        retain_on_delete=applied.implied,
        # If `kubectl apply` made the Secret, an annotation holds its data.
        additional_secret_outputs=["metadata"] if secret else None,
    )
    # Without `default/`, so that the name is the same whether or not a kind's scope is known.
    path = identity.path.removeprefix("default/").replace("::", "%3A%3A")
    return CustomResource(token, f"{prefix}-manifest-{path}", body, opts.merge(own))


def _annotated(applied: Applied) -> dict[str, Any]:
    identity, body = applied.manifest.identity, applied.manifest.body
    given = body["metadata"].get("annotations") or {}
    ours = {
        # The default is random, so an object that is applied anew would keep its removed fields.
        "pulumi.com/patchFieldManager": "kubeloft-manifests",
        # As kubectl does. An object that is replaced must be gone before it is made again.
        "pulumi.com/deletionPropagationPolicy": "background",
    }
    if not applied.patch:  # A patch that took over another's field would delete it on removal.
        ours["pulumi.com/patchForce"] = "true"
    if identity.built_in_kind == kinds.CRD:
        ours["pulumi.com/waitFor"] = "condition=Established"
    elif identity.built_in_kind == "Pod":  # With `skipAwait`, its deletion is not awaited either.
        ours["pulumi.com/waitFor"] = "jsonpath={.metadata.name}"
    elif "pulumi.com/waitFor" not in given:  # A dead node or a missing image would stall the run.
        ours["pulumi.com/skipAwait"] = "true"
    meta = body["metadata"] | {"annotations": ours | given}
    if not (identity.namespace and meta.get("namespace")):
        meta.pop("namespace", None)
    return body | {"metadata": meta}


def _release(name: str, key: str, plan: Plan, opts: ResourceOptions) -> Resource:
    from kubeloft.lifecycle.install import releases  # Helm's SDK is slow to import.

    spec = plan.workloads.charts[key]
    # The provider compares inputs alone, so one of them must change with the chart's files.
    marks = [f"reapply {spec.reapply}"] if spec.reapply else []
    if published := spec.published:
        source = releases.source(published, plan)
    else:
        # Relative, so that the input is the same on every machine.
        source = {"chart": f"./{os.path.relpath(plan.workloads.local[key].path)}"}
        marks.append(f"files {plan.workloads.local[key].digest}")
    return releases.release(
        name,
        key,
        spec.namespace,
        # Before a move to another namespace, or the two would claim the same cluster-wide objects.
        opts.merge(ResourceOptions(delete_before_replace=True)),
        **source,
        values=Output.secret(spec.values),  # Pulumi does not tell which of them are secrets.
        allow_null_values=True,  # Or the provider turns an empty list into a null, and drops it.
        description=", ".join(marks) or None,
        skip_await=not spec.wait,
        timeout=plan.spec.rollout.ready_seconds,
    )
