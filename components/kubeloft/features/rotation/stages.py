"""The stages, numbered: 0 is a cluster's first keys, 1 to 3 bring in generation 2, and so on."""

NAMES = ("trust", "promote", "distrust")


def number(generation: int, stage: str) -> int:
    return 3 * (generation - 2) + NAMES.index(stage) + 1


def name(stage: int) -> str:
    return NAMES[(stage - 1) % 3]


def newest(stage: int) -> int:
    return (stage + 2) // 3 + 1


def signer(stage: int) -> int:
    return (stage + 1) // 3 + 1


def trusted(stage: int) -> range:
    return range(stage // 3 + 1, newest(stage) + 1)


def value(stage: int) -> str:
    """Of `certificates.rotation`."""
    return f"{{generation: {newest(stage)}, stage: {name(stage)}}}" if stage else "none"


def order_problem(old: int, new: int) -> str | None:
    """One stage on, or one back if the same keys go on signing."""
    if new > old + 1:
        return f"it skips a stage; apply {value(old + 1)} first"
    if new < old - 1 or signer(new) < signer(old):
        return (
            f"the cluster has begun {value(old)}, and its certificates may be of generation "
            f"{signer(old)}; set that again"
        )
    return None


def not_alone(stage: int, change: str) -> str:
    return f"certificates.rotation: {value(stage)} comes with {change}; apply them in separate runs"
