"""What comes before any machine: the anchor, the guards and the keys."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import pulumi
from pulumi import Output, ResourceHook, ResourceHookBinding, ResourceHookOptions, ResourceOptions

from kubeloft import step
from kubeloft.errors import KubeloftError
from kubeloft.ops import mirrors
from kubeloft.pki import Pki
from kubeloft.plan import Plan, changes

Refusals = Callable[[Mapping[str, Any], Mapping[str, Any]], Sequence[str]]


class Footing:
    def __init__(self, name: str, plan: Plan, opts: ResourceOptions) -> None:
        # Never replaced, so `deleted_with=anchor` means "skip this at destroy".
        self.anchor = step.marker(f"{name}-anchor", {}, opts)
        contract = guard(f"{name}-contract", changes.contract(plan), changes.breaches, opts)
        self.opts = step.after(opts, contract)
        if request := mirrors.request(plan):
            checked = step.here(f"{name}-mirrors", request, self.opts, create="mirrors")
            self.opts = step.after(self.opts, checked)
        own = plan.spec.certificates
        given = {
            "ca": own.ca and {"cert": own.ca.cert, "key": own.ca.key.get_secret_value()},
            "serviceAccountKey": own.service_account_key
            and own.service_account_key.get_secret_value(),
        }
        made = step.here(
            f"{name}-pki", given, self.opts, create="pki", once=True, secret_output=True
        )
        self.pki: Output[Pki] = made.stdout.apply(_loaded)
        self.ca = self.pki.apply(lambda pki: {"cert": pki.ca.cert, "key": pki.ca.key})


def guard(
    name: str, values: Mapping[str, Any], refusals: Refusals, opts: ResourceOptions
) -> pulumi.Resource:
    """Keep `values` in the state, and refuse at preview a change that `refusals` objects to."""

    def check(args: pulumi.ResourceHookArgs) -> None:
        assert args.old_inputs is not None
        if problems := refusals(
            json.loads(args.old_inputs["stdin"]), json.loads(json.dumps(values))
        ):
            raise KubeloftError(*problems)

    hook = ResourceHook(name, check, ResourceHookOptions(on_dry_run=True))
    hooked = ResourceOptions(hooks=ResourceHookBinding(before_update=[hook]))
    return step.marker(name, values, ResourceOptions.merge(opts, hooked))


@cache
def _loaded(text: str) -> Pki:
    return Pki.loads(text)
