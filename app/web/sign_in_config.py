"""The sign-in configuration: Streamlit's OIDC login and the allowed users, read from one file in the home."""

from functools import cache
from pathlib import Path

from pydantic import BaseModel, Field, HttpUrl, field_validator

from engine.common.errors import parse_toml_model
from squall.home import Home

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class OidcProviderConfig(BaseModel):
    """The `[auth]` table, which Streamlit also reads."""

    redirect_uri: HttpUrl
    cookie_secret: str = Field(min_length=32)
    client_id: str
    client_secret: str
    server_metadata_url: HttpUrl

    @field_validator("redirect_uri")
    @classmethod
    def _validate_callback_path(cls, uri: HttpUrl) -> HttpUrl:
        if not str(uri).endswith("/oauth2callback"):
            raise ValueError("it must end in /oauth2callback")
        return uri


class SignInConfig(BaseModel):
    """The contents of sign-in.toml."""

    allowed_users: list[str] = Field(description="It is a list, above [auth].")
    allow_anonymous_read: bool = Field(False, description="It is true or false, above [auth].")
    auth: OidcProviderConfig

    def is_user_allowed(self, email: object, email_verified: object) -> bool:
        """Return whether `email` is in `allowed_users` and not marked as unverified.

        Some providers let anyone claim any email address, and set `email_verified` to false.
        """
        is_listed = str(email).casefold() in (user.casefold() for user in self.allowed_users)
        return is_listed and str(email_verified).lower() != "false"


def get_sign_in_config_path(home: Home) -> Path:
    """Return the path of sign-in.toml, which may not exist."""
    return home.directory / "sign-in.toml"


@cache
def load_sign_in_config(home: Home) -> SignInConfig | None:
    """Return the configuration, or None if there is no file. It is read once per process.

    Raises SquallError if the file is invalid.
    """
    path = get_sign_in_config_path(home)
    return parse_toml_model(SignInConfig, path.read_bytes(), str(path)) if path.exists() else None
