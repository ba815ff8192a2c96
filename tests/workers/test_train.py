import errno
from types import SimpleNamespace

import pytest

from workers.jobs.train.runner import _save_checkpoint


def build_lease_with_failing_store(error, log_messages):
    def add(*_):
        raise error

    return SimpleNamespace(home=SimpleNamespace(artifacts=SimpleNamespace(add=add)), job_id=1, log=log_messages.append)


def test_save_checkpoint_returns_previous_key_if_store_is_unreachable():
    log_messages = []
    lease = build_lease_with_failing_store(ConnectionError("refused"), log_messages)
    assert _save_checkpoint(lease, b"", "previous") == "previous"
    assert "not saved" in log_messages[0]


def test_save_checkpoint_raises_if_disk_is_full():
    lease = build_lease_with_failing_store(OSError(errno.ENOSPC, "full"), [])
    with pytest.raises(OSError, match="full"):
        _save_checkpoint(lease, b"", "previous")
