"""The plan's rules, in the lab's terms."""

from typing import Any

from kubeloft.needs import PROTOCOL_NUMBERS
from kubeloft.plan import Rule


def translate(rule: Rule) -> dict[str, Any]:
    return {
        "protocol": str(PROTOCOL_NUMBERS.get(rule.protocol, rule.protocol)),
        "ports": rule.ports,
        "sourceRoles": rule.roles,
        "sourceRanges": [str(each) for each in rule.ranges],
        "sourceBalancer": rule.source == "balancer",
        "targetRoles": rule.targets,
        "targetRanges": [str(each) for each in rule.destinations],
        "reason": rule.reason,
    }
