"""The check of a new version against the live cluster, before any node is touched."""

from dataclasses import replace

from kubeloft import step
from kubeloft.bootstrap.footing import Footing
from kubeloft.bootstrap.node import access
from kubeloft.infra import Infrastructure
from kubeloft.plan import Plan


def guarded(name: str, plan: Plan, infra: Infrastructure, footing: Footing) -> Infrastructure:
    """A preview knows only the last run that finished, and `--skip-preview` not even that."""
    request = {
        "cluster": access(footing, infra),
        "version": plan.spec.version,
        "rollout": plan.spec.rollout.model_dump(),
    }
    checked = step.here(f"{name}-skew", request, footing.opts, create="", update="skew")
    return replace(infra, after=[*infra.after, checked])
