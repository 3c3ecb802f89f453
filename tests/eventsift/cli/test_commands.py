import inspect
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import eventsift
from eventsift.cli import app

COMMANDS = [command.callback for command in app.registered_commands]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.__name__)
def test_command_parameters_match_public_function(command):
    actual = inspect.signature(command).parameters
    expected = inspect.signature(getattr(eventsift, command.__name__)).parameters
    shared_names = actual.keys() - {"context", "strict", "as_json", "failures"}
    assert shared_names == expected.keys() - {"cancel", "on_ready"}
    for name in shared_names:
        assert actual[name].default in (expected[name].default, inspect.Parameter.empty), name


def test_version_option_prints_version():
    result = CliRunner().invoke(app, ["--version"])
    assert (result.exit_code, result.stdout) == (0, f"eventsift {eventsift.__version__}\n")


def test_help_groups_expert_options():
    common, expert = CliRunner().invoke(app, ["train", "--help"]).stdout.split("Expert options:")
    for option in ("--out", "--labels", "--backbone"):
        assert f"\n  {option} " in common and f"\n  {option} " not in expert
    for option in ("--gamma", "--rule", "--precision"):
        assert f"\n  {option} " in expert and f"\n  {option} " not in common


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "eventsift", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "torch", "av", "pyarrow"}
