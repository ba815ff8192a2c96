"""Control characters in user input are escaped before they reach the terminal."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from benchmarks.timing import SQUALL
from db.repositories.leases import Lease
from engine.common.terminal import escape_control_characters
from tests.support.results import store_result
from tests.support.runs import build_tiny_spec
from workers.queue.creation import create_job
from workers.queue.jobs import list_runs
from workers.scheduling.attempts import fail_job

RAW_NAME = "a\x1b[31mb\x9b2J\x07\u202ec"
ESCAPED_NAME = r"a\u001b[31mb\u009b2J\u0007\u202ec"


def run_on_terminal(*arguments, input_text=""):
    controller_fd, terminal_fd = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal_fd)
    with subprocess.Popen([SQUALL, *map(str, arguments)], env=os.environ | {"TERM": "xterm"}, **streams):
        os.close(terminal_fd)
        os.write(controller_fd, input_text.encode())
        output = b""
        with suppress(OSError):  # Linux raises EIO when the other end has closed
            while chunk := os.read(controller_fd, 1 << 16):
                output += chunk
    os.close(controller_fd)
    return output.decode().replace("\r\n", "\n")


def assert_escaped(output):
    assert ESCAPED_NAME in output
    assert not any(code in output for code in ("a\x1b[31m", "\x9b", "\x07", "\u202e"))


def test_runs_commands_escape_names_logs_and_tracebacks(home, synthetic_kitti):
    job = create_job(home, f"{RAW_NAME}\nrow", build_tiny_spec(home), claimed=True)
    lease = Lease(home, job.id, job.token)
    lease.log(f"Traceback:\n  {RAW_NAME}\nValueError")
    fail_job(lease, f"{RAW_NAME}\n  line 2")
    output = run_on_terminal("runs", "show", job.id)
    assert_escaped(output)
    assert f"Traceback:\n  {ESCAPED_NAME}\nValueError" in output
    output = run_on_terminal("runs", "list")
    assert_escaped(output)
    assert f"{ESCAPED_NAME}\\nrow" in output


def test_confirmation_prompt_escapes_name(home, synthetic_kitti):
    store_result(home, RAW_NAME, 0)
    assert_escaped(run_on_terminal("runs", "delete", list_runs(home)[0].id, input_text="n\n"))


@pytest.mark.parametrize("file_format", ["table", "markdown", "csv"])
def test_leaderboard_escapes_name(home, synthetic_kitti, file_format):
    store_result(home, RAW_NAME, 0)
    output = run_on_terminal("leaderboard", "--format", file_format)
    assert_escaped(output.replace("\\[", "["))  # Markdown escapes the bracket


def test_errors_are_escaped_and_rich_styles_are_not():
    assert_escaped(run_on_terminal("dataset", "remove", RAW_NAME))
    output = run_on_terminal("model", "list")
    assert "\x1b[1m" in output
    assert "\\u001b" not in output


@pytest.mark.slow
def test_child_process_output_is_escaped(home, tmp_path, monkeypatch):
    method_path = tmp_path / "noisy.py"
    method_path.write_text(f"import logging\nlogging.warning({RAW_NAME!a})\n")
    monkeypatch.setenv("SQUALL_METHODS", str(method_path))
    assert_escaped(run_on_terminal("doctor"))


def test_study_rejects_variant_name_with_control_characters(synthetic_kitti, tmp_path, run_squall):
    study_path = tmp_path / "study.toml"
    study_path.write_text(f'[[variants]]\nmethod = "dguil"\nname = {json.dumps(RAW_NAME)}')
    error = run_squall("study", study_path, "--source=toy", "--target=storm", "--dry-run", should_fail=True)
    assert "printable" in error
    assert error.strip().isprintable()


def test_escape_control_characters_keeps_json_and_line_endings():
    assert json.loads(escape_control_characters(json.dumps(RAW_NAME, ensure_ascii=False))) == RAW_NAME
    assert escape_control_characters("é\t1\r\n2\r3\udc9b") == "é\t1\r\n2\\u000d3\\udc9b"
