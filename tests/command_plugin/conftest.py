import pytest

from tests.command_plugin.wire import OWN_PLUGIN, Plugin, plugin_under_test
from tests.support.sshd import SshServer


@pytest.fixture(scope="session")
def project_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="session")
def plugin(project_dir):
    with Plugin(plugin_under_test(), project_dir) as running:
        yield running


@pytest.fixture(scope="session")
def own_plugin(project_dir):
    """For the few places where kubeloft's plugin differs from upstream's on purpose."""
    with Plugin(OWN_PLUGIN, project_dir) as running:
        yield running


@pytest.fixture
def sshd(tmp_path):
    with SshServer(accept_env=["OK_*"], cwd=tmp_path) as server:
        yield server


@pytest.fixture(params=["local", "remote"])
def place(request):
    """The inputs that make a Command local or remote."""
    if request.param == "local":
        return {}
    return {"connection": request.getfixturevalue("sshd").connection()}
