"""Replies shaped like those in public bug reports. They are model-written and model-labelled."""

import json
from pathlib import Path

import pytest
from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException

from react_agent.parsing import ReActOutputParser

LINES = Path(__file__).with_name("parser_cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]

pytestmark = pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])


def outcome(parser, text):
    try:
        step = parser.parse(text)
    except OutputParserException:
        return {"type": "error"}
    if isinstance(step, AgentFinish):
        return {"type": "finish", **step.return_values}
    return {"type": "action", "tool": step.tool, "input": step.tool_input}


def test_reply_is_read_right_with_tools(parser, case):
    assert outcome(parser, case["text"]) == case["expect"]


def test_reply_is_read_right_without_tools(case):
    assert outcome(ReActOutputParser(), case["text"]) == case["expect"]


def test_wrapping_and_line_endings_change_nothing(parser, case):
    text = case["text"]
    variants = [text.replace("\n", "\r\n"), f"\ufeff \n{text}\n\n"]
    if not text.startswith(("<think>", "```")):
        variants += [f"<think>\nFinal Answer: no\n</think>\n\n{text}", f"```text\n{text}\n```"]
    assert [outcome(parser, variant) for variant in variants] == [case["expect"]] * len(variants)


def test_log_reads_as_the_same_step(parser, case):
    text = case["text"] if case["expect"]["type"] == "error" else parser.parse(case["text"]).log
    assert outcome(parser, text) == case["expect"]
