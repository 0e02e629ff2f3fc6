"""`kubeloft schema`."""

import json

from kubeloft.spec.schema import stack_file


def schema() -> None:
    """Print the JSON Schema of stack files. Use it as: kubeloft schema > stacks/schema.json."""
    print(text(), end="")


def text() -> str:
    return json.dumps(stack_file(), indent=1) + "\n"
