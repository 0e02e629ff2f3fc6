"""How kubeloft gets into the machines that it makes on a cloud."""

import hashlib
from collections.abc import Callable, Sequence

from pulumi import Input, Output, Resource, ResourceOptions

from kubeloft import step
from kubeloft.infra import Login
from kubeloft.plan import Plan
from kubeloft.plan.firewall import SSH_PORT
from kubeloft.platforms.cloud import userdata
from kubeloft.platforms.cloud.first_login import boot_purpose, host_purpose
from kubeloft.platforms.cloud.requests import Reach
from kubeloft.platforms.common.keys import Keys
from kubeloft.platforms.common.spec import KeyedPlatformSpec


class Access:
    """Give a machine `user_data` or `startup_script`, ignore changes to it, then `reach` it."""

    user = userdata.USER

    def __init__(self, name: str, plan: Plan, opts: ResourceOptions) -> None:
        platform = plan.spec.platform
        keyed = isinstance(platform, KeyedPlatformSpec) and (platform.ssh_key, platform.ssh_seed)
        generation, seeds = keyed or (1, 1)
        self._name, self._opts = name, opts
        self._keys = Keys(name, generation, opts, seeds)
        self._reached: list[tuple[Login, Resource]] = []
        self.authorized_key: Output[str] = self._keys.authorized_key

    def user_data(self, machine_name: str) -> Output[str]:
        return self._first_boot(userdata.cloud_config, machine_name)

    def startup_script(self, machine_name: str) -> Output[str]:
        return self._first_boot(userdata.startup_script, machine_name)

    def reach(
        self,
        machine_name: str,
        instance: Input[str],
        host: Input[str],
        *,
        bastion: Login | None,
        after: Sequence[Resource],
    ) -> tuple[Login, Resource]:
        """Wait for SSH. Return a login and the step that waits, which goes in `Machine.after`.

        A remote Command never recovers from a first login that is refused behind a bastion, so
        the waiting is done here. The step waits for `after`, and for the bastion's own step.
        """
        keys = self._keys
        request = Reach(
            seed=step.resolved(keys.seed),
            generation=keys.generation,
            machine=machine_name,
            host=step.resolved(host),
            port=SSH_PORT,
            proxy=bastion.connection() if bastion else None,
        )
        if earlier := keys.seeds[:-1]:
            request["earlier"] = [step.resolved(each) for each in earlier]
        through = [done for login, done in self._reached if login is bastion]
        done = step.local(
            f"{self._name}-{machine_name.removeprefix(f'{self._name}-')}-reach",
            request,
            step.after(self._opts, *after, *through),
            create="reach",
            update="reach-again",
            triggers=[instance],
            remember=bool(earlier),
        )
        login = Login(
            host,
            self.user,
            keys.login_key,
            keys.public(host_purpose(machine_name)),
            bastion=bastion,
            seed=keys.seed,
            generation=keys.generation,
        )
        self._reached.append((login, done))
        return login, done

    def _first_boot(self, render: Callable[[str, str, str], str], machine: str) -> Output[str]:
        keys = Output.all(self.authorized_key, self._keys.private(boot_purpose(machine)))
        return Output.secret(keys.apply(lambda known: render(machine, known[0], known[1])))


def bastion_name(generation: int, disk_key: str | None = None, digits: int = 0) -> str:
    """Without the cluster's name. A new name replaces the bastion."""
    # No hyphen before the number, or a pool called bastion could make the same name.
    name = f"bastion{generation if generation > 1 else ''}"
    if disk_key:  # A boot disk cannot change its key, so another key needs another bastion.
        name += "k" + hashlib.sha256(disk_key.encode()).hexdigest()[:digits]
    return name
