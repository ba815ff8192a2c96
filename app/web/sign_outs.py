"""Revokes sign-ins on the server. Streamlit only deletes one browser's cookie, which stays valid for 30 days.

A sign-out is an empty file named USER_HASH.TIMESTAMP, so it needs no lock and cannot be partially written.
"""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from squall.home import Home

Claims = Mapping[str, Any]  # of an ID token, whose `iat` is its issue time in Unix seconds


def revoke_sign_ins(home: Home, user: Claims) -> None:
    """Revoke all of `user`'s sign-ins up to now, since each open tab may hold a different one."""
    # Covers the current token even if the provider's clock is ahead, but not one issued later in this second.
    revoked_until = max(int(user.get("iat", 0)), int(time.time()) - 1)
    _get_sign_out_directory(home).mkdir(exist_ok=True)
    (_get_sign_out_directory(home) / f"{_hash_user_id(user)}.{revoked_until}").touch()
    for timestamp, path in _find_sign_out_files(home, user).items():
        if timestamp < revoked_until:
            path.unlink(missing_ok=True)


def is_sign_in_revoked(home: Home, user: Claims) -> bool:
    """Return whether `user`'s ID token was issued no later than one of their sign-outs."""
    return any(int(user.get("iat", 0)) <= timestamp for timestamp in _find_sign_out_files(home, user))


def _find_sign_out_files(home: Home, user: Claims) -> dict[int, Path]:
    return {int(path.suffix[1:]): path for path in _get_sign_out_directory(home).glob(f"{_hash_user_id(user)}.*")}


def _get_sign_out_directory(home: Home) -> Path:
    return home.directory / "sign-outs"


def _hash_user_id(user: Claims) -> str:
    """Hash the issuer and subject, not the email address, which another user may be able to claim."""
    return hashlib.sha256(repr((user.get("iss"), user.get("sub"))).encode()).hexdigest()
