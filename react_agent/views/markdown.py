"""Renders a model's Markdown as HTML that can run no script and load nothing."""

from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from react_agent.views.text import plain

_LONGEST_MARKDOWN = 50_000
"""Longer text is shown as it was written, since parsing it could take seconds."""


def markdown(value: Any) -> Markup:
    """Raw HTML stays text, and an image becomes a link. `markdown.css` styles the result."""
    text = plain(value)
    if len(text) > _LONGEST_MARKDOWN:
        return Markup('<div class="ra-text">{}</div>').format(text)
    return Markup('<div class="ra-markdown">{}</div>').format(Markup(_parser().render(text)))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
    parser.add_render_rule("link_open", _link_in_new_tab)
    return parser


def _link_in_new_tab(renderer: Any, tokens: Any, at: int, options: Any, env: Any) -> Any:
    tokens[at].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return renderer.renderToken(tokens, at, options, env)
