"""The single store for the values that the user selects on a page.

A widget only displays a stored value, and writes to the store when it is changed. A selection therefore outlives its
widget and survives a change of the options. A selection that is no longer an option is reported, never replaced.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from engine.common.errors import SquallError

Options = Mapping[str, str] | Iterable[str]  # a mapping is from value to label


class _RepeatedValues(tuple[str, ...]):
    """The values of a query parameter that occurs more than once in a URL."""


@dataclass
class _Store:
    values: dict[str, Any] = field(default_factory=dict)
    rendered_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # option labels of the last render
    is_modified: bool = False  # by a callback, since the page was last rendered
    is_from_url: bool = False  # `values` came from the URL and have not been modified since


class SessionState:
    """The named values of one form, stored for the lifetime of the browser tab.

    Each `select*` and `render_*` method renders a widget for the value `name` and returns that value. Extra keyword
    arguments go to `render_widget`. The `select*` methods raise SquallError if the value is not among `options`,
    except that with `dependent=True` (options that depend on other selections) they discard a value which the user's
    own change has excluded.
    """

    def __init__(self, scope: str) -> None:
        self.scope = scope

    def get(self, name: str, default: Any = None) -> Any:
        """Return the value `name`, or its last value if the URL repeats that parameter."""
        value = self._store.values.get(name, default)
        return value[-1] if isinstance(value, _RepeatedValues) else value

    def set(self, **values: Any) -> None:
        """Store `values`, typically from a callback. None resets a value to its default."""
        store = self._store
        store.values = {name: value for name, value in (store.values | values).items() if value is not None}
        store.is_modified = True
        store.is_from_url = False

    def select(
        self,
        label: str,
        name: str,
        options: Options,
        default: str | None = None,
        *,
        dependent: bool = False,
        **kwargs: Any,
    ) -> str:
        """Render a select box. `default` is stored once displayed, since a default such as the newest model changes."""
        labels = self._prepare_options(name, options, dependent)
        self._store.values.setdefault(name, default or next(iter(labels), ""))
        return self._render_selection(st.selectbox, label, name, labels, self.get(name), kwargs)

    def select_optional(
        self, label: str, name: str, options: Options, *, dependent: bool = False, **kwargs: Any
    ) -> str | None:
        """Render a select box that can be empty."""
        labels = self._prepare_options(name, options, dependent)
        return self._render_selection(partial(st.selectbox, index=None), label, name, labels, self.get(name), kwargs)

    def select_tab(self, label: str, name: str, options: Options, *, dependent: bool = False, **kwargs: Any) -> str:
        """Render a row of tabs. The first one is the default."""
        labels = self._prepare_options(name, options, dependent)
        value = self.get(name, next(iter(labels)))
        kwargs = {"required": True, "label_visibility": "collapsed"} | kwargs
        return self._render_selection(st.segmented_control, label, name, labels, value, kwargs)

    def select_multiple(
        self,
        label: str,
        name: str,
        options: Options,
        default: Iterable[str] = (),
        *,
        dependent: bool = False,
        **kwargs: Any,
    ) -> list[str]:
        """Render a multiselect. `default` is stored once displayed."""
        labels = self._prepare_options(name, options, dependent)
        value = self._store.values.setdefault(name, list(default))
        return self._render_selection(st.multiselect, label, name, labels, _to_list(value), kwargs)

    def render_text_input(self, label: str, name: str, default: str = "", **kwargs: Any) -> str:
        """Render a single-line text field."""
        return self.render_widget(st.text_input, label, name, str(self.get(name, default)), **kwargs)

    def render_toggle(self, label: str, name: str, default: bool = False, **kwargs: Any) -> bool:
        """Render a switch. The stored value is a bool, or the string that a URL gave."""
        return self.render_widget(st.toggle, label, name, str(self.get(name, default)) == "True", **kwargs)

    def render_widget(
        self,
        widget: Callable[..., Any],
        label: str,
        name: str,
        value: Any,
        /,
        *,
        resets: Iterable[str] = (),
        key_suffix: object = "",
        **kwargs: Any,
    ) -> Any:
        """Render the Streamlit `widget` with `value` and `kwargs`, and return `value`.

        A change is stored as `name`, and resets the values named in `resets` to their defaults. Pass a default that can
        change as `key_suffix`. Otherwise a lagging browser sends the old default, which is taken for a user's change.
        """
        key = self._get_widget_key(name) + str(key_suffix)
        # An unconditional assignment would discard what the user is typing.
        if _track_widget(key) or st.session_state.get(key, ...) != value:
            st.session_state[key] = value
        displayed_value = value

        def store_change() -> None:
            nonlocal displayed_value
            previous_value = displayed_value
            displayed_value = st.session_state[key]
            if previous_value != displayed_value:  # Streamlit also calls this for a widget that was just removed
                self.set(**dict.fromkeys(resets), **{name: displayed_value})

        widget(label, key=key, on_change=store_change, **kwargs)
        return value

    def _render_selection(
        self,
        widget: Callable[..., Any],
        label: str,
        name: str,
        labels: dict[str, str],
        value: Any,
        kwargs: dict[str, Any],
    ) -> Any:
        unlisted_options = [option for option in _to_list(value) if option not in labels]
        missing_options = [] if kwargs.get("accept_new_options") else unlisted_options
        suffix = " (not found)" if missing_options else ""
        labels = labels | {option: f"{option}{suffix}" for option in unlisted_options}
        previous_labels = self._store.rendered_labels.get(name, labels)
        self._store.rendered_labels[name] = labels
        if any(previous_labels.get(option) != labels[option] for option in _to_list(value)):
            st.session_state[self._get_widget_key(name)] = value  # the browser would keep displaying the old label

        def format_option(option: str) -> str:
            return labels.get(option, option)

        self.render_widget(widget, label, name, value, options=list(labels), format_func=format_option, **kwargs)
        if missing_options:
            raise SquallError(
                f"{label}: '{missing_options[0]}' was not found. It may have been deleted. Choose another."
            )
        return value

    def _prepare_options(self, name: str, options: Options, dependent: bool) -> dict[str, str]:
        """Return the label of each option. If `dependent`, first discard stored values that are no longer options."""
        labels = dict(options) if isinstance(options, Mapping) else {option: option for option in options}
        store = self._store
        selected_options = _to_list(store.values.get(name))
        valid_options = [option for option in selected_options if option in labels]
        if dependent and not store.is_from_url and valid_options != selected_options:
            del store.values[name]
            if valid_options:
                store.values[name] = _RepeatedValues(valid_options)
        return labels

    def _get_widget_key(self, name: str) -> str:
        return f"{self.scope}-{name}"

    @property
    def _store(self) -> _Store:
        return st.session_state.setdefault(f"store of {self.scope}", _Store())


class _UrlState(SessionState):
    """The open page's values, mirrored in its query parameters so that links, Back and reload restore the view."""

    def set(self, **values: Any) -> None:
        """Store `values` and update the URL."""
        super().set(**values)
        st.query_params.from_dict(self._build_query_params())

    def sync_from_url(self, page: str) -> None:
        """Load the values from the query parameters, before `page` is rendered.

        After a callback's change the stored values take precedence, since the browser's URL may lag. Defaults are
        written to the URL only along with a change, as each write adds a history entry. For Back, they are therefore
        restored from the values that were last rendered at that URL.
        """
        store = self._store
        query_params = {name: st.query_params.get_all(name) for name in st.query_params}
        location = (page, repr(query_params))
        previous_location = st.session_state.get("location", ("", ""))
        values_by_location = st.session_state.setdefault("values by location", {})
        if page != previous_location[0] or (location != previous_location and not store.is_modified):
            store.values = {
                name: values[0] if len(values) == 1 else _RepeatedValues(values)
                for name, values in query_params.items()
            }
            context = get_script_run_ctx()
            if context and context.is_history_navigation:
                store.values = values_by_location.get(location, store.values)
            store.is_from_url = True
        store.is_modified = False
        values_by_location[location] = store.values
        st.session_state["location"] = location
        st.session_state["render count"] = st.session_state.get("render count", 0) + 1

    def _get_widget_key(self, name: str) -> str:
        """Prefix the page. With another page's key, a new widget would not be sent its value."""
        page, _ = st.session_state["location"]
        return f"{page}-{name}"

    def _build_query_params(self) -> dict[str, list[str]]:
        params = {name: list(map(str, _to_list(value))) for name, value in self._store.values.items()}
        return {name: values for name, values in params.items() if any(values)}


URL_STATE = _UrlState("url")


def _track_widget(key: str) -> bool:
    """Record that widget `key` is being rendered, and return whether it may be new to the browser, which lags.

    A new widget that is not sent its value starts as if the user had cleared it.
    """
    render_count = st.session_state.get("render count", 0)
    last_render_by_key = st.session_state.setdefault("last render by key", {})
    was_absent = last_render_by_key.get(key, -2) < render_count - 1
    last_render_by_key[key] = render_count
    context = get_script_run_ctx()
    reported_widgets = context.session_state.get_widget_states() if context else []
    return was_absent or not any(widget.id.endswith(f"-{key}") for widget in reported_widgets)


def _to_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
