"""One lab machine for each node."""

from pulumi import Output, ResourceOptions

from kubeloft import step
from kubeloft.infra import Login, Machine
from kubeloft.plan import Node, Plan
from kubeloft.platforms.local.network import Network
from kubeloft.platforms.local.steps import LabKey

USER = "kubeloft"


def build(name: str, plan: Plan, network: Network, opts: ResourceOptions) -> dict[str, Machine]:
    keys, opts = network.keys, step.after(opts, network.resource)
    authorized_key = step.resolved(keys.authorized_key)
    login = LabKey(lab=step.resolved(network.lab), user=USER, authorizedKey=authorized_key)
    rekey = step.local(f"{name}-login", login, opts, create="", update="lab-rekey")

    def machine(node: Node) -> Machine:
        purpose = f"host {node.name}"  # From the first seed: no one else can pose as a lab machine.
        request = {
            **login,
            "name": node.name,
            "role": node.role,
            "hostKey": keys.private(purpose, 0),
        }
        logical = f"{name}-{node.slug}-vm"
        made = network.call(logical, "machine", "remove-machine", request, opts, once=True)
        answer = Output.json_loads(made.stdout)
        addresses = [answer["addresses"][index] for index in range(len(plan.facts.nodes))]
        ssh = Login(
            addresses[0],
            USER,
            keys.login_key,
            keys.public(purpose, 0),
            seed=keys.seed,
            generation=keys.generation,
        )
        return Machine(answer["id"], node.name, addresses, ssh, after=[made, rekey])

    return {node.id: machine(node) for node in plan.nodes}
