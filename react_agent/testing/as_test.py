"""Writes a recorded run as a pytest file, and gives that file what it imports."""

from dataclasses import replace
from pathlib import Path
from pprint import pformat
from textwrap import indent
from typing import Any

from langchain_classic.agents.agent import RunnableAgent
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool

from react_agent.documents import from_document, to_document
from react_agent.errors import SetupError
from react_agent.execution.closing import without_notice
from react_agent.execution.executor import ReActExecutor
from react_agent.files import write_text
from react_agent.records import AnswerSource, Progress, RunRecord, Step, StepStatus, Stop
from react_agent.redaction import describe_error
from react_agent.serialising import jsonable
from react_agent.testing.replaying import StandIn, replay
from react_agent.testing.scripted import ScriptedModel

_FILE = '''\
"""Replays a recorded run. It calls no model and no tool."""

{imports}from react_agent.testing import load_record, replay, stand_in_agent


def build_agent():
    # Return your own agent here. Until you do, this tests only a stand-in that follows the record.
    return stand_in_agent(RECORD)


def test_the_run_goes_as_it_was_recorded():
{run}
    assert record.reason == {reason!r}
    calls = [(s.action.tool, s.action.tool_input, s.status) for s in record.steps if s.action]
    assert calls == (
{calls}
    )
{output}

RECORD = load_record(
{document}
)'''
_RETURNS = "    record = replay(build_agent(), RECORD).record"
_RAISES = """\
    with pytest.raises(Exception) as raised:
        replay(build_agent(), RECORD)
    record = raised.value.record"""


def load_record(document: dict[str, Any]) -> RunRecord:
    """The record in a line of an exported `.jsonl` file, or in `react-agent report RUN --json`."""
    return from_document(document)


def stand_in_agent(record: RunRecord) -> ReActExecutor:
    """An agent for `replay` that reads each reply, and stops, as the recorded agent did."""

    def decide(reply: AIMessage) -> Any:
        steps = [s for s in record.steps if s.iteration == reply.response_metadata.get("iteration")]
        if actions := [step.action for step in steps if step.action]:
            return [AgentAction(one.tool, one.tool_input, reply.text) for one in actions]
        if steps and steps[0].status is not StepStatus.ANSWER:
            note = steps[0].observation or ""
            raise OutputParserException(note, note, reply.text or " ", send_to_llm=True)
        if not (steps or reply.text):  # The closing call gave no answer.
            raise OutputParserException("")
        return AgentFinish({"output": without_notice(record.output or "")}, reply.text)

    def stop(progress: Progress) -> Stop | None:
        last = [step for step in record.steps if step.iteration == progress.iteration]
        ends_here = progress.iteration == record.iterations and not any(map(_had_effect, last))
        return Stop(record.reason, record.details) if ends_here and not record.finished else None

    calls = [s.action for s in record.steps if s.action and s.status is not StepStatus.UNUSABLE]
    direct = calls[-1].tool if record.answer_source == AnswerSource.TOOL else None
    any_arguments = {"type": "object", "properties": {}, "additionalProperties": True}
    tools = [
        StructuredTool(name=name, args_schema=any_arguments, return_direct=name == direct)
        for name in dict.fromkeys(call.tool for call in calls)
    ]
    returned = record.answer_source is not None
    chain = RunnableLambda(str) | ScriptedModel("") | RunnableLambda(decide)
    return StandIn(
        agent=RunnableAgent(runnable=chain, stream_runnable=False),
        tools=tools,
        max_iterations=None,
        termination=[stop] if returned else [],
        early_stopping_method="generate",
        require_approval=[tool.name for tool in tools],
        fallback=record.output,
        handle_parsing_errors=returned or record.reason != "parse_error",
        handle_tool_errors=returned,
        handle_model_errors=returned,
    )


def _had_effect(step: Step) -> bool:
    return step.observation is not None or step.note is not None


def write_test(record: RunRecord, path: Path) -> None:
    """Write the file, with the record's secrets masked. Raises `SetupError` if it would fail."""
    if path.suffix != ".py" or path.exists():
        raise SetupError(f"Cannot write {path}: name a .py file that does not exist yet.")
    document = jsonable(to_document(replace(record, references={}, pending=())))
    record = load_record(document)
    raised = record.answer_source is None and record.reason != "cancelled"
    _check(record)
    output = ""
    if record.answer_source == AnswerSource.GENERATED:
        output = f"    assert record.output.startswith({without_notice(record.output or '')!r})\n"
    elif record.answer_source in (AnswerSource.MODEL, AnswerSource.TOOL):
        output = f"    assert record.output == {record.output!r}\n"
    source = _FILE.format(
        imports="import pytest\n\n" if raised else "",
        run=_RAISES if raised else _RETURNS,
        reason=str(record.reason),
        calls=indent(pformat(_calls(record), width=92, sort_dicts=False), " " * 8),
        output=output,
        document=indent(pformat(document, width=96, sort_dicts=False), " " * 4),
    )
    write_text(path, [source])


def _calls(record: RunRecord) -> list[tuple[str, Any, str]]:
    return [(s.action.tool, s.action.tool_input, str(s.status)) for s in record.steps if s.action]


def _check(record: RunRecord) -> None:
    try:
        again = replay(stand_in_agent(record), record).record
    except SetupError:
        raise
    except Exception as error:
        if "record" not in vars(error):
            raise SetupError(f"This run cannot be replayed. {describe_error(error)}") from None
        again = vars(error)["record"]
    ends_alike = again.answer_source == record.answer_source or record.reason == "cancelled"
    if not (ends_alike and (again.reason, _calls(again)) == (record.reason, _calls(record))):
        raise SetupError("This run cannot be replayed: its record does not show all that it did.")
