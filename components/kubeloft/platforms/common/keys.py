"""The SSH keys of a platform that makes its own machines."""

from pulumi import Output, ResourceOptions

from kubeloft import sshkeys, step
from kubeloft.ops.requests import Empty
from kubeloft.pki import derive


class Keys:
    """Random seeds in the state. Every login key and host key derives from the last."""

    def __init__(self, name: str, generation: int, opts: ResourceOptions, seeds: int = 1) -> None:
        names = [f"{name}-keys", *(f"{name}-keys-{n}" for n in range(2, seeds + 1))]
        self.seeds: list[Output[str]] = [
            step.local(each, Empty(), opts, create="seed", once=True, secret_output=True).stdout
            for each in names
        ]
        self.seed = self.seeds[-1]
        self.generation = generation
        self.login_key = self.private(f"login {generation}")
        self.authorized_key = self.public(f"login {generation}")

    def name(self, purpose: str) -> Output[str]:
        """Six characters that tell this stack's resources from another's."""
        return Output.unsecret(self.seeds[0].apply(lambda seed: derive(seed, purpose).hex()[:6]))

    def private(self, purpose: str, seed: int = -1) -> Output[str]:
        return self.seeds[seed].apply(lambda known: sshkeys.private(known, purpose))

    def public(self, purpose: str, seed: int = -1) -> Output[str]:
        return Output.unsecret(self.seeds[seed].apply(lambda known: sshkeys.public(known, purpose)))
