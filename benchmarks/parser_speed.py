"""Score the parser beside LangChain's, and time it on replies built to be slow.

Run: python benchmarks/parser_speed.py
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from langchain_classic.agents.output_parsers import ReActSingleInputOutputParser
from langchain_core.agents import AgentFinish
from langchain_core.exceptions import OutputParserException

from react_agent.parsing import ReActOutputParser, closing_answer, split_confidence, thought_of

CASES = Path(__file__).parents[1] / "tests/parsing/parser_cases.jsonl"
OPENINGS = [
    "", "```\n", "Action: ", "Action: search(", "Action: search\nAction Input: ",
    "Action: get_weather\nAction Input: {'a': [", 'Action: get_weather\nAction Input: {"a": [',
    "Action: get_weather\nAction Input: {'a': '", "Action: search\nAction Input:\n ",
    "Final Answer: x\n", "Confidence: ",
]  # fmt: skip
FILLERS = [
    *" \n{[(\"'`*#\\1a“\x00", " \n", "a\n", "1,", "[],", "()", '\\"', "\\n", ' "a', "a'a", ",a",
    "```\n", "```a\n", ": ```", "<think>", "</think>", "<think></think>", "Action:", "Action:\n",
    "Action: a\n", "思考:", "思考:\n", "Question:\n", "Final Answer:\n", "Confidence: x\n", '{"a":',
    '{"action":\n', "Thought:\n{'name': [" + "1," * 990 + "]}\n", "Action: a(" + "1," * 990 + "\n",
]  # fmt: skip


def search(query: str) -> None: ...
def calculator(expression: str) -> None: ...
def python(code: str) -> None: ...
def get_weather(city: str, days: int = 1, hourly: bool = False) -> None: ...


def is_right(parse: Callable[[str], Any], case: dict[str, Any]) -> bool:
    """Whether `parse` gives the step that a case expects, or fails where it should."""
    expect = case["expect"]
    try:
        step = parse(case["text"])
    except OutputParserException:
        return expect["type"] == "error"
    if isinstance(step, AgentFinish):
        return step.return_values["output"] == expect.get("output")
    tool_input = step.tool_input
    if isinstance(tool_input, str) and isinstance(expect.get("input"), dict):
        with suppress(ValueError):  # stock never decodes, so credit it with valid JSON
            tool_input = json.loads(tool_input)
    return (step.tool, tool_input) == (expect.get("tool"), expect.get("input"))


def seconds(read: Callable[[str], Any], text: str) -> float:
    """The CPU time of one call, which other programs on the machine do not inflate."""
    start = time.process_time()
    with suppress(OutputParserException):
        read(text)
    return time.process_time() - start


def reply(opening: str, filler: str, size: int) -> str:
    """A reply of `size` characters. The last one keeps blank fillers from being stripped."""
    return (opening + filler * (size // len(filler) + 1))[: size - 1] + "."


def main() -> None:
    """Print the scores, the usual time and the worst times."""
    parse = ReActOutputParser(tools=[search, calculator, python, get_weather]).parse
    cases = [json.loads(line) for line in CASES.read_text(encoding="utf-8").splitlines()]
    for name, each in [("ours", parse), ("stock", ReActSingleInputOutputParser().parse)]:
        print(f"{name}: {sum(is_right(each, case) for case in cases)} of {len(cases)} cases")
    usual = sorted(seconds(parse, case["text"]) for case in cases * 20)
    print(f"median case: {usual[len(usual) // 2] * 1e6:.0f} µs")

    shapes = list(product(OPENINGS, FILLERS))
    for read in (parse, closing_answer, split_confidence, thought_of):
        worst, shape = max((seconds(read, reply(*shape, 2**16)), shape) for shape in shapes)
        print(
            f"{read.__name__}: worst of {len(shapes)} replies of 64 kB: {worst * 1e3:.0f} ms; "
            f"that one at 1 MB: {seconds(read, reply(*shape, 2**20)) * 1e3:.0f} ms; {shape!r:.80}"
        )


if __name__ == "__main__":
    main()
