"""The examples in the docs, so that tests can run them as they stand."""

import re
from functools import reduce

import yaml

from kubeloft.model import merged
from tests.support.clusters import ROOT


def blocks(page, language="yaml"):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def keys(*texts):
    """The examples as one configuration, without the keys' prefix."""
    whole = reduce(merged, map(yaml.safe_load, texts), {})
    return {key.removeprefix("kubeloft:"): value for key, value in whole.items()}
