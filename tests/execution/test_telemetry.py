import logging

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from react_agent import Price
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native

KEY = "sk-abcdefghijklmnop1234"


def test_the_outcome_reaches_the_trace_the_span_and_the_log(caplog):
    caplog.set_level(logging.INFO, "react_agent")
    model = ScriptedModel([action("echo", "a"), answer("b")])
    agent = own(model, [echo], name="support", max_iterations=1, prices={"scripted": Price(1, 2)})
    tracer = RunCollectorCallbackHandler()
    with TracerProvider().get_tracer("test").start_as_current_span("request") as span:
        record = agent.invoke("Why?", {"callbacks": [tracer]}).record
    expected = {
        "stop_reason": "max_iterations",
        "answer_source": "generated",
        "input_tokens": record.usage.input_tokens,
        "output_tokens": record.usage.output_tokens,
        "cost": float(record.usage.cost),
    }
    (root,), (line,) = tracer.traced_runs, caplog.records
    assert [child.run_type for child in root.child_runs] == ["llm", "tool", "llm"]
    for found in (root.extra["metadata"], vars(line)):
        assert expected.items() <= found.items()
    assert {f"react_agent.{k}": v for k, v in expected.items()}.items() <= dict(
        span.attributes
    ).items()
    assert 'stop_reason="max_iterations"' in line.message and record.name == "support"


def test_openinference_gives_a_tree_of_spans():
    def delegate(text: str) -> str:
        """Ask another agent."""
        return enter(own(ScriptedModel([answer("b")]), [], name="inner"))["output"]

    model = ScriptedModel([action("delegate", "a"), answer("b")])
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    try:
        enter(own(model, [delegate], name="outer", max_execution_time=60))
    finally:
        LangChainInstrumentor().uninstrument()
    spans = sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.parent and names[span.parent.span_id], span.name) for span in spans] == [
        (None, "outer"),
        ("outer", "ScriptedModel"),
        ("outer", "delegate"),
        ("delegate", "inner"),
        ("inner", "ScriptedModel"),
        ("outer", "ScriptedModel"),
    ]
    assert '"stop_reason": "final_answer"' in spans[0].attributes["metadata"]


def test_a_handled_error_keeps_its_traceback_from_the_model_and_its_keys_from_the_log(caplog):
    def broken_lookup(text: str) -> str:
        """Fail."""
        raise KeyError(KEY)

    caplog.set_level(logging.INFO, "react_agent")
    model = ScriptedModel([action("broken_lookup", "a"), answer("b")])
    step = enter(own(model, [broken_lookup])).record.steps[0]
    for text in (step.traceback, caplog.text):
        assert "in broken_lookup" in text and KEY not in text
    assert "Traceback" not in model.calls[-1][-1].text


@pytest.mark.parametrize(
    ("build", "replies"),
    [
        (own, [action("echo", "a"), "nonsense", answer("b")]),
        (own, [action("echo", "a"), action("echo", "b"), action("echo", "c"), "So far"]),
        (own, [action("echo", "a"), OSError("down")]),
        (own_native, [tool_calls(("echo", {"text": "a"}), ("echo", {"text": "b"})), "Done"]),
    ],
)
def test_a_recorded_run_can_be_replayed(build, replies):
    def outline(record):
        steps = [(step.action, step.observation, step.status) for step in record.steps]
        return record.reason, record.output, record.answer_source, steps

    record = enter(build(ScriptedModel(replies), [echo], max_iterations=3)).record
    again = enter(build(ScriptedModel.from_record(record), [echo], max_iterations=3)).record
    assert outline(again) == outline(record)
