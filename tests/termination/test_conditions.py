import math
import re

import pytest
from langchain_core.callbacks import BaseCallbackHandler

from react_agent import (
    CallBasedTermination,
    Condition,
    ConfidenceBasedTermination,
    ContentBasedTermination,
    CostBasedTermination,
    MaxIterationsCallback,
    Price,
    RepetitionTermination,
    ResourceBasedTermination,
    SetupError,
    Stop,
    TimeoutCallback,
    TokenBasedTermination,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own, reasons, stock
from tests.server import Reply

STEPS = [action("echo", n) for n in range(20)]
both_kinds = pytest.mark.parametrize("build", [own, stock])


def run(build, replies, *conditions, **options):
    options.setdefault("early_stopping_method", "force")
    return enter(build(ScriptedModel(replies), [echo], termination=conditions, **options)).record


def saw_two(progress):
    return any(step.observation == "2" for step in progress.steps)


@both_kinds
def test_true_stops_with_the_conditions_name(build):
    record = run(build, STEPS, saw_two)
    assert (record.reason, record.iterations) == ("saw_two", 3)


@both_kinds
@pytest.mark.parametrize("place", ["termination", "callbacks"])
def test_any_object_may_name_its_own_reason(build, place):
    class Mine:
        def should_terminate(self, progress):
            return (
                Stop("mine", {"at": progress.iteration}) if "Input: 1" in progress.reply else None
            )

    given = {place: [Mine()]}
    record = enter(build(ScriptedModel(STEPS), [echo], **given)).record
    assert (record.reason, record.details, record.usage.tool_calls) == ("mine", {"at": 2}, 1)


def test_conditions_combine():
    thinking = ContentBasedTermination(["thought"])
    assert run(own, STEPS, saw_two | thinking).iterations == 1
    both = run(own, STEPS, thinking & saw_two)
    assert (both.iterations, set(both.details)) == (3, {"content", "saw_two"})


def test_a_cap_joined_by_or_is_still_enforced_ahead():
    assert run(own, STEPS, saw_two | CallBasedTermination(max_model_calls=2)).iterations == 2


@both_kinds
def test_a_condition_that_raises_is_recorded_and_propagates(build):
    agent = build(ScriptedModel(STEPS), [echo], termination=[lambda progress: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        enter(agent)
    assert reasons(agent) == ["condition_error"]


async def never(progress):
    return False


async def never_yields(progress):
    yield False


class AsyncCondition(Condition):
    should_terminate = staticmethod(never)


class AsyncAdvice(RepetitionTermination):
    advise = staticmethod(never)


class AsyncCallable:
    __call__ = staticmethod(never)


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    "condition",
    [
        lambda progress: never(progress),
        never_yields,
        AsyncCondition(),
        AsyncAdvice(),
        AsyncCallable(),
        MaxIterationsCallback(0) & (lambda progress: never(progress)),
        ConfidenceBasedTermination(source=never),
    ],
)
def test_a_condition_that_returns_something_to_await_is_an_error(condition, entry):
    agent = own(ScriptedModel(STEPS), [echo], termination=[condition])
    with pytest.raises(SetupError, match=r"The condition \S+ is async"):
        enter(agent, entry)
    assert reasons(agent) == ["condition_error"]


def test_an_async_def_is_refused_before_any_model_call():
    with pytest.raises(ValueError, match="not async"):
        own(ScriptedModel(STEPS), [echo], termination=[never])


@pytest.mark.parametrize("value", [-1, math.nan, "3"])
@pytest.mark.parametrize(
    "kind",
    [
        CostBasedTermination,
        TokenBasedTermination,
        CallBasedTermination,
        ConfidenceBasedTermination,
        RepetitionTermination,
        ResourceBasedTermination,
        MaxIterationsCallback,
        TimeoutCallback,
        lambda value: Price(value, 1),
    ],
)
def test_nonsense_limits_are_refused(kind, value):
    with pytest.raises(ValueError, match="must be"):
        kind(value)


@both_kinds
@pytest.mark.parametrize(("given", "limit", "warned_at"), [(None, 10, 8), (5, 5, 4), (50, 10, 8)])
def test_the_tighter_iteration_limit_wins_and_warns_once(build, given, limit, warned_at, caplog):
    callbacks = [BaseCallbackHandler(), MaxIterationsCallback(given)]
    record = run(build, STEPS, callbacks=callbacks, max_iterations=10)
    assert (record.reason, record.usage.tool_calls) == ("max_iterations", limit)
    assert caplog.messages == [f"The run is at iteration {warned_at} of at most {limit}."]


def test_conditions_work_in_a_calls_own_callbacks():
    agent = own(ScriptedModel(STEPS), [echo])
    assert agent.invoke("Why?", {"callbacks": [MaxIterationsCallback(2)]}).record.iterations == 2
    assert agent.invoke("Why?", {"callbacks": [lambda p: True]}).record.iterations == 1


@both_kinds
@pytest.mark.parametrize("words", ["I don’t know.", "我不知道", "抱歉，无法回答", "信息不足。"])
def test_giving_up_keeps_the_models_words(build, words):
    record = run(build, [answer(words)], ContentBasedTermination())
    assert (record.reason, record.output, record.answer_source) == ("content", words, "model")


@both_kinds
def test_default_phrases_spare_tool_calls_observations_and_real_answers(build):
    replies = [action("echo", "I don't know", "I don't know yet."), answer("4", "I give up, so:")]
    assert run(build, replies, ContentBasedTermination()).reason == "final_answer"


@pytest.mark.parametrize("keywords", ["drop (table)", [re.compile(r"DROP \(\w+\)")]])
def test_the_users_keywords_match_anywhere_in_a_reply(keywords):
    record = run(own, [action("echo", "DROP (TABLE)")], ContentBasedTermination(keywords))
    assert (record.reason, record.usage.tool_calls) == ("content", 0)


@both_kinds
@pytest.mark.parametrize(("stated", "fires"), [("0.99", True), ("99%", True), ("0.95", False)])
def test_confidence_strictly_above_the_threshold_skips_the_action(build, stated, fires):
    replies = [f"{action('echo', 'a')}\nConfidence: {stated}", answer("b") + "\nConfidence: 1.0"]
    record = run(build, replies, ConfidenceBasedTermination(), early_stopping_method="generate")
    assert record.output == ("b\n\nNote: A call to echo was not run." if fires else "b")
    assert record.reason == ("confidence" if fires else "final_answer")
    assert record.steps[0].observation == (None if fires else "a")
    assert record.confidence == (0.99 if fires else 1.0)


def test_from_llm_asks_for_confidence_only_when_it_is_needed():
    for conditions in ([], [ConfidenceBasedTermination()]):
        model = ScriptedModel([action("echo", "a"), answer("b")])
        assert enter(own(model, [echo], termination=conditions)).record.reason == "final_answer"
        assert ("Confidence:" in model.calls[0][0].text) == bool(conditions)


@both_kinds
def test_confidence_may_come_from_logprobs_or_a_function(build, server):
    server.script = [Reply(STEPS[0], logprob=-1), Reply(STEPS[1], logprob=-0.01)]
    condition = ConfidenceBasedTermination(source="logprobs")
    record = enter(build(server.model(), [echo], termination=[condition])).record
    assert (record.reason, round(record.confidence, 2)) == ("confidence", 0.99)
    mine = ConfidenceBasedTermination(0.5, source=lambda progress: progress.iteration / 5)
    assert run(build, STEPS, mine).iterations == 3


@both_kinds
def test_a_repeat_is_pointed_out_and_then_stopped(build):
    model = ScriptedModel([action("echo", text) for text in "abbabd"])
    conditions = [] if build is own else [RepetitionTermination()]
    record = enter(
        build(model, [echo], termination=conditions, early_stopping_method="force")
    ).record
    assert (record.reason, record.iterations) == ("repetition", 5)
    assert ["same call" in call[-1].text[-130:] for call in model.calls[:4]] == [0, 0, 0, 1]
    assert record.steps[2].observation == "b"


def test_polling_whose_result_changes_is_no_repeat():
    states = iter(["10%", "50%", "90%", "done"])

    def poll() -> str:
        """The job's state."""
        return next(states)

    model = ScriptedModel([*[action("poll")] * 4, answer("done")])
    assert enter(own(model, [poll])).record.reason == "final_answer"


def test_the_repetition_guard_can_be_off_and_ignores_unusable_replies():
    assert run(own, STEPS[:1], repetition_guard=False).reason == "max_iterations"
    assert run(own, ["Hmm."], max_parse_errors=None).reason == "max_iterations"


@pytest.mark.parametrize("limit", [{"max_memory_mb": 1}, {"max_cpu_seconds": 0}])
def test_resources(limit):
    assert run(own, STEPS, ResourceBasedTermination(**limit)).reason == "resources"
    assert run(own, STEPS, ResourceBasedTermination(10**6, 10**6)).reason == "max_iterations"
