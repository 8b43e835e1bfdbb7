"""Displays a widget so that a saved notebook still shows something once its kernel has gone."""

from typing import Any
from uuid import uuid4

from IPython.display import DisplayHandle, display

from react_agent.views.html import render

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class SavedCopy:
    """A widget's content as plain HTML, in an output of its own below the widget.

    A notebook saves both outputs. The widget must put `hiding_style` in its page, so that the copy
    is hidden for as long as the widget is live.
    """

    def __init__(self) -> None:
        self._key = uuid4().hex
        self._handle = DisplayHandle()
        self.is_displayed = False
        # A variable, because it is inherited even where a notebook isolates its outputs' styles.
        self.hiding_style = f":root {{ --ra-saved-{self._key}: none; }}"

    def display(self, widget: Any, html: str, text: str) -> None:
        self.is_displayed = True
        display(widget_bundle(widget) | {"text/plain": ""}, raw=True)
        self._handle.display(self._bundle(html, text), raw=True)

    def update(self, html: str, text: str) -> None:
        self._handle.update(self._bundle(html, text), raw=True)

    def _bundle(self, html: str, text: str) -> dict[str, str]:
        return {"text/html": render("saved.html", html=html, key=self._key), "text/plain": text}


def widget_bundle(widget: Any) -> dict[str, Any]:
    """The part of a MIME bundle that shows the widget."""
    return {WIDGET_VIEW: widget._repr_mimebundle_()[0][WIDGET_VIEW]}
