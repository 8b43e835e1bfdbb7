"""The widget's half in the kernel: the state that the page shows, and the messages it sends."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import comm
import traitlets

from react_agent.views.html import render
from react_agent.views.notebook_widget import NotebookWidget, widget_script

_CHANNEL = "react_agent.chat"
_pages: "WeakValueDictionary[str, ChatPage]" = WeakValueDictionary()


class ChatPage(NotebookWidget):
    """The kernel owns all the state. The page never sets it, and sends whole messages instead.

    `handle` gets each message, and returns the reason if it refuses one.
    """

    _esm = widget_script(__package__, "page.js")

    markup = traitlets.Unicode().tag(sync=True)
    # These three are HTML. They are apart so that a token does not send the transcript again.
    turns = traitlets.List(traitlets.Unicode()).tag(sync=True)
    live = traitlets.List(traitlets.Unicode()).tag(sync=True)
    draft = traitlets.Unicode().tag(sync=True)
    status = traitlets.Dict().tag(sync=True)

    def __init__(self, handle: Callable[[dict[str, Any]], str | None]) -> None:
        super().__init__(markup=render("chat/widget.html"))
        self._handle = handle
        self.on_msg(lambda _widget, message, _buffers: self.receive(message))
        _pages[self.key] = self
        comm.get_comm_manager().register_target(_CHANNEL, _open_channel)

    def receive(self, message: dict[str, Any]) -> None:
        self.send({"reply_to": message["request"], "refusal": self._handle(message)})


def _open_channel(channel: Any, opening: dict[str, Any]) -> None:
    """Accept a comm that the page has put on a kernel subshell, which is free while a cell runs.

    Nothing may be sent on it, or ipykernel would route its later messages to the sender's shell.
    """
    if page := _pages.get(opening["content"]["data"]["key"]):
        channel.on_msg(lambda message: page.receive(message["content"]["data"]))
