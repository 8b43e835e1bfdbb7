import pytest

from react_agent.views.markdown import markdown


def test_lists_tables_code_and_links_are_rendered():
    html = markdown("- **a**\n\n| b |\n|---|\n| `c` |\n\n[d](https://example.com)")
    for part in ("<li><strong>a", "<td><code>c", 'href="https://example.com" target="_blank"'):
        assert part in html


@pytest.mark.parametrize("padding", ["", "x" * 60_000], ids=["short", "long"])
def test_nothing_in_it_runs_or_loads(padding):
    html = markdown(
        "<script>a</script> <img src=x> ![b](http://127.0.0.1/b.png) [c](javascript:d) \x1b"
        + padding
    )
    assert "&lt;script&gt;" in html
    assert not any(part in html for part in ("<script", "<img", 'href="javascript', "\x1b"))
