"""Checks recorded inputs against the SDK's own types and enums, and follows every id."""

import enum
import sys
import typing
from collections import abc
from functools import cache
from importlib import import_module

import pulumi

from tests.support.recording import leaves


def type_errors(resource):
    _, module, kind = resource.type.split(":")
    args = getattr(import_module(f"pulumi_azure_native.{module}"), kind).__module__
    shapes = vars(sys.modules[args])
    shape = shapes.get(f"{kind}InitArgs") or shapes[f"{kind}Args"]
    return list(_object_errors(resource.inputs, shape, resource.name))


def dangling_ids(graph, given=()):
    """Ids that name nothing which exists by the time they are sent."""
    found = []
    for each in azure_resources(graph):
        known = {*given, *_inline_ids(each)}
        for earlier in graph.before(each):
            known |= {earlier.id, *_inline_ids(earlier)}
        for path, value in leaves(each.inputs):
            is_id = path.endswith(".id") or str(value).startswith("/subscriptions/")
            if is_id and value not in known:
                found.append(f"{each.name}: {path}: {value}")
    return found


def azure_resources(graph):
    return [each for each in graph.resources if each.type.startswith("azure-native:")]


def _inline_ids(resource):
    id = resource.id
    kinds = ("frontendIPConfigurations", "backendAddressPools", "probes", "loadBalancingRules")
    return {f"{id}/{k}/{child['name']}" for k in kinds for child in resource.inputs.get(k, ())}


@cache
def _properties(shape):
    """By wire name: the type, and whether it is required."""
    found = {}
    for each in vars(shape).values():
        if isinstance(each, property):
            hint = typing.get_type_hints(each.fget, localns=_names(shape))["return"]
            choices = _choices(hint)
            found[each.fget._pulumi_name] = (choices, type(None) not in choices)
    return found


def _names(shape):
    return {"Output": pulumi.Output, "T": typing.Any, **vars(sys.modules[shape.__module__])}


def _choices(hint):
    """Flatten unions, less the Output and Awaitable that `Input` adds."""
    origin = typing.get_origin(hint)
    if origin is typing.Union:
        return [choice for each in typing.get_args(hint) for choice in _choices(each)]
    return [] if origin in (abc.Awaitable, pulumi.Output) else [hint]


def _object_errors(value, shape, path):
    properties = _properties(shape)
    for key in value.keys() - properties.keys():
        yield f"{path}.{key}: unknown"
    for key, (choices, required) in properties.items():
        if key in value:
            yield from _errors(value[key], choices, f"{path}.{key}")
        elif required:
            yield f"{path}.{key}: missing"


def _errors(value, choices, path):
    # The SDK calls its list of machine sizes deprecated, and it lacks every recent one.
    choices = [c for c in choices if c.__name__ not in ("NoneType", "VirtualMachineSizeTypes")]
    # Most enums come as Union[str, Enum], which would let any word through.
    if enums := [c for c in choices if isinstance(c, type) and issubclass(c, enum.Enum)]:
        if value not in [member.value for each in enums for member in each]:
            yield f"{path}: {value!r} is not a {enums[0].__name__}"
        return
    (hint,) = choices
    origin = typing.get_origin(hint)
    if origin is abc.Sequence and isinstance(value, list):
        for n, each in enumerate(value):
            yield from _errors(each, _choices(typing.get_args(hint)[0]), f"{path}.{n}")
    elif origin is abc.Mapping and isinstance(value, dict):
        for key, each in value.items():
            yield from _errors(each, _choices(typing.get_args(hint)[1]), f"{path}.{key}")
    elif hasattr(hint, "_pulumi_input_type") and isinstance(value, dict):
        yield from _object_errors(value, hint, path)
    elif type(value) is not hint and (type(value), hint) != (int, float):
        yield f"{path}: {value!r} is not a {hint.__name__}"
