"""A widget that a saved notebook still shows something of, once its kernel has gone."""

from importlib.resources import files
from typing import Any
from uuid import uuid4

import anywidget
import traitlets
from IPython.display import DisplayHandle, display

from react_agent.views.html import render

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def widget_script(package: str, name: str) -> str:
    """A widget's own script, after the functions that all of them share."""
    parts = files("react_agent.views") / "templates" / "notebook.js", files(package) / name
    return "\n".join(part.read_text(encoding="utf-8") for part in parts)


class NotebookWidget(anywidget.AnyWidget):
    """It has a copy in plain HTML, in an output of its own below it, which a notebook saves.

    The script must call `addHidingStyle` and `keepSavedCopy`.
    """

    key = traitlets.Unicode().tag(sync=True)
    saved_copy: Any = traitlets.Dict().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(key=uuid4().hex, **traits)
        self._copy_handle: DisplayHandle | None = None

    def mime_bundle(self) -> dict[str, Any]:
        """The part of a MIME bundle that shows the widget."""
        bundle: Any = self._repr_mimebundle_()
        return {WIDGET_VIEW: bundle[0][WIDGET_VIEW]}

    @property
    def is_displayed(self) -> bool:
        return self._copy_handle is not None

    def display(self, html: str, text: str) -> None:
        self._copy_handle = self._copy_handle or DisplayHandle()
        self._set_copy(html, text)
        display(self.mime_bundle() | {"text/plain": ""}, raw=True)
        self._copy_handle.display(self.saved_copy, raw=True)

    def update_copy(self, html: str, text: str) -> None:
        if self._copy_handle:
            self._set_copy(html, text)
            self._copy_handle.update(self.saved_copy, raw=True)

    def _set_copy(self, html: str, text: str) -> None:
        html = render("saved.html", html=html, key=self.key)
        self.saved_copy = {"text/html": html, "text/plain": text}
