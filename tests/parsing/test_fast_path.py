from hypothesis import given, settings
from hypothesis import strategies as st

from react_agent import ReActOutputParser
from react_agent.parsing.faults import UnusableReplyError
from react_agent.parsing.steps import read_canonical_step, read_step
from react_agent.parsing.wrapping import unwrap

PIECES = [*"a1 \t\"'{}[]():：*_,\\\x0b\u2028", "Final Answer: ", "Observ", "None", '{"text": "x"}']
lines = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def one(text: str) -> str:
    """One argument."""


def two(text: str, times: int = 1) -> str:
    """Two arguments."""


def none() -> str:
    """No argument."""


TOOLS = ReActOutputParser(tools=[one, two, none]).tool_index
LABELS = ["Final Answer: ", *(f"Action: {name}\nAction Input: " for name in TOOLS.names)]


def outcome(read, reply):
    try:
        return read(reply, TOOLS)
    except UnusableReplyError as error:
        return error.fault


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(lines, st.sampled_from(sorted(LABELS)), st.sampled_from(["a", "{", "None"]), lines)
def test_the_fast_path_agrees_with_the_full_parser(thought, label, start, rest):
    reply = f"Thought: a{thought}\n{label}{start}{rest}"
    assert outcome(read_canonical_step, reply) in (None, outcome(read_step, unwrap(reply)))


def test_a_canonical_reply_takes_the_fast_path():
    assert read_canonical_step("Action: one\nAction Input: a b", TOOLS)[:2] == ("one", "a b")
