"""A restore: one step for each request, after the servers are prepared and before any joins.

It exists only while the stack file asks for it, so withdrawing a request runs nothing.
"""

from collections.abc import Sequence
from pathlib import Path

import pulumi
from pulumi import Output, Resource, ResourceHook, ResourceHookBinding, ResourceHookOptions

from kubeloft import step
from kubeloft.bootstrap.footing import Footing
from kubeloft.bootstrap.node import NodeSteps, access
from kubeloft.errors import KubeloftError
from kubeloft.infra import Infrastructure
from kubeloft.plan import Plan
from kubeloft.render import store
from kubeloft.render.site import instance_mark


def restore(
    name: str, plan: Plan, nodes: Sequence[NodeSteps], infra: Infrastructure, footing: Footing
) -> list[Resource]:
    if (wanted := plan.spec.etcd.restore) is None:
        return []
    request = {
        "id": wanted.id,
        "snapshot": wanted.snapshot,
        "version": plan.spec.version,
        "seconds": plan.spec.rollout.ready_seconds,
        "cluster": access(footing, infra),
        "owner": footing.pki.apply(store.owner),
        "passphrase": footing.pki.apply(store.passphrase),
        "etcdCa": footing.pki.apply(lambda pki: pki.etcd_ca.cert),
        "machines": [_machine(each) for each in nodes],
    }
    hook = ResourceHook(
        f"{name}-restore",
        lambda _: _look_ahead(wanted.snapshot, plan),
        ResourceHookOptions(on_dry_run=True),
    )
    # Not a worker's `prepare`: a dead worker must not hold up the cluster's return.
    first = [each.prepare for each in nodes if each.node.is_server]
    opts = step.after(footing.opts, *first, *(r for each in nodes for r in each.machine.after))
    opts = opts.merge(pulumi.ResourceOptions(hooks=ResourceHookBinding(before_create=[hook])))
    made = step.here(
        f"{name}-restore", request, opts, create="restore", triggers=[wanted.id], once=True
    )
    return [made]


def _machine(steps: NodeSteps) -> dict[str, object]:
    return {
        "name": steps.machine.name,
        "role": steps.node.role,
        "etcd": steps.node.runs_etcd,
        "address": steps.addresses[0],
        "instance": Output.from_input(steps.machine.instance).apply(instance_mark),
        "login": steps.machine.login.connection(),
    }


def _look_ahead(snapshot: str, plan: Plan) -> None:
    """Only for a new request: the file of one that is done may well be gone."""
    from kubeloft.ops.snapshots import seal
    from kubeloft.ops.snapshots.restore import kept_name, refusal

    if not kept_name(snapshot):
        try:
            seal.read(Path(snapshot)).require_fit(plan.version)
        except KubeloftError as cause:
            raise refusal(snapshot, cause) from None
    pulumi.log.warn(
        f"etcd.restore: this run stops the control plane and puts it back to {snapshot}. "
        "Every change to the cluster since then is undone."
    )
