"""Temporary PostgreSQL, Redis and S3 servers on loopback."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psycopg
import pytest
import redis

from benchmarks.timing import find_free_port, is_listening
from tests.support.runs import wait_until

PASSWORD = "hunter2-of-the-test"
QUIET_OPTIONS = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": "/"}
NON_ROOT_OPTIONS = {"user": "postgres"} if os.geteuid() == 0 else {}  # PostgreSQL does not run as root


class Server:
    """A running server process. "PORT" in `command` is replaced by its port."""

    def __init__(self, command, is_ready=lambda server: is_listening(server.port), port=None, **options):
        self.port = port or find_free_port()
        self.is_ready = is_ready
        self.options = options
        self.command = [str(argument).replace("PORT", str(self.port)) for argument in command]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, **QUIET_OPTIONS, **self.options)
        wait_until(lambda: self.is_ready(self), 60)

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    @contextmanager
    def simulate_outage(self):
        """Stop the server inside this context, and restart it afterwards."""
        self.stop()
        try:
            yield
        finally:
            self.start()


def _connect(server):
    with suppress(psycopg.OperationalError):
        return psycopg.connect(host="127.0.0.1", port=server.port, user="squall", dbname="postgres", autocommit=True)


class Servers:
    """One PostgreSQL, one Redis and one S3 server."""

    def __init__(self, data_directory, initdb):
        subprocess.run(
            [initdb, "--no-sync", "--auth=trust", "-U", "squall", "-E", "UTF8", data_directory],
            check=True,
            **QUIET_OPTIONS,
            **NON_ROOT_OPTIONS,
        )
        options = ["-D", data_directory, "-h", "127.0.0.1", "-p", "PORT", "-k", "", "-F", "-N", 300]
        self.postgres = Server([initdb.with_name("postgres"), *options], _connect, **NON_ROOT_OPTIONS)
        self.redis = Server(["redis-server", "--bind", "127.0.0.1", "--port", "PORT", "--save", ""])
        self.s3 = Server([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "PORT"])

    def flush_redis(self):
        redis.Redis("127.0.0.1", self.redis.port).flushall()

    def count_unacknowledged_messages(self):
        """Count the messages that Redis would deliver again after its visibility timeout."""
        return redis.Redis("127.0.0.1", self.redis.port).hlen("unacked")

    def create_environment(self):
        """Create a database and a bucket, empty Redis, and return the environment variables that select them."""
        name = f"squall{uuid.uuid4().hex}"
        endpoint = f"http://127.0.0.1:{self.s3.port}"
        with _connect(self.postgres) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        self.flush_redis()
        credentials = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        boto3.client("s3", "us-east-1", endpoint_url=endpoint, **credentials).create_bucket(Bucket=name)
        return {key.upper(): value for key, value in credentials.items()} | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "SQUALL_DATABASE_URL": f"postgresql://squall:{PASSWORD}@127.0.0.1:{self.postgres.port}/{name}",
            "SQUALL_BROKER_URL": f"redis://127.0.0.1:{self.redis.port}/0",
            "SQUALL_ARTIFACTS_URL": f"s3://{name}/artifacts",
        }


@contextmanager
def run_servers():
    """Yield running `Servers`. Skip the test if PostgreSQL or Redis is not installed."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not (initdb and shutil.which("redis-server")):
        pytest.skip("PostgreSQL or Redis is not installed")
    with tempfile.TemporaryDirectory() as data_directory:
        if NON_ROOT_OPTIONS:
            shutil.chown(data_directory, NON_ROOT_OPTIONS["user"])
        servers = Servers(data_directory, Path(initdb))
        try:
            yield servers
        finally:
            for server in vars(servers).values():
                server.stop()
