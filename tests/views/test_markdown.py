import re
from html import unescape

import pytest

from react_agent.views.markdown import markdown


def test_lists_tables_code_and_links_are_rendered():
    html = markdown("- **a**\n\n| b |\n|---|\n| `c` |\n\n[d](https://example.com)")
    for part in ("<li><strong>a", "<td><code>c", 'href="https://example.com" target="_blank"'):
        assert part in html


@pytest.mark.parametrize(
    "text",
    [
        *("2*3*4", "2**3**2", "(1+2)*3*(4+5)", "x**2 + y**2", "2 * 3 * 4", "α*β*γ", "a *2* b"),
        *("__init__.py", "__main__", "_private_", "f(*args, **kwargs)", "COUNT(*), MAX(*)"),
        *("*.py and *.txt", "src/**/*.py", "test_* or *_test", "a/*/b/* c", "handlers[0](event)"),
        *(r"C:\Users\_me\.config\*", r"\\server\share", r"\d+\.\d+", "C:\\dir\\\nD:\\"),
        *("[ref]: https://example.com", "[1]: Smith", "a &lt; b &copy;", "sum\n===\n5"),
        *("10\n- 3\n+ 2.5\n* 4", "> 5 kg", ">= 18", ">>> x", "42."),
    ],
)
def test_arithmetic_names_and_paths_read_as_they_were_written(text):
    html = str(markdown(text))
    assert set(re.findall(r"<(\w+)", html)) <= {"div", "p", "br"}
    assert unescape(re.sub("<.*?>", "", html)).strip() == text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("It is **42**.", "<strong>42</strong>."),
        ("(*very* **2*3**)", "(<em>very</em> <strong>2*3</strong>)"),
        ("**Total:** 5", "<strong>Total:</strong> 5"),
        ("**Ada**'s ***all***", "<strong>Ada</strong>'s <em><strong>all"),
        ("这是**重点**内容", "<strong>重点</strong>"),
        ("**`a`**", "<strong><code>a"),
        ("- 3 apples", "<li>3 apples"),
        ("> Said", "<blockquote>"),
        ("1. a\n5. b", '<li value="5">b'),
    ],
)
def test_what_is_meant_as_markdown_is_rendered(text, html):
    assert html in markdown(text)


@pytest.mark.parametrize("padding", ["", "x" * 60_000], ids=["short", "long"])
def test_nothing_in_it_runs_or_loads(padding):
    html = markdown(
        "<script>a</script> <img src=x> ![b](http://127.0.0.1/b.png) [c](javascript:d) \x1b"
        + padding
    )
    assert "&lt;script&gt;" in html
    assert not any(part in html for part in ("<script", "<img", 'href="javascript', "\x1b"))
