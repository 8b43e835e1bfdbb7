"""Renders a model's Markdown as HTML that can run no script and load nothing.

An answer is often no Markdown at all. So whatever could also be arithmetic, a name or a path stays
as it was written: underscores, backslashes, entities, references, and stars inside a word.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_inline import StateInline, emphasis
from markupsafe import Markup

from react_agent.views.text import plain

_LONGEST_MARKDOWN = 50_000
"""Longer text is shown as it was written, since parsing it could take seconds."""

_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef"  # Chinese, Japanese and Korean.
_OPENS = re.compile(rf"""(?<![^\s(\["'“‘—~{_UNSPACED}])(\*\*+|\*(?!\d))(?![*./\\),])""")
_CLOSES = re.compile(
    rf"""(?<![/\\(])\*++(?=[.,;:!?)\]"'”’~]*+(\s|$|[—{_UNSPACED}])|['’]s\b|-[a-z]{{2}}|\]\()"""
)
_ARITHMETIC = re.compile(r">(?! )|> +[-+$]?\d|[-+*] +[-$(]*\d[\d\s.,%$()*/+=×÷-]*$|\d+[.)]\s*$")
"""A line that starts as a quote or a list item does, such as "> 5 kg", "- 3" or "42."."""
_WEB_ADDRESS = re.compile("https?://|mailto:", re.IGNORECASE)


def markdown(value: Any) -> Markup:
    """Raw HTML stays text, and an image becomes a link. `markdown.css` styles the result."""
    text = plain(value)
    if len(text) > _LONGEST_MARKDOWN:
        return Markup('<div class="ra-text">{}</div>').format(text)
    return Markup('<div class="ra-markdown">{}</div>').format(Markup(_parser().render(text)))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """`handlers[0](event)` is no link."""
        return bool(_WEB_ADDRESS.match(url))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("js-default", {"breaks": True})
    parser.disable(["image", "escape", "entity", "reference", "lheading"])
    parser.inline.ruler.at("emphasis", _emphasis)
    for name, rule, ends in [
        ("blockquote", rules_block.blockquote, ["paragraph", "blockquote", "list"]),
        ("list", rules_block.list_block, ["paragraph", "blockquote"]),
    ]:
        parser.block.ruler.at(name, partial(_unless_arithmetic, rule), {"alt": ends})
    parser.add_render_rule("link_open", _link_in_new_tab)
    parser.add_render_rule("list_item_open", _item_with_its_number)
    return parser


def _emphasis(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    opens, closes = (bool(rule.match(state.src, start)) for rule in (_OPENS, _CLOSES))
    for delimiter in state.delimiters[known:]:
        delimiter.open &= opens
        delimiter.close &= closes
    return True


def _unless_arithmetic(rule: Callable[..., bool], state: Any, line: int, *rest: Any) -> bool:
    start, end = state.bMarks[line] + state.tShift[line], state.eMarks[line]
    return not _ARITHMETIC.match(state.src, start, end) and rule(state, line, *rest)


def _link_in_new_tab(renderer: Any, tokens: Any, at: int, options: Any, env: Any) -> Any:
    tokens[at].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return renderer.renderToken(tokens, at, options, env)


def _item_with_its_number(renderer: Any, tokens: Any, at: int, options: Any, env: Any) -> Any:
    """A browser would count on from the first."""
    tokens[at].attrs |= {"value": tokens[at].info} if tokens[at].info else {}
    return renderer.renderToken(tokens, at, options, env)
