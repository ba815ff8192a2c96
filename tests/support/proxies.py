"""Proxies on loopback between Squall and its clients or servers: nginx, PgBouncer and Redis with TLS."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.timing import find_free_port
from tests.support.servers import NON_ROOT_OPTIONS, QUIET_OPTIONS, Server


def _find_program(name):
    """Return the path of the executable `name`, or skip the test if it is not installed."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


@contextmanager
def _run_server(command, **options):
    server = Server(command, **options)
    try:
        yield server.port
    finally:
        server.process.terminate()  # on SIGINT, PgBouncer would wait for its clients
        server.process.wait()


@contextmanager
def run_nginx(directory, upstream_url, directives=""):
    """Run nginx with only the `proxy_pass` settings that WebSockets need, plus `directives`. Yields its port."""
    port = find_free_port()
    config_path = directory / "nginx.conf"
    temp_path_directives = " ".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    config_path.write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {temp_path_directives}
            server {{
                listen 127.0.0.1:{port};
                location / {{
                    proxy_pass {upstream_url}; proxy_http_version 1.1; {directives}
                    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;
                }}
            }}
        }}
    """)
    with _run_server([_find_program("nginx"), "-p", directory, "-c", config_path, "-e", "stderr"], port=port):
        yield port


@contextmanager
def run_pgbouncer(postgres_port):
    """Run PgBouncer in transaction pooling mode with a single server connection. Yields its port."""
    with tempfile.TemporaryDirectory() as directory:  # other users cannot read pytest's directories
        port = find_free_port()
        config_path = Path(directory, "pgbouncer.ini")
        config_path.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres_port} user=squall\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        for path, mode in ((config_path, 0o644), (config_path.parent, 0o755)):
            path.chmod(mode)
        with _run_server([_find_program("pgbouncer"), config_path], port=port, **NON_ROOT_OPTIONS):
            yield port


@contextmanager
def run_tls_redis(directory, subject_alt_names):
    """Run Redis with TLS. Yields its port and the path of its self-signed certificate for `subject_alt_names`."""
    key_path = directory / "redis.key"
    certificate_path = directory / "redis ca.pem"
    openssl_arguments = [
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=test",
    ]
    openssl_arguments += [
        "-addext",
        f"subjectAltName={subject_alt_names}",
        "-keyout",
        key_path,
        "-out",
        certificate_path,
    ]
    subprocess.run([_find_program("openssl"), *openssl_arguments], check=True, **QUIET_OPTIONS)
    command = [_find_program("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--save", "", "--tls-port", "PORT"]
    command += ["--tls-cert-file", certificate_path, "--tls-key-file", key_path, "--tls-auth-clients", "no"]
    with _run_server(command) as port:
        yield port, certificate_path
