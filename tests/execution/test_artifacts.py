import asyncio
import io
import json
import re
from base64 import b64encode
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from PIL import Image
from rich.console import Console

from react_agent import Chat, TerminationMiddleware, TerminationMonitor, guard
from react_agent.artifacts import Picture, Table, table_of
from react_agent.execution import previews
from react_agent.testing import ScriptedModel, tool_calls
from react_agent.views.terminal import print_run
from tests.agents import echo, own_native, stock_native

KEY = "sk-" + "a1B2" * 8
MARKUP = "<img src=x>[red]\x1b[2J"
FRAME = pd.DataFrame({"<b>": [MARKUP, KEY], "n": [1, 2]})
PREVIEW = Table(("<b>", "n"), ((MARKUP, "1"), ("[redacted]", "2")))
Image.new("RGB", (2, 2)).save(_file := io.BytesIO(), "png")
PNG = _file.getvalue()


@pytest.fixture(autouse=True)
def _no_open_figures():
    yield
    plt.close("all")


def with_middleware(model, tools):
    return guard(create_agent(model, tools, middleware=[TerminationMiddleware()]))


def agent_making(make, build=own_native, **options):
    def work() -> object:
        """Work."""
        return make()

    return build(ScriptedModel([tool_calls(("work", {})), "Done."]), [work], **options)


def new_axes():
    return plt.figure(figsize=(1, 1)).add_axes((0, 0, 1, 1), xticks=[], yticks=[])


def draws_and_returns_text():
    new_axes()
    return "Drawn."


@pytest.mark.parametrize("build", [own_native, stock_native, with_middleware])
@pytest.mark.parametrize(
    ("make", "kinds"),
    [
        (lambda: FRAME, [Table]),
        (lambda: {"table": FRAME.n, "plot": new_axes().figure}, [Table, Picture]),
        (new_axes, [Picture]),
        (draws_and_returns_text, [Picture]),
        (lambda: PNG, [Picture]),
        (lambda: Image.new("RGB", (2, 2)), [Picture]),
        (
            lambda: [{"type": "image", "base64": b64encode(PNG).decode(), "mime_type": "a/b"}],
            [Picture],
        ),
        (lambda: {"type": "image", "url": "http://127.0.0.1:1/a.png"}, []),
        (lambda: [b"plain", {"a": 1}], []),
    ],
)
def test_tables_figures_and_images_become_artifacts(build, make, kinds):
    result = Chat(agent_making(make, build)).send("Go")
    assert [type(one) for one in result.record.previews] == kinds
    assert len(result.artifacts) == len(kinds)


@pytest.mark.parametrize("build", [own_native, with_middleware])
async def test_each_call_gets_only_the_figures_that_it_drew(build):
    both = asyncio.Barrier(2)

    async def draw(title: str) -> str:
        """Draw."""
        await both.wait()
        new_axes().figure.set_label(title)
        await both.wait()
        return "Drawn."

    new_axes()
    model = ScriptedModel([tool_calls(("draw", {"title": "a"}), ("draw", {"title": "b"})), "Done."])
    steps = (await Chat(build(model, [draw])).asend("Go")).record.steps
    assert [[one.get_label() for one in step.artifacts] for step in steps] == [["a"], ["b"], []]


def test_a_langchain_artifact_stays_whole_and_its_figure_is_shown_once():
    @tool(response_format="content_and_artifact")
    def chart() -> tuple:
        """Draw."""
        return "Drawn", {"data": FRAME, "figure": new_axes().figure}

    result = own_native(ScriptedModel([tool_calls(("chart", {})), "Done."]), [chart]).invoke("Go")
    (artifact,) = result.artifacts
    assert artifact["data"] is FRAME
    assert [type(one) for one in result.record.previews] == [Table, Picture]


def test_previews_are_stored_masked_and_shown_as_text(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        chat = Chat(agent_making(lambda: [FRAME, PNG], monitor=monitor))
        result = chat.send("Go")
        (stored,) = monitor.runs()
    chat.save(tmp_path / "chat.json")
    loaded = Chat.load(tmp_path / "chat.json", chat.executor)
    assert result.artifacts[0] is FRAME
    assert (stored.previews[0], stored.previews[1].data) == (PREVIEW, PNG)
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("*.*"))
    for html in (result._repr_html_(), loaded._repr_html_()):
        assert "<td>&lt;img src=x&gt;[red]\\x1b[2J</td>" in html
        assert re.findall(r"<img [^>]*src=\"(\w+:[^;]*)", html) == ["data:image/png"]
    print_run(Console(file=(screen := io.StringIO()), width=200), stored)
    assert re.search(r"<img src=x>\[red]\\x1b\[2J +1", screen.getvalue())
    saved = Path(re.search(r"Picture: (.*)", screen.getvalue())[1])
    assert saved.read_bytes() == PNG
    saved.unlink()


def test_a_value_that_can_also_draw_itself_is_still_read_as_text():
    class Formula:
        def __str__(self):
            return "x**2"

        def _repr_png_(self):
            return PNG

    assert agent_making(Formula).invoke("Go").record.steps[0].observation == "x**2"


def test_a_monitor_that_keeps_no_text_keeps_no_previews():
    agent = agent_making(lambda: FRAME, monitor=TerminationMonitor(store_text=False))
    assert agent.invoke("Go").record.previews == [PREVIEW]
    assert next(agent.monitor.runs()).previews == []


def test_a_durable_run_resumes_with_its_tables_and_pictures(tmp_path):
    def work() -> list:
        """Work."""
        return [FRAME, new_axes()]

    model = ScriptedModel([tool_calls(("work", {})), tool_calls(("echo", {"text": "a"})), "Done."])
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        agent = own_native(model, [work, echo], monitor=monitor, require_approval=["echo"])
        agent.invoke("Go", run_id="a")
        assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("runs.db*"))
        table, picture = agent.resume("a", True).artifacts
    assert (table.rows[1][0], picture.mime_type) == (KEY, "image/png")


def test_previews_have_a_bounded_size(monkeypatch):
    monkeypatch.setattr(previews, "MAX_PICTURE_BYTES", 10)
    wide = pd.DataFrame("x" * 5000, range(1000), range(50))
    table, picture = previews.previews_of([wide, PNG])
    assert (table.omitted, picture.base64) == ("900 more rows and 10 more columns", "")
    assert len(json.dumps(table.rows, ensure_ascii=False)) < 900_000


def test_an_index_and_levels_of_columns_are_kept():
    frame = pd.DataFrame({"day": pd.to_datetime(["2026-01-02"]), "who": ["Al"], "n": [None]})
    grouped = frame.groupby(["day", "who"]).agg({"n": ["size"]})
    assert str(table_of(grouped)) == "day,who,n size\n2026-01-02,Al,1"
    assert str(table_of(frame.iloc[:0])) == "day,who,n"
