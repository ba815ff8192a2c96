import json
import shutil
import subprocess

import pytest

from benchmarks.timing import SQUALL, find_free_port
from db.home import Home
from db.redaction import redact_secrets
from engine.common.errors import SquallError


def run_doctor():
    process = subprocess.run([SQUALL, "doctor", "--json"], capture_output=True, text=True)
    assert "hunter2" not in process.stdout + process.stderr
    results = {result["part"]: result for result in json.loads(process.stdout)}
    errors = {part: result["detail"] for part, result in results.items() if result["state"] == "broken"}
    assert bool(process.returncode) == bool(errors)
    return results, errors


def test_doctor_warns_only_of_missing_worker_in_valid_setup(storage_backend):
    results, errors = run_doctor()
    assert not errors
    assert "squall worker" in results["workers"]["detail"]
    assert "numba" in results["devices"]["detail"]


def test_doctor_names_fix_for_each_broken_part(synthetic_kitti, home, monkeypatch, run_squall):
    shutil.rmtree(synthetic_kitti)
    (home.directory / "sign-in.toml").write_text('allowed_users = []\n[auth]\nclient_secret = "hunter2"')
    (home.directory / "file").touch()
    monkeypatch.setenv("SQUALL_ARTIFACTS_URL", str(home.directory / "file"))
    monkeypatch.setenv("SQUALL_BROKER_URL", f"redis://:hunter2@127.0.0.1:{find_free_port()}")
    errors = run_doctor()[1]
    expected_hints = {
        "artifacts": "SQUALL_ARTIFACTS_URL",
        "broker": "SQUALL_BROKER_URL",
        "datasets": "Mount it",
        "sign-in": "redirect_uri",
    }
    assert {
        part: expected_hints[part] for part, detail in errors.items() if expected_hints[part] in detail
    } == expected_hints

    monkeypatch.setenv("SQUALL_DATABASE_URL", f"postgres://me:hunter2@127.0.0.1:{find_free_port()}/squall")
    results, errors = run_doctor()
    assert "SQUALL_DATABASE_URL" in errors["database"]
    assert results["workers"]["state"] == "skipped"
    assert "hunter2" not in run_squall("leaderboard", should_fail=True)


def test_artifact_store_rejects_url_without_double_slash(monkeypatch):
    monkeypatch.setenv("SQUALL_ARTIFACTS_URL", "s3:/bucket/squall")
    with pytest.raises(SquallError, match="lacks '//'"):
        Home().artifacts.check_writable()


@pytest.mark.parametrize(
    "url", ["redis://:hunter2@a:1/0", "postgresql://me:p@ss/hunter2@a/b", "x://a/b?password=hunter2&c"]
)
def test_redact_secrets_removes_url_password(url):
    assert "hunter2" not in redact_secrets(f"Cannot reach {url} now.")
    assert redact_secrets(f"{url} now").endswith(" now")
