import pytest

from tests.workloads.project import write


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into a project that is the current folder."""
    root = tmp_path / "project"
    write(root, {"Pulumi.yaml": "name: tests\n"})
    monkeypatch.chdir(root)
    return lambda given: write(root, given)
