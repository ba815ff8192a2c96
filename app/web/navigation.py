"""The navigation bar, and links between pages. A page's module is imported when the page is first opened."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from urllib.parse import urlencode

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from app.web.account import can_read, render_access_notice
from app.web.state import URL_STATE
from squall.home import Home

DEFAULT_PAGE = "overview"
_PAGE_ICONS = {
    DEFAULT_PAGE: "grid_on",
    "leaderboard": "leaderboard",
    "models": "deployed_code",
    "runs": "play_circle",
    "studies": "science",
    "inspect": "view_in_ar",
    "datasets": "database",
    "published": "article",
}


def render_selected_page(home: Home) -> None:
    """Render the navigation bar and the page that the URL selects."""
    pages = [_create_page(name, partial(_render_page, home, name)) for name in _PAGE_ICONS]
    # Streamlit serves the default page at the root URL only, so a hidden alias serves it under its name.
    alias = st.Page(
        partial(_render_page, home, DEFAULT_PAGE), title="Squall", url_path=DEFAULT_PAGE, visibility="hidden"
    )
    st.navigation([*pages, alias], position="top").run()


def build_page_url(page: str, query_params: Mapping[str, str | None]) -> str:
    """Return the URL of `page`. It is relative, since a proxy may serve the dashboard under a prefix."""
    return f"{page}?{urlencode(_drop_empty_values(query_params))}"


def render_page_link(
    page: str, label: str, query_params: Mapping[str, str | None] | None = None, disabled: bool = False
) -> None:
    """Render a link to `page`. `label` is Markdown, and empty `query_params` are omitted."""
    st.page_link(
        _create_page(page),
        label=label,
        icon=":material/arrow_forward:",
        query_params=_drop_empty_values(query_params or {}),
        disabled=disabled,
    )


def _create_page(name: str, render: Callable[[], None] = lambda: None) -> StreamlitPage:
    """Return the Streamlit page `name`. `render` can be omitted for a link target, which needs only the URL."""
    is_default = name == DEFAULT_PAGE
    icon = f":material/{_PAGE_ICONS[name]}:"
    return st.Page(
        render, title=name.capitalize(), icon=icon, url_path="home" if is_default else name, default=is_default
    )


def _render_page(home: Home, name: str) -> None:
    if not can_read(home):
        st.header("Squall", anchor=False)
        render_access_notice(home)
        return
    URL_STATE.sync_from_url(name)
    import_module(f"app.web.{name}.page").render_page(home)


def _drop_empty_values(query_params: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in query_params.items() if value}
