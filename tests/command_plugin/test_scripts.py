"""Running a script: its input, output, log and failure."""

import re

import pytest
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import engine_pb2

from tests.command_plugin.wire import (
    OWN_PLUGIN,
    Plugin,
    Refused,
    plugin_under_test,
    secret,
    until_exists,
    wait_for,
)

PREVIOUS = 'echo "${PULUMI_COMMAND_STDOUT-unset}/${PULUMI_COMMAND_STDERR-unset}"'


def letters(count):
    return f"head -c {count} /dev/zero | tr '\\0' x"


def test_the_id_is_the_name_and_eight_hex_digits(plugin, place):
    command = plugin.command(**place)
    command.create()

    assert re.fullmatch(command.name + "[0-9a-f]{8}", command.id)


@pytest.mark.parametrize(
    ("changes", "stdout"),
    [
        ({"update": "echo updated"}, "updated"),
        ({"update": "", "stdin": ""}, ""),
        ({"create": "echo again"}, "again"),
        ({"create": None}, "created"),
    ],
)
def test_an_update_runs_update_or_else_create_or_else_nothing(plugin, place, changes, stdout):
    command = plugin.command(create="echo created", **place)
    command.create()

    assert command.update(**changes)["stdout"] == stdout


def test_a_create_without_a_script_stores_empty_output(plugin):
    assert plugin.command().create() == {"stdout": "", "stderr": ""}


def test_output_is_never_secret_and_inputs_stay_secret_at_their_depth(plugin, place):
    inputs = {
        "create": secret('cat; echo "$OK_A" >&2'),
        "stdin": secret("hush"),
        "environment": {"OK_A": secret("psst"), "OK_B": "plain"},
    }

    state = plugin.command(**inputs, **place).create()

    state.pop("connection", None)
    assert state == inputs | {"stdout": "hush", "stderr": "psst"}


def test_exactly_one_final_newline_is_cut(plugin, place):
    state = plugin.command(create=r"printf 'a\n\n'; printf 'b\r\n' >&2", **place).create()

    assert (state["stdout"], state["stderr"]) == ("a\n", "b\r")


def test_megabytes_pass_through_stdin_and_stdout_unchanged(plugin, place):
    text = "žluťoučký kůň\n" * 250_000 + "end"

    state = plugin.command(create="cat", stdin=text, logging="none", **place).create()

    assert state["stdout"] == text


@pytest.mark.parametrize(("add", "seen"), [(None, "out/unset"), (False, "unset/unset")])
def test_a_local_update_sees_the_previous_output(plugin, add, seen):
    command = plugin.command(create="echo out", addPreviousOutputInEnv=add)
    command.create()

    assert command.update(update=PREVIOUS)["stdout"] == seen


def test_a_delete_gets_the_stored_inputs_and_output(plugin, tmp_path):
    command = plugin.command(
        create="echo out; echo err >&2",
        delete=f'{{ cat; echo "$A"; {PREVIOUS}; }} > seen',
        stdin="in ",
        environment={"A": "a"},
        dir=str(tmp_path),
    )
    command.create()
    command.delete()

    assert (tmp_path / "seen").read_text() == "in a\nout/err\n"


def test_long_previous_output_fails_the_update(plugin, place):
    command = plugin.command(create=letters(350_000), logging="none", **place)
    command.create()

    with pytest.raises(Refused, match="EOF" if place else "argument list too long"):
        command.update(update="true")
    assert command.update(update="echo ok", addPreviousOutputInEnv=False)["stdout"] == "ok"


def test_short_previous_output_only_draws_a_warning_from_the_server(plugin, sshd):
    command = plugin.command(create="echo out", connection=sshd.connection())
    command.create()

    assert command.update(update=PREVIOUS)["stdout"] == "unset/unset"
    (warning,) = [log for log in command.logs if log.severity == engine_pb2.WARNING]
    assert "Unable to set 'PULUMI_COMMAND_STDOUT'" in warning.message


def test_a_failure_shows_status_script_and_output_even_when_secret(plugin, place):
    script = 'echo "hush"\nexit 3'

    with pytest.raises(Refused) as failure:
        plugin.command(create=secret(script), logging="none", **place).create()

    status = "Process exited with status 3" if place else "exit status 3"
    assert str(failure.value) == status + ': running "echo \\"hush\\"\\nexit 3":\nhush\n'


def test_a_failure_shows_stderr_uncut(plugin, place):
    with pytest.raises(Refused) as failure:
        plugin.command(create=f"{letters(1_300_000)} >&2; false", logging="none", **place).create()

    assert str(failure.value).endswith(":\n" + "x" * 1_300_000)


def test_a_signal_is_named(plugin, place):
    expected = "Process exited with status 143 from signal TERM" if place else "signal: terminated"

    with pytest.raises(Refused, match=expected):
        plugin.command(create="kill -TERM $$", **place).create()


def test_output_that_is_not_utf8_fails_after_the_script_succeeded(plugin, place, tmp_path):
    with pytest.raises(Refused, match="invalid UTF-8"):
        plugin.command(create=rf"printf '\377'; touch {tmp_path}/ran", **place).create()

    assert (tmp_path / "ran").exists()


def test_lines_are_logged_as_status_while_the_script_runs(plugin, place, tmp_path):
    script = f"cat; {until_exists(tmp_path / 'go')}; printf last"
    command = plugin.command(create=script, stdin=secret("hush\r\n"), **place)

    running = command.start()
    wait_for(lambda: command.lines == ["hush"])
    assert not running.done()
    (tmp_path / "go").touch()
    running.result()

    assert command.lines == ["hush", "last"]
    assert all(log.ephemeral for log in command.logs)


@pytest.mark.parametrize(
    ("logging", "lines"),
    [
        (None, ["err", "out"]),
        ("stdoutAndStderr", ["err", "out"]),
        ("stdout", ["out"]),
        ("stderr", ["err"]),
        ("none", []),
    ],
)
def test_logging_chooses_the_streams(plugin, place, logging, lines):
    command = plugin.command(create="echo out; echo err >&2", logging=logging, **place)
    command.create()

    assert sorted(command.lines) == lines


@pytest.mark.parametrize(("length", "logging"), [(65_535, None), (70_000, "none")])
def test_a_long_line_passes_below_64_kib_or_unlogged(plugin, place, length, logging):
    state = plugin.command(create=f"{letters(length)}; echo", logging=logging, **place).create()

    assert state["stdout"] == "x" * length


@pytest.mark.parametrize("ending", ["", "; echo"])
def test_a_logged_line_that_would_hang_upstream_fails(own_plugin, place, ending):
    with pytest.raises(Refused, match='set logging="none"'):
        own_plugin.command(create=letters(65_536) + ending, **place).create()


def test_without_stdin_the_script_reads_end_of_file(plugin, place):
    assert plugin.command(create="cat; echo done", **place).create()["stdout"] == "done"


def test_a_background_child_holds_the_step_while_it_keeps_stdout(plugin, place):
    state = plugin.command(create="(sleep 0.2; echo late) & echo early", **place).create()

    assert state["stdout"] == "early\nlate"


def test_local_scripts_inherit_the_folder_and_the_passphrase(plugin, project_dir):
    state = plugin.command(create='pwd -P; echo "$PULUMI_CONFIG_PASSPHRASE"').create()

    assert state["stdout"] == f"{project_dir.resolve()}\ninherited"


def test_the_interpreter_is_not_looked_up_on_the_scripts_own_path(plugin):
    command = plugin.command(
        create='echo "$0"', interpreter=["bash", "-c"], environment={"PATH": "/nonexistent"}
    )

    assert command.create()["stdout"] == "bash"


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"dir": "/nonexistent"}, "no such file or directory"),
        ({"interpreter": ["no-such-shell"]}, "executable file not found"),
        ({"environment": {"A": "\0"}}, "(?i)nul"),
    ],
)
def test_a_script_that_cannot_start_says_why(plugin, inputs, reason):
    with pytest.raises(Refused, match=reason):
        plugin.command(create="true", **inputs).create()


def test_unread_stdin_is_harmless_locally(plugin):
    assert plugin.command(create="echo ok", stdin="x" * 3_000_000).create()["stdout"] == "ok"


def test_unread_stdin_that_is_still_being_sent_fails_remotely(plugin, sshd):
    command = plugin.command(create="true", stdin="x" * 12_000_000, connection=sshd.connection())

    with pytest.raises(Refused, match=r"^EOF"):
        command.create()


def test_sixteen_commands_run_at_once(plugin, place, tmp_path):
    gate = tmp_path / "go"
    commands = [plugin.command(create=f"echo in; {until_exists(gate)}", **place) for _ in range(16)]

    running = [command.start() for command in commands]
    wait_for(lambda: all(command.lines == ["in"] for command in commands))
    assert not any(future.done() for future in running)
    gate.touch()

    assert [future.result()["stdout"] for future in running] == ["in"] * 16


def test_cancel_stops_dialling_kills_local_shells_and_spares_remote_scripts(sshd, tmp_path):
    wait = until_exists(tmp_path / "go")
    with Plugin(plugin_under_test(), tmp_path) as plugin:
        remote = plugin.command(create=f"echo in; {wait}; echo out", connection=sshd.connection())
        local = plugin.command(create=f"({wait}; echo child) & echo in; wait; echo shell")
        locked_out = sshd.connection(privateKey=None, dialErrorLimit=-1)
        dialling = plugin.command(create="true", connection=locked_out)
        runs = {command: command.start() for command in (remote, local, dialling)}
        wait_for(lambda: all(command.lines for command in runs))

        plugin.call("Cancel", Empty())

        assert "context canceled" in str(runs[dialling].exception())
        assert dialling.lines[0] == "Dial 1/inf failed: retrying"
        assert not runs[local].done()
        (tmp_path / "go").touch()
        assert re.fullmatch(r"signal: killed: .*:\nin\nchild\n", str(runs[local].exception()))
        assert runs[remote].result()["stdout"] == "in\nout"


def test_a_timeout_kills_a_local_shell(plugin):
    with pytest.raises(Refused, match="signal: killed"):
        plugin.command(create="exec sleep 60").create(timeout=1)


def test_a_remote_script_outlives_its_timeout_but_loses_later_log_lines(plugin, sshd):
    plugin.command(create="true", connection=sshd.connection()).create()  # Loads the SSH client.
    command = plugin.command(create="sleep 2.2; echo late", connection=sshd.connection())

    assert command.create(timeout=2)["stdout"] == "late"
    assert command.lines == []


def test_the_plugin_and_its_local_script_end_when_the_engine_is_killed(tmp_path):
    # The shell stands for the engine's process: the plugin's parent, with which it shares a pipe.
    with Plugin(["sh", "-c", '"$@" & wait', "engine", *OWN_PLUGIN], tmp_path) as plugin:
        command = plugin.command(create="echo in; exec sleep 60")
        running = command.start()
        wait_for(lambda: command.lines)

        plugin.process.kill()

        assert "signal: killed" in str(running.exception())
        assert plugin.process.stdout.read() == b""
