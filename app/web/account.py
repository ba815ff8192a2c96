"""The current visitor's account and access level."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from app.web.origin_check import is_direct_loopback_request
from app.web.sign_in_config import LOOPBACK_HOSTS, load_sign_in_config
from app.web.sign_outs import Claims, is_sign_in_revoked, revoke_sign_ins
from squall.access import AccessLevel, RestrictedHome
from squall.home import Home
from squall.reports.escaping import escape_markdown


def create_visitor_home(home: Home) -> Home:
    """Return the view of `home` that enforces this visitor's access level. Pages get no other."""
    return RestrictedHome(home, _bind_visitor(home))


def can_read(home: Home) -> bool:
    """Return whether to render pages. The restricted home enforces it."""
    return _bind_visitor(home)() >= AccessLevel.READ


def can_change(home: Home) -> bool:
    """Return whether to render controls that write, submit jobs or show scans. The restricted home enforces it."""
    return _bind_visitor(home)() == AccessLevel.FULL


def is_local_visitor() -> bool:
    """Return whether the server listens on loopback and the visitor connects to it directly."""
    return st.get_option("server.address") in LOOPBACK_HOSTS and is_direct_loopback_request(st.context.headers)


def render_access_notice(home: Home) -> None:
    """Tell a visitor without full access why, and how to get it."""
    if not load_sign_in_config(home):
        st.info("This dashboard is open to the network and has no sign-in, so it is read-only. See docs/deploy.md.")
    elif _is_signed_in(home, st.user):
        consequence = "this is read-only for you" if can_read(home) else "you have no access"
        st.info(escape_markdown(f"{st.user.get('email')} is not among the allowed users, so {consequence}."))
    elif can_read(home):
        st.info("Sign in to queue, cancel, delete, upload or see scans.")
    else:
        st.info("Sign in to use this dashboard.")


def render_account_button(home: Home) -> None:
    """Render the Sign in or Sign out button, if sign-in is configured."""
    if not load_sign_in_config(home):
        return
    with st.container(key="account"):
        if _is_signed_in(home, st.user):
            st.button("Sign out", on_click=_sign_out, args=[home], help=escape_markdown(str(st.user.get("email"))))
        else:
            st.button("Sign in", on_click=st.login)


def _bind_visitor(home: Home) -> Callable[[], AccessLevel]:
    """Return a getter of this visitor's access level that also works outside the script thread, as in a download."""
    return partial(_get_access_level, home, st.user.to_dict(), is_local_visitor())


def _get_access_level(home: Home, user: Claims, is_local: bool) -> AccessLevel:
    config = load_sign_in_config(home)
    if config is None:
        return AccessLevel.FULL if is_local else AccessLevel.READ
    if _is_signed_in(home, user) and config.is_user_allowed(user.get("email"), user.get("email_verified")):
        return AccessLevel.FULL
    return AccessLevel.READ if config.allow_anonymous_read else AccessLevel.NONE


def _is_signed_in(home: Home, user: Claims) -> bool:
    """Return whether `user` has a sign-in that has not been revoked.

    Not cached, since a tab keeps the user that it connected with after a sign-out elsewhere.
    """
    return bool(user.get("is_logged_in")) and not is_sign_in_revoked(home, user)


def _sign_out(home: Home) -> None:
    revoke_sign_ins(home, st.user)
    st.logout()
