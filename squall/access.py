"""Access control below the user interface: a Home that refuses whatever its user may not do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, NoReturn, cast

from db.artifacts import ArtifactStore
from db.home import Home
from db.sql import forbid_writes
from engine.common.errors import SquallError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

_READABLE_KEY_PREFIXES = ("results/", "models/")  # the other artifacts hold scans, or labels and images of them


class AccessLevel(IntEnum):
    """What a user may do. Each level includes the lower ones."""

    NONE = 0
    READ = 1  # read results, runs and dataset statistics
    FULL = 2  # also write, submit jobs and see scans


class AccessDeniedError(SquallError):
    """An operation needs a higher level than the user's `level`."""

    def __init__(self, level: AccessLevel) -> None:
        super().__init__(
            "Your access is read-only, so you cannot change anything, submit jobs or see scans."
            if level == AccessLevel.READ
            else "Sign in as one of the allowed users to use this dashboard."
        )


class RestrictedHome(Home):
    """A view of `home` that raises AccessDeniedError for any operation above `get_access_level()`.

    The level is evaluated for each operation, so that a sign-out also affects views that are already in use.
    """

    def __init__(self, home: Home, get_access_level: Callable[[], AccessLevel]) -> None:
        super().__init__(**dict(home.settings))
        self._home = home
        self._get_access_level = get_access_level

    def __eq__(self, other: object) -> bool:
        """Views of one home are equal, so that they share caches such as the broker's connection pool."""
        return isinstance(other, RestrictedHome) and other._home is self._home

    def __hash__(self) -> int:
        return hash(self._home)

    @property
    def artifacts(self) -> ArtifactStore:
        if self._require_level(AccessLevel.READ) == AccessLevel.FULL:
            return self._home.artifacts
        return cast(ArtifactStore, _ReadOnlyArtifacts(self._home.artifacts))

    @property
    def database(self) -> Engine:
        self.require_full_access()
        return self._home.database

    def require_full_access(self) -> None:
        self._require_level(AccessLevel.FULL)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        level = self._require_level(AccessLevel.READ)
        with self._home.transaction() as connection:
            if level < AccessLevel.FULL:
                forbid_writes(connection, lambda: AccessDeniedError(level))
            yield connection

    def _require_level(self, required_level: AccessLevel) -> AccessLevel:
        level = self._get_access_level()
        if level < required_level:
            raise AccessDeniedError(level)
        return level


@dataclass(frozen=True)
class _ReadOnlyArtifacts:
    _store: ArtifactStore

    def read(self, key: str) -> bytes:
        if not key.startswith(_READABLE_KEY_PREFIXES):
            raise AccessDeniedError(AccessLevel.READ)
        return self._store.read(key)

    def __getattr__(self, name: str) -> NoReturn:
        raise AccessDeniedError(AccessLevel.READ)
