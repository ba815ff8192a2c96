"""Fixtures that every test can use: an isolated home, synthetic datasets, servers and the `squall` command."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from benchmarks.timing import SQUALL
from db.home import Home
from squall.datasets.registration import add_dataset
from tests.support.scans import write_kitti, write_stf
from tests.support.servers import run_servers
from workers.execution.describe import describe_methods

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis_settings.load_profile("seeded")

os.environ["TRITON_INTERPRET"] = "1"  # Triton kernels then run on the CPU


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Unset the user's SQUALL_* settings and point SQUALL_HOME at a temporary directory."""
    for name in list(os.environ):
        if name.startswith("SQUALL_") and not name.startswith("SQUALL_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("SQUALL_HOME", str(tmp_path / "squall home%20?"))  # needs escaping in shells and in URLs


@pytest.fixture
def home(request):
    """The `Home` that the test's subprocesses also open."""
    # These fixtures set the environment variables that `Home()` reads, so they must run first.
    for name in {"storage_backend", "cluster"}.intersection(request.fixturenames):
        request.getfixturevalue(name)
    test_home = Home()
    yield test_home
    if "database" in vars(test_home):
        test_home.database.dispose()


@pytest.fixture(scope="session")
def servers():
    with run_servers() as running_servers:
        yield running_servers


@pytest.fixture
def cluster(servers, monkeypatch):
    """Configure an empty PostgreSQL database, Redis broker and S3 bucket instead of the home's local files."""
    for name, value in servers.create_environment().items():
        monkeypatch.setenv(name, value)
    return servers


@pytest.fixture(params=["sqlite", pytest.param("cluster", marks=pytest.mark.slow)])
def storage_backend(request):
    """Run the test twice: on SQLite with local files, and on the `cluster` fixture."""
    if request.param == "cluster":
        request.getfixturevalue("cluster")


@pytest.fixture(scope="session")
def real_data_directory():
    directory = os.environ.get("SQUALL_TEST_DATA")
    if not directory:
        pytest.skip("SQUALL_TEST_DATA is not set to a directory of real scans")
    return Path(directory)


@pytest.fixture
def synthetic_kitti(home, tmp_path):
    """Register the datasets "toy" (SemanticKITTI layout) and "storm" (SemanticSTF layout). Return the root of "toy"."""
    describe_methods(home)  # torch is already loaded here, which saves a subprocess in each test
    add_dataset(home, "toy", write_kitti(tmp_path / "toy"), "semantickitti")
    add_dataset(home, "storm", write_stf(tmp_path / "storm"), "semanticstf")
    return tmp_path / "toy"


@pytest.fixture
def run_squall(tmp_path):
    """A function that runs `squall` in `tmp_path` and returns its stdout, or its one-line stderr if `should_fail`."""

    def run_command(*arguments, should_fail=False):
        process = subprocess.run([SQUALL, *map(str, arguments)], capture_output=True, text=True, cwd=tmp_path)
        assert bool(process.returncode) == should_fail, process.stderr
        if should_fail:
            assert len(process.stderr.splitlines()) == 1, process.stderr
            return process.stderr
        return process.stdout

    return run_command


@pytest.fixture
def start_squall(tmp_path):
    """A function that starts `squall` in the background and returns the process, which is stopped after the test.

    Keyword arguments are environment variables. In a cluster, each process gets a separate SQUALL_HOME.
    """
    processes = []

    def start_command(*arguments, **variables):
        environment = dict(os.environ)
        if "SQUALL_DATABASE_URL" in environment:
            environment["SQUALL_HOME"] = str(tmp_path / f"home {len(processes)}")
        command = [SQUALL, *map(str, arguments)]
        processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment | variables))
        return processes[-1]

    yield start_command
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
