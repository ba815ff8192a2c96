"""The entry script, which Streamlit runs on every page load and interaction."""

from pathlib import Path

import streamlit as st

from app.web.account import create_visitor_home, render_account_button
from app.web.common import display_user_errors
from app.web.navigation import render_selected_page
from squall.home import Home
from squall.reports.matrix import MATRIX_STYLESHEET


@st.cache_resource(show_spinner=False)
def _open_home() -> Home:
    return Home()


st.set_page_config(page_title="Squall", page_icon="\N{CLOUD WITH RAIN}", layout="wide")
st.html(Path(__file__).with_name("dashboard.css"))
st.html(MATRIX_STYLESHEET)
with display_user_errors():
    visitor_home = create_visitor_home(_open_home())
    render_account_button(visitor_home)
    render_selected_page(visitor_home)
