"""The administrator's kubeconfig, and the Kubernetes provider that uses it."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import pulumi
import pulumi_kubernetes
from pulumi import Output, ResourceOptions

from kubeloft import step
from kubeloft.features.logins import resources as logins
from kubeloft.features.rotation import stages
from kubeloft.lifecycle.context import ClusterContext
from kubeloft.lifecycle.requests import Admin
from kubeloft.needs import api_url
from kubeloft.node import kubeconfig as config
from kubeloft.node.text import documents
from kubeloft.ops.requests import KeyPair
from kubeloft.pki import Pair
from kubeloft.plan import Plan


def kubeconfig(cluster: ClusterContext, *serving: pulumi.Resource) -> Output[str]:
    """By the newest CA, so that one that is fetched after `trust` works through `distrust`."""
    plan, pki, own = cluster.plan, cluster.prerequisites.pki, cluster.plan.spec.certificates
    newest = pki.apply(lambda known: known.generations[-1].ca)
    request = Admin(ca=step.resolved(newest.apply(lambda ca: KeyPair(cert=ca.cert, key=ca.key))))
    triggers, first = [str(own.renewal)], logins.bind(cluster, "grant", *serving)
    if own.admin > 1:
        request["admin"] = own.admin
        triggers.append(f"admin {own.admin}")
    if own.stage:
        triggers.append(f"generation {stages.newest(own.stage)}")
        first += serving  # Until then, the API servers may not trust it.
    issued = step.local(
        f"{cluster.name}-admin",
        request,
        cluster.after(*first),
        create="admin",
        triggers=triggers,
        once=True,
        secret_output=True,
    )

    def text(address: str, ca: str, user: Mapping[str, str]) -> str:
        if (expires := Pair(**user).expires) < datetime.now(UTC) + timedelta(days=60):
            pulumi.log.warn(
                f"The `kubeconfig` output is valid until {expires:%Y-%m-%d}; raise "
                f"`certificates.renewal` to {plan.spec.certificates.renewal + 1} for a new one."
            )
        return documents(config.kubeconfig(plan.name, api_url(address), ca, user))

    trusted = pki.apply(lambda known: known.bundle)
    known = Output.all(cluster.infra.api_address, trusted, Output.json_loads(issued.stdout))
    return Output.secret(known.apply(lambda each: text(*each)))


def provider(
    name: str, plan: Plan, kubeconfig: Output[str], opts: ResourceOptions
) -> pulumi_kubernetes.Provider:
    return pulumi_kubernetes.Provider(
        f"{name}-kubernetes",
        kubeconfig=kubeconfig,
        cluster_identifier=plan.name,  # Or a new kubeconfig could replace every object.
        enable_config_map_mutable=True,
        # Or an edit of a manifest's Secret would delete it for a moment.
        enable_secret_mutable=True if plan.spec.manifests else None,
        opts=opts,
    )
