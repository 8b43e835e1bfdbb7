"""Tools as people write them, and what the model is shown of their results."""

import asyncio
import functools
import itertools
import json
from typing import Annotated

import numpy
import pandas
import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from pydantic import Field

from react_agent import CostBasedTermination, ReActExecutor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native, stock


@pytest.fixture(params=["text", "native", "async", "traced"])
def observe(request):
    """Call a tool through a run, and return the observation."""
    how = request.param

    def run(function, name, arguments, **options):
        step = action(name, arguments) if how == "text" else tool_calls((name, arguments))
        model = ScriptedModel([step, answer("done")])
        callbacks = [BaseCallbackHandler()] if how == "traced" else []
        agent = (own if how == "text" else own_native)(model, [function], **options)
        call = agent.ainvoke if how == "async" else agent.invoke
        result = call("Why?", {"callbacks": callbacks})
        return (asyncio.run(result) if how == "async" else result).record.steps[0].observation

    return run


def tag(item: str, **labels: str) -> dict:
    """Label an item."""
    return {"item": item, **labels}


def deploy(name: str, config: str) -> str:
    """Deploy."""
    return f"{name} with {config}"


def scale(factor: int, value: int, unit: str = "m") -> str:
    """Multiply."""
    return f"{factor * value} {unit}"


class Counter:
    """Add to a running total."""

    def __call__(self, amount: int) -> int:
        return 10 + amount


class Remote:
    async def __call__(self, amount: int) -> int:
        """Ask."""
        return amount + 1


def add(first: int, /, *more: int) -> int:
    """Add."""
    return first + sum(more)


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@logged
async def fetch(url: str) -> str:
    """Fetch."""
    await asyncio.sleep(0)
    return f"page {url}"


def lines(count: int):
    """Yield lines."""
    yield from (f"line {n}" for n in range(count))


async def rows(count: int):
    """Yield rows."""
    for n in range(count):
        yield {"n": n}


@pytest.mark.parametrize(
    ("function", "name", "arguments", "seen"),
    [
        (tag, "tag", {"item": "mug", "colour": "red"}, '{"item": "mug", "colour": "red"}'),
        (tool(tag), "tag", {"item": "mug", "json": "red"}, '{"item": "mug", "json": "red"}'),
        (deploy, "deploy", {"name": "web", "config": "prod"}, "web with prod"),
        (tool(deploy), "deploy", {"name": "web", "config": "prod"}, "web with prod"),
        (functools.partial(scale, 3), "scale", {"value": "4"}, "12 m"),
        (functools.partial(scale, unit="km"), "scale", {"factor": 1, "value": 2}, "2 km"),
        (
            functools.partial(scale, unit="km"),
            "scale",
            {"factor": 1, "value": 2, "unit": "x"},
            "Error: wrong arguments for scale. unit: no such argument. Use factor, value.",
        ),
        (Counter(), "Counter", {"amount": 2}, "12"),
        (Remote(), "Remote", {"amount": 2}, "3"),
        (add, "add", {"first": 1, "more": [2, "3"]}, "6"),
        (fetch, "fetch", {"url": "a"}, "page a"),
        (lines, "lines", {"count": 2}, "line 0\nline 1"),
        (tool(lines), "lines", {"count": 2}, "line 0\nline 1"),
        (rows, "rows", {"count": 2}, '[{"n": 0}, {"n": 1}]'),
    ],
)
def test_any_callable_is_a_tool(observe, function, name, arguments, seen):
    assert observe(function, name, arguments) == seen


@pytest.mark.parametrize(
    "name",
    ["callbacks", "run_manager", "args", "kwargs", "self", "schema", "model_config", "_hidden"],
)
def test_any_parameter_name_works(observe, name):
    source = f'def pick({name}: int, other: str = "b"):\n    "Pick."\n    return [{name}, other]'
    exec(source, namespace := {})
    assert observe(namespace["pick"], "pick", {name: "7"}) == '[7, "b"]'


def test_an_unusual_signature_is_described_and_checked():
    def book(config: Annotated[int, Field(gt=0, description="Seats")], **extras: bool) -> str:
        """Book."""

    model = ScriptedModel([action("book", {"config": 0}), action("book", {"config": 1, "a": 5})])
    steps = enter(own(model, [book], max_iterations=2)).record.steps
    assert "book(config: int, **others: bool): Book.\n  config: Seats" in model.calls[0][0].text
    assert "config: Input should be greater than 0" in steps[0].observation
    assert "a: Input should be a valid boolean" in steps[1].observation


def test_an_unusual_signature_takes_bare_text_from_a_stock_agent():
    model = ScriptedModel([action("tag", "mug"), answer("done")])
    assert enter(stock(model, [tag])).record.steps[0].observation == '{"item": "mug"}'


def test_an_endless_generator_is_cut_visibly_and_closed(observe):
    closed = []

    def forever(start: int):
        """Count."""
        try:
            yield from map(str, itertools.count(start))
        finally:
            closed.append(True)

    seen = observe(forever, "forever", {"start": 0})
    assert seen.startswith("0\n1\n") and seen.endswith("not read)") and len(seen) <= 20_000
    assert closed


@pytest.mark.parametrize("kind", ["generator", "async generator", "decorated"])
def test_model_calls_in_a_deferred_result_are_metered(server, kind):
    server.script, inner = ["Hello"], server.model(max_tokens=20)

    def generator(text: str):
        """Ask."""
        yield inner.invoke(text).text

    async def async_generator(text: str):
        """Ask."""
        yield (await inner.ainvoke(text)).text

    @logged
    async def decorated(text: str):
        """Ask."""
        return (await inner.ainvoke(text)).text

    chosen = locals()[kind.replace(" ", "_")]
    model = ScriptedModel([action(chosen.__name__, "x"), answer("done")], model_name="local:free")
    record = enter(own(model, [chosen], termination=CostBasedTermination(1))).record
    assert (record.steps[0].observation, record.usage.cost) == ("Hello", server.bill)


def returning(value):
    def data(query: str):
        """Get data."""
        return value

    return data


def test_a_wide_table_is_shown_whole(observe):
    table = pandas.DataFrame([{f"c{n}": f"r{row}c{n}" for n in range(30)} for row in range(70)])
    seen = observe(returning(table), "data", {"query": "x"})
    assert seen.splitlines()[0] == ",".join(table.columns)
    assert all(cell in seen for cell in table.to_numpy().flat)


@pytest.mark.parametrize(
    "value",
    [pandas.DataFrame({"n": range(10**6)}), pandas.Series(range(10**6)), numpy.arange(10**6)],
)
def test_a_long_table_is_cut_visibly(value):
    model = ScriptedModel([action("data", "x"), answer("done")])
    seen = enter(own(model, [returning(value)])).record.steps[0].observation
    assert "1500" in seen and "characters cut" in seen and " more " in seen[-30:]


def test_tables_and_arrays_inside_data_are_shown_whole():
    value = {"means": pandas.Series({"a": 1}), "all": numpy.arange(2000)}
    model = ScriptedModel([action("data", "x"), answer("done")])
    seen = json.loads(enter(own(model, [returning(value)])).record.steps[0].observation)
    assert (seen["means"], seen["all"]) == (",0\na,1", list(range(2000)))


def test_a_graph_from_create_agent_is_refused_with_a_pointer_to_the_middleware():
    with pytest.raises(ValueError, match="TerminationMiddleware"):
        ReActExecutor(agent=create_agent(ScriptedModel(["x"]), [echo]), tools=[])
