"""Plans with an agent that somebody else built, such as one from `create_react_agent`."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import Any, cast

from langchain_classic.agents import AgentExecutor
from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import HumanMessage
from langchain_core.prompt_values import ChatPromptValue, PromptValue, StringPromptValue
from langchain_core.runnables import RunnableLambda, RunnableSequence

from react_agent.execution.acting.actor import Actor
from react_agent.execution.acting.tool_calls import Toolbox
from react_agent.execution.answer_format import AnswerFormat
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.closing import Closing
from react_agent.execution.compat.actor import StockActor, StockToolbox
from react_agent.execution.compat.private import output_key, step_trimmer
from react_agent.execution.judge import Parsed
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.run import Run
from react_agent.execution.state import Reply, with_note
from react_agent.execution.text import as_text, question_text
from react_agent.parsing import split_confidence
from react_agent.providers.model import Model, is_model
from react_agent.records import Stop, StopReason
from react_agent.runtime.effects import Call, Flow


class StockAgent:
    """What can be seen from outside of an agent: its model, if it is one link of a plain chain."""

    actor_class: type[Actor] = StockActor
    answer_format: AnswerFormat | None = None

    def __init__(self, executor: AgentExecutor) -> None:
        self.agent = agent = cast(Any, executor.agent)
        self.toolbox: Toolbox = StockToolbox(executor)
        self._executor = executor
        runnable = getattr(agent, "runnable", None)
        self.links = runnable.steps if isinstance(runnable, RunnableSequence) else []
        places = [at for at, link in enumerate(self.links) if is_model(link)]
        self.at = places[0] if len(places) == 1 else None
        legacy = getattr(getattr(agent, "llm_chain", None), "llm", None)
        llm = legacy if self.at is None else self.links[self.at]
        self.model = None if llm is None else Model(llm)
        sync_function = isinstance(runnable, RunnableLambda) and not hasattr(runnable, "afunc")
        self.is_async = self.model.is_async if self.model else not sync_function

    def planner(
        self, run: Run, callbacks: RunCallbacks, inputs: dict[str, Any], history: Any, stream: Any
    ) -> Planner:
        """It takes its history from the inputs, and its answer is not streamed."""
        run.brief_judge(output_key=output_key(self._executor))
        return StockPlanner(run, callbacks, self, inputs, step_trimmer(self._executor))

    def with_model(self, *links: Any) -> Any:
        """The agent, with these links where its model was."""
        assert self.at is not None
        before, after = self.links[: self.at], self.links[self.at + 1 :]
        chain: Any = RunnableSequence(*before, *links, *after, name=self.agent.runnable.name)
        return self.agent.model_copy(update={"runnable": chain})


class StockPlanner(Planner):
    def __init__(
        self,
        run: Run,
        callbacks: RunCallbacks,
        stock: StockAgent,
        inputs: dict[str, Any],
        trim: Trim | None,
    ) -> None:
        model = None if stock.at is None else stock.model
        super().__init__(run, callbacks, model, report_usage=False)
        self._stock, self._inputs, self._trim = stock, inputs, trim
        if stock.model and not self.guarded:
            run.guard_connections(stock.model.connections)
            self._caller.unguarded_retries = stock.model.retries
        self._agent = stock.with_model(self.guarded) if self.guarded else stock.agent

    def _plan(self) -> Flow[Reply]:
        text, parsed = yield from self._ask_agent()
        return self.run.judge.parsed_reply(text, parsed, self.run.scope.meter.latest)

    def _close(self, closing: Closing) -> Flow[Reply]:
        text, parsed = yield from self._ask_agent(closing)
        return self.run.judge.closing_reply(text, self.run.scope.meter.latest, parsed=parsed)

    def _task(self) -> tuple[str, Collection[str]]:
        return question_text(self._inputs) or "", self._stock.toolbox.callers

    def forced(self, stop: Stop) -> Reply:
        owes_notice = self._closing and self._closing.notice
        if stop.reason in (StopReason.MAX_ITERATIONS, StopReason.TIMEOUT) and not owes_notice:
            # Existing programs match on this text. Those that ask for a closing call do not.
            finish: AgentFinish = self._stock.agent.return_stopped_response(
                "force", self.run.state.intermediate_steps(), **self._inputs
            )
            return Reply(finish.log, finish=finish)
        return super().forced(stop)

    def _call(self, closing: Closing | None) -> Call:
        run, stock, agent = self.run, self._stock, self._agent
        steps = run.state.shown_steps()
        steps = self._trim(steps) if self._trim else steps
        if closing:
            native = stock.model is not None and "tools" in stock.model.bound
            instruction = closing.instruction(labelled=not native)
            if self.guarded:
                agent = stock.with_model(partial(_instruct, instruction), self.guarded)
            elif steps:
                action, observation = steps[-1]
                steps = [*steps[:-1], (action, with_note(observation, instruction))]
        is_async = run.is_async and (stock.is_async or not run.scope.cancellation.bounded)
        plan = partial(
            agent.aplan if is_async else agent.plan,
            steps,
            callbacks=self.callbacks.child(is_async=is_async),
            **self._inputs,
        )
        return Call("model", plan, is_async)

    def _ask_agent(self, closing: Closing | None = None) -> Flow[tuple[str, Parsed]]:
        """The model's text, and what the agent's own parser made of it."""
        run = self.run
        try:
            parsed = yield from self._ask(partial(self._call, closing))
        except OutputParserException as error:
            parsed, log = error, error.llm_output or ""
        else:
            if not isinstance(parsed, AgentFinish):
                parsed = [parsed] if isinstance(parsed, AgentAction) else list(parsed)
            steps_read = parsed if isinstance(parsed, list) else [parsed]
            log = steps_read[0].log if steps_read else ""
        text = latest.text if (latest := run.scope.meter.latest) else log
        if run.confidence_source == "stated" and split_confidence(text)[1] is not None:
            _take_out_confidence(parsed)
        return text, parsed


def _instruct(instruction: str, prompt: Any) -> PromptValue:
    if isinstance(prompt, StringPromptValue | str):
        text = prompt if isinstance(prompt, str) else prompt.text
        return StringPromptValue(text=f"{text.rstrip()}\n{instruction}\n")
    messages = prompt.to_messages() if isinstance(prompt, PromptValue) else prompt
    return ChatPromptValue(messages=[*messages, HumanMessage(instruction)])


def _take_out_confidence(parsed: Parsed) -> None:
    """A stock parser takes the line for part of the tool's input, or of the answer."""
    for action in parsed if isinstance(parsed, list) else ():
        if isinstance(action.tool_input, str):
            action.tool_input = split_confidence(action.tool_input)[0].strip().strip('"')
    if isinstance(parsed, AgentFinish) and "output" in (values := parsed.return_values):
        values["output"] = split_confidence(as_text(values["output"]))[0].strip()
