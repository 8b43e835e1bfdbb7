import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_openai import OpenAI

from react_agent import ReActExecutor, SetupError, calculator
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from react_agent.tools.adapt import as_tools
from tests.agents import ENTRY_POINTS, echo, enter, own, own_native, reasons, stock, stock_native
from tests.server import Reply, prompt_of

SUM = action("calculator", "25 * 4 + 10")
NATIVE_SUM = tool_calls(("calculator", {"expression": "25 * 4 + 10"}))
KINDS = [(own, SUM), (stock, SUM), (own_native, NATIVE_SUM), (stock_native, NATIVE_SUM)]


def says(build, text):
    return text if build in (own_native, stock_native) else answer(text)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize(("build", "step"), KINDS)
def test_every_entry_point_answers_and_records_once(build, step, entry):
    model = ScriptedModel([step, says(build, "110")])
    agent = build(model, [calculator])
    result = enter(agent, entry)
    assert result["output"] == "110"
    assert "110" in model.calls[1][-1].text
    assert reasons(agent) == ["final_answer"]
    if entry != "run":
        record = result.record
        assert (record.iterations, record.answer_source) == (2, "model")
        assert (record.usage.model_calls, record.usage.tool_calls) == (2, 1)
        assert [step.observation for step in record.steps] == ["110", None]


def test_the_result_has_only_stocks_keys_and_survives_pickling():
    result = enter(own(ScriptedModel([answer("yes")]), []))
    assert result == {"input": "Why?", "output": "yes"}
    assert pickle.loads(pickle.dumps(result)).record == result.record


@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize(("build", "step"), KINDS)
def test_generate_makes_one_closing_call(build, step, entry):
    model = ScriptedModel([step, step, says(build, "About 110")])
    agent = build(model, [calculator], max_iterations=2, early_stopping_method="generate")
    result = enter(agent, entry)
    record = result.record
    assert result["output"] == "About 110"
    assert (record.reason, record.answer_source) == ("max_iterations", "generated")
    assert (record.iterations, len(model.calls)) == (2, 3)
    assert "cannot use any more tools" in model.calls[-1][-1].text


@pytest.mark.parametrize("build", [own_native, stock_native])
def test_the_closing_call_forbids_native_tools(build, server):
    server.script = [Reply(calls=[("echo", {"text": "a"})]), "Done"]
    agent = build(server.model(), [echo], max_iterations=1, early_stopping_method="generate")
    assert enter(agent)["output"] == "Done"
    assert [request.get("tool_choice") for request in server.requests] == [None, "none"]


@pytest.mark.parametrize(("build", "step"), KINDS)
@pytest.mark.parametrize("closing", [None, SUM, "Action: calculator", "", RuntimeError("down")])
def test_a_closing_reply_that_is_no_answer_falls_back_to_force(build, step, closing):
    model = ScriptedModel([step, step if closing is None else closing])
    result = enter(build(model, [calculator], max_iterations=1, early_stopping_method="generate"))
    assert (result.record.reason, result.record.answer_source) == ("max_iterations", "forced")
    assert result.record.closing_error
    assert "Action" not in result["output"]


@pytest.mark.parametrize("build", [own, stock])
def test_plain_prose_is_a_closing_answer(build):
    model = ScriptedModel([SUM, "It comes to 110."])
    agent = build(model, [calculator], max_iterations=1, early_stopping_method="generate")
    assert enter(agent)["output"] == "It comes to 110."


def test_an_agent_with_no_visible_model_closes_through_its_last_observation():
    def plan(inputs):
        steps = inputs["intermediate_steps"]
        if steps and "cannot use any more tools" in steps[-1][1]:
            return AgentFinish({"output": "closed"}, "")
        return AgentAction("echo", "a", "")

    agent = ReActExecutor(
        agent=RunnableLambda(plan),
        tools=as_tools(echo),
        max_iterations=2,
        early_stopping_method="generate",
        return_intermediate_steps=True,
    )
    result = enter(agent)
    assert result["output"] == "closed"
    assert [seen for _, seen in result["intermediate_steps"]] == ["a", "a"]


def test_force_makes_no_call_and_gives_the_last_observation():
    model = ScriptedModel([SUM])
    output = enter(own(model, [calculator], max_iterations=1, early_stopping_method="force"))
    assert "max_iterations" in output["output"]
    assert "110" in output["output"]
    assert len(model.calls) == 1


def test_force_keeps_a_stock_agents_own_text():
    result = enter(stock(ScriptedModel([SUM]), [calculator], max_iterations=1))
    assert result["output"] == "Agent stopped due to iteration limit or time limit."
    assert result.record.steps[-1].observation == "110"


def _doubler(messages):
    last = messages[-1].text
    if last.startswith("Observation: "):
        return answer(last.removeprefix("Observation: "))
    return action("calculator", last.removeprefix("Question: ") + " * 2")


async def test_one_executor_serves_many_threads_and_tasks():
    agent = own(ScriptedModel([_doubler], delay=0.002), [calculator], max_execution_time=60)
    questions = [{"input": str(n)} for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        threaded = pool.map(agent.invoke, questions)
        results = [*await asyncio.gather(*map(agent.ainvoke, questions)), *threaded]
    assert [result["output"] for result in results] == [str(2 * n) for n in range(40)] * 2
    assert {result.record.usage.model_calls for result in results} == {2}
    assert agent.monitor.get_termination_summary()["by_reason"] == {"final_answer": 80}


def test_a_plain_llm_gets_the_conversation_as_text():
    llm = FakeListLLM(responses=[SUM + "\n<<user>>\nObservation: 9", answer("110")])
    result = enter(own(llm, [calculator]))
    assert [step.observation for step in result.record.steps] == ["110", None]


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("Final Answer: Warm it.\nObservation: it is blue.", "Warm it.\nObservation: it is blue."),
        ("<think>\nObservation: vague\n</think>\nAction: echo\nAction Input: Bergen", "Bergen"),
        ("Action: echo\nAction Input: a = 1\nObservations = a", "a = 1\nObservations = a"),
    ],
)
def test_no_stop_word_cuts_a_right_reply(server, chat, reply, kept):
    server.script = [reply, answer("done")]
    model = server.model() if chat else OpenAI(base_url=server.url, api_key="none")
    record = enter(own(model, [echo])).record
    assert (record.steps[0].observation or record.output) == kept


def test_the_prompt_only_grows(server):
    server.script = [action("echo", "a"), action("echo", "b"), answer("c")]
    enter(own(server.model(), [echo]))
    first, second, third = (request["messages"] for request in server.requests)
    assert (second[:-2], third[:-2]) == (first, second)
    assert prompt_of(server.requests[-1]).endswith("Observation: b")


@pytest.mark.parametrize(("build", "step"), KINDS)
def test_a_stopped_run_goes_on_from_its_steps(build, step):
    model = ScriptedModel([step, says(build, "110")])
    agent = build(model, [calculator], max_iterations=1, early_stopping_method="force")
    stopped = enter(agent).record
    record = agent.invoke({"input": "Why?"}, resume=stopped).record
    assert (record.output, record.iterations, record.resumed_id) == ("110", 2, stopped.id)
    assert record.usage.tool_calls == 0
    assert "110" in model.calls[-1][-1].text


def test_a_call_written_out_is_no_native_answer():
    model = ScriptedModel([SUM, AIMessage("110")])
    assert enter(own_native(model, [calculator]))["output"] == "110"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_iterations": -1}, "max_iterations"),
        ({"max_execution_time": float("nan")}, "max_execution_time"),
        ({"tool_timeout": -2}, "tool_timeout"),
        ({"closing_time": 5, "max_execution_time": 2}, "closing_time"),
        ({"early_stopping_method": "best"}, "early_stopping_method"),
        ({"protocol": "json"}, "protocol"),
        ({"language": "fr"}, "language"),
        ({"termination": ["soon"]}, "not a condition"),
    ],
)
def test_nonsense_is_refused_when_built(options, message):
    with pytest.raises(ValueError, match=message):
        own(ScriptedModel(["x"]), [], **options)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="max_iteration"):
        own(ScriptedModel(["x"]), [], max_iteration=3)


def test_a_plain_llm_cannot_use_native_calls():
    with pytest.raises(SetupError, match="protocol='text'"):
        own_native(FakeListLLM(responses=["x"]), [echo])
