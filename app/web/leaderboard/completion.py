"""Queues the evaluations that are missing from a ranking's weather suite."""

import streamlit as st

from app.web.account import can_change
from app.web.actions import render_action_button
from app.web.common import display_user_errors, escape_except_commands
from engine.common.text import format_count, format_truncated_list
from engine.ranking.ranking import Ranking
from squall.home import Home
from squall.reports.ranking import format_condition_set
from squall.runs.queue import NewJob, queue_jobs
from squall.runs.requests import plan_completion


def render_completion_controls(home: Home, ranking: Ranking, key: str) -> None:
    """List the models that miss conditions of the ranked suite, with a button that queues those evaluations."""
    set_name, missing_conditions = ranking.find_missing_conditions()
    if not (missing_conditions and ranking.board.weather_version) or ranking.board.is_superseded:
        return
    with st.container(horizontal=True, vertical_alignment="center"), display_user_errors():
        specs, active_models, external_models = plan_completion(home, ranking.board, missing_conditions)
        set_title = format_condition_set(set_name)
        models_by_status = {
            f"Not yet scored in all of {set_title}": [spec.model for spec in specs],
            f"Queued or running for {set_title}": active_models,
            f"These lack part of {set_title}, and must be scored again where they run": external_models,
        }
        sentences = [
            f"{status}: {format_truncated_list(models, 3)}." for status, models in models_by_status.items() if models
        ]
        st.caption(escape_except_commands(" ".join(sentences)), width="content")
        if not (specs and can_change(home)):
            return
        label = f"Queue the rest ({format_count(len(specs), 'run')})"
        new_jobs = [NewJob(spec.model, spec) for spec in specs]
        if render_action_button(label, f"rest-{key}", lambda: queue_jobs(home, new_jobs)):
            st.rerun()
