"""Scores ReActExecutor and LangChain's stock ReAct agent on the same model, tools and tasks.

Run: python benchmarks/accuracy.py [--set NAME] [--agent ours] [--model NAME]
"""

import argparse
import re
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.prompts import PromptTemplate
from langchain_core.tools import BaseTool, StructuredTool
from pydantic import create_model

from react_agent import ReActExecutor, calculator, load_model

TASKS = Path(__file__).with_name("accuracy_tasks.toml")
TARGET = 0.8
# Bounded by work rather than by the clock, so that a busy machine does not change the scores.
MAX_TOKENS = 100
OPTIONS: dict[str, Any] = {"max_iterations": 4, "return_intermediate_steps": True}
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")

CLASSIC_PROMPT = """Answer the question as well as you can. These tools are available:

{tools}

Write in this format:

Question: the question to answer
Thought: what to do next
Action: the tool to use, one of [{tool_names}]
Action Input: the tool's input
Observation: the tool's result
... (Thought, Action, Action Input and Observation may repeat)
Thought: I know the final answer now
Final Answer: the answer to the question

Begin!

Question: {input}
Thought:{agent_scratchpad}"""


@dataclass(frozen=True)
class Task:
    """A question and its answer: a name, a number, or a list of them that must all be given."""

    kind: str
    question: str
    answer: str | int | list[str | int]

    def accepts(self, output: str) -> bool:
        """Whether every name is there as a word, and the output's last numbers are the answer."""
        parts = self.answer if isinstance(self.answer, list) else [self.answer]
        names = [part for part in parts if isinstance(part, str)]
        numbers = [part for part in parts if isinstance(part, int)]
        given = [float(number.replace(",", "")) for number in NUMBER.findall(output)]
        if numbers and given[-len(numbers) :] != numbers:
            return False
        return all(re.search(rf"\b{name}\b", output) for name in names)


def lookup_tool(task_set: dict[str, Any]) -> BaseTool:
    """The user's tool of a task set, which knows one entry for each name."""

    def look_up(*args: str, **kwargs: str) -> str:
        (query,) = (*args, *kwargs.values())
        facts = task_set["facts"]
        entries = (entry for name, entry in facts.items() if name.lower() in query.lower())
        return str(next(entries, f"There is no entry for {query!r}."))

    fields: dict[str, Any] = {task_set["argument"]: (str, ...)}
    return StructuredTool(
        name=task_set["tool"],
        description=task_set["description"],
        args_schema=create_model("Query", **fields),
        func=look_up,
    )


def ours(llm: BaseChatModel, tools: Sequence[BaseTool]) -> AgentExecutor:
    """Our planner and loop, with their defaults."""
    return ReActExecutor.from_llm(llm, tools, **OPTIONS)


def stock(llm: BaseChatModel, tools: Sequence[BaseTool]) -> AgentExecutor:
    """LangChain's ReAct agent and loop, with the classic single-string prompt."""
    agent = create_react_agent(llm, tools, PromptTemplate.from_template(CLASSIC_PROMPT))
    return AgentExecutor(agent=agent, tools=tools, handle_parsing_errors=True, **OPTIONS)


AGENTS: dict[str, Callable[..., AgentExecutor]] = {"ours": ours, "stock": stock}


def only_quotes(result: dict[str, Any]) -> bool:
    """Whether the output is forced or repeats a whole look-up, and so picks out no answer."""
    record = getattr(result, "record", None)
    entries = [seen for action, seen in result["intermediate_steps"] if action.tool != "calculator"]
    forced = record is not None and record.answer_source == "forced"
    return forced or any(entry in result["output"] for entry in entries)


def score(executor: AgentExecutor, tasks: Sequence[Task]) -> Counter[str]:
    """The number of right answers of each kind. Each answer is shown on standard error."""
    right: Counter[str] = Counter()
    for task in tasks:
        result = executor.invoke({"input": task.question})
        passed = task.accepts(result["output"]) and not only_quotes(result)
        right[task.kind] += passed
        verdict = "right" if passed else "WRONG"
        print(f"{verdict}  {task.question} -> {result['output']!r}", file=sys.stderr)
    return right


def main() -> int:
    """Print each agent's score. The exit status is 1 if ours misses the target."""
    parser = argparse.ArgumentParser(description=__doc__)
    task_sets = tomllib.loads(TASKS.read_text("utf-8"))
    parser.add_argument("--set", choices=task_sets, default="farms", help="the others tune")
    parser.add_argument("--agent", choices=AGENTS, help="default: both")
    parser.add_argument("--model", default="local")
    options = parser.parse_args()

    task_set = task_sets[options.set]
    tasks = [Task(**task) for task in task_set["tasks"]]
    tools = [calculator, lookup_tool(task_set)]
    llm = load_model(options.model, max_tokens=MAX_TOKENS)
    missed = False
    for name in [options.agent] if options.agent else AGENTS:
        started = time.monotonic()
        right = score(AGENTS[name](llm, tools), tasks)
        pace = (time.monotonic() - started) / len(tasks)
        print(f"{name}: {right.total()} of {len(tasks)} right, {pace:.0f} s a task")
        for kind, count in Counter(task.kind for task in tasks).items():
            print(f"  {kind}: {right[kind]} of {count}", flush=True)
        missed |= name == "ours" and right.total() < TARGET * len(tasks)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
