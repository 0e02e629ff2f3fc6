"""What users write under a component's `files`."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from kubeloft.model import Contents, matching

FOLDERS = {
    "kube-apiserver": "/etc/kubernetes/apiserver",
    "kube-controller-manager": "/etc/kubernetes/controller-manager",
    "kube-scheduler": "/etc/kubernetes/scheduler",
}


def _text(value: Any) -> Any:
    if isinstance(value, dict | list):
        raise ValueError("expected the file's text; put `|` after its name")
    return value


Name = Annotated[str, matching(r"\w[-.\w]{0,99}", "expected a name with no folder: audit.yaml")]
Files = dict[Name, Annotated[Contents, BeforeValidator(_text)]]
