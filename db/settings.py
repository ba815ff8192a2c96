"""Settings, read from SQUALL_ environment variables."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import platformdirs
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from engine.common.errors import SquallError


class Settings(BaseSettings):
    """Each field is set by the environment variable SQUALL_<NAME>."""

    model_config = SettingsConfigDict(env_prefix="SQUALL_", env_ignore_empty=True)

    home: Path = platformdirs.user_data_path("squall")
    database_url: str = ""
    broker_url: str = ""
    artifacts_url: str = ""
    data_roots: str = ""  # separated as in PATH: the directories under which a remote user may add a dataset
    lease_seconds: float = Field(60, ge=1)
    stall_seconds: float = Field(1800, ge=1)
    checkpoint_seconds: float = Field(120, ge=0)

    @property
    def data_root_paths(self) -> list[Path]:
        """The absolute paths of the directories in `data_roots`."""
        return [Path(root).expanduser().resolve() for root in self.data_roots.split(os.pathsep) if root]

    def to_environment(self) -> dict[str, str]:
        """Return the environment variables that give a child process these settings."""
        return {f"SQUALL_{name.upper()}": str(value) for name, value in self}


def get_pgbouncer_connect_args(url: str) -> dict[str, Any]:
    """Return the arguments that disable prepared statements, or none if `url` does not use psycopg.

    PgBouncer may give each transaction another connection, which lacks the statements prepared on the previous one.
    """
    return {"prepare_threshold": None} if url.startswith(("postgresql:", "postgresql+psycopg:")) else {}


def read_settings(overrides: dict[str, Any]) -> Settings:
    """Return the environment's settings with `overrides` applied and default URLs filled in.

    Creates the home directory. Raises SquallError if a value is invalid.
    """
    try:
        settings = Settings(**overrides)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise SquallError(f"SQUALL_{str(first_error['loc'][0]).upper()}: {first_error['msg']}.") from None
    settings.home = settings.home.expanduser().resolve()
    settings.home.mkdir(parents=True, exist_ok=True)
    sqlite_url_prefix = f"sqlite:///{quote(str(settings.home), safe='/ ')}"
    settings.database_url = settings.database_url or f"{sqlite_url_prefix}/squall.db"
    settings.database_url = re.sub(r"^postgres(ql)?:", "postgresql+psycopg:", settings.database_url)
    settings.broker_url = settings.broker_url or f"sqla+{sqlite_url_prefix}/broker.db"
    settings.artifacts_url = settings.artifacts_url or str(settings.home / "artifacts")
    return settings
