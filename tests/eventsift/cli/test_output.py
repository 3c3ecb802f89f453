import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

import eventsift
from eventsift.cli.output import format_table, print_result
from eventsift.errors import InputError
from tests.support.commands import run_command
from tests.support.stores import make_synthetic_store


def test_print_result_escapes_newline_in_name(capsys):
    print_result([*format_table(["event", "count"], [["\na", 1]]), "\nModel: a\nb\n"])
    assert capsys.readouterr().out.splitlines()[1:] == [r"\na        1", "", r"Model: a\nb\n"]


def test_error_message_escapes_newline_in_name(tmp_path):
    result = run_command("info", tmp_path / "a\nError: forged")
    assert result.stderr.count("\n") == 1
    assert r"a\nError: forged" in result.stderr


def test_log_message_escapes_newline_in_name(tmp_path):
    store = make_synthetic_store(tmp_path / "store", {"a.mp4": None}, root=f"{tmp_path}/a\nforged/")
    result = run_command("prune", store)  # It warns about the missing directory.
    assert r"a\nforged" in result.stderr
    assert "\nforged" not in result.stderr


def test_ascii_stdout_escapes_other_characters(tmp_path):
    store = make_synthetic_store(tmp_path / "store", {"a.mp4": None})
    ascii_environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = run_command("export", store, "--out", tmp_path / "café.npz", env=ascii_environment)
    assert result.returncode == 0, result.stderr
    assert r"caf\xe9" in result.stdout


@pytest.mark.skipif(not find_spec("triton"), reason="requires triton")
def test_exit_is_silent_after_importing_triton():
    script = "import triton; from eventsift.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_missing_extra_names_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"):
        eventsift.extract(tmp_path, out=tmp_path / "store", engine="ray")
