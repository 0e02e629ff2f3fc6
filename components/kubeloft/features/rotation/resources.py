"""A rotation's own resources: the new keys, the checks of the order, and its last step."""

from collections.abc import Sequence

import pulumi
from pulumi import Output, ResourceHook, ResourceHookBinding, ResourceHookOptions, ResourceOptions

from kubeloft import step
from kubeloft.errors import KubeloftError
from kubeloft.features.rotation import stages
from kubeloft.features.rotation.requests import Retire, Stage
from kubeloft.lifecycle.requests import NewPki
from kubeloft.ops.requests import ApiAccess
from kubeloft.pki import Pki
from kubeloft.plan import Plan

_NOTE = "KUBELOFT_ROTATION"
_AT_PREVIEW = ResourceHookOptions(on_dry_run=True)


def keys(name: str, stage: int, first: Output[Pki], opts: ResourceOptions) -> Output[Pki]:
    """Each generation is random, since whoever has the state could derive one from the last."""
    later = []
    for each in range(2, stages.newest(stage) + 1):
        request = NewPki(ca=None, serviceAccountKey=None, generation=each)
        made = step.local(
            f"{name}-pki-{each}", request, opts, create="pki", once=True, secret_output=True
        )
        later.append(made.stdout.apply(Pki.loads))
    return Output.all(first, *later).apply(lambda known: Pki.at_stage(stage, known))


class Order:
    """Refuses a stage that is out of order, or that comes with a new node."""

    def __init__(self, name: str, stage: int) -> None:
        self._name, self._stage, self._begun = name, stage, stage
        self.notes = {_NOTE: str(stage)} if stage else None  # For the step that `first` guards.
        self.new_node = ResourceOptions()  # For a later step, of each node.
        if stage:
            hook = ResourceHook(f"{name}-rotation-node", self._check_node, _AT_PREVIEW)
            self.new_node = ResourceOptions(hooks=ResourceHookBinding(before_create=[hook]))

    def first(self, api: ApiAccess, opts: ResourceOptions) -> ResourceOptions:
        """For a step that every node waits for, whose state so has the last stage begun."""
        name, hook = self._name, ResourceHook(f"{self._name}-rotation", self._check, _AT_PREVIEW)
        hooked = opts.merge(ResourceOptions(hooks=ResourceHookBinding(before_update=[hook])))
        if not self._stage:
            return hooked
        request = Stage(cluster=api, stage=self._stage)
        gate = step.local(
            f"{name}-stage", request, opts, create="first-stage", update="next-stage", remember=True
        )
        return step.after(hooked, gate)

    def _check(self, args: pulumi.ResourceHookArgs) -> None:
        self._begun = int(((args.old_inputs or {}).get("environment") or {}).get(_NOTE, 0))
        if cause := stages.order_problem(self._begun, self._stage):
            raise KubeloftError(f"certificates.rotation: {stages.value(self._stage)}: {cause}")

    def _check_node(self, _: pulumi.ResourceHookArgs) -> None:
        if self._begun != self._stage:
            raise KubeloftError(stages.not_alone(self._stage, "a change of nodes"))


def retire(
    name: str, plan: Plan, api: ApiAccess, pki: Output[Pki], opts: ResourceOptions
) -> Sequence[pulumi.Resource]:
    if not plan.spec.certificates.stage:
        return []
    proxies = pki.apply(lambda known: "".join(each.front_proxy_ca.cert for each in known.trusted))
    request = Retire(
        cluster=api,
        seconds=plan.spec.rollout.ready_seconds,
        serviceAccountKey=step.resolved(pki.apply(lambda known: known.service_account_public_key)),
        frontProxyCas=step.resolved(proxies),
        era=plan.spec.etcd.restore_id,
    )
    return [step.local(f"{name}-retire", request, opts, create="retire")]
