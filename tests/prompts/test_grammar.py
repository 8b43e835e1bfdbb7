import pytest
import regex
from pydantic import BaseModel

from react_agent import ReActExecutor
from react_agent.models.embedded import EmbeddedChatModel
from react_agent.prompts.grammar import ANSWER_GRAMMAR, STEP_GRAMMAR
from react_agent.testing import action, answer
from tests.agents import echo
from tests.server import Reply


class Ticket(BaseModel):
    status: str


def embedded(server):
    return EmbeddedChatModel(model="local:test", base_url=server.url, api_key="k", max_retries=0)


def grammars(server, model, **options):
    ReActExecutor.from_llm(model, [echo], max_iterations=1, **options).invoke("Why?")
    return [request.get("grammar") for request in server.requests]


def test_a_step_may_call_a_tool_and_the_closing_call_may_only_answer(server):
    server.script = [action("echo", "a"), answer("So far")]
    assert grammars(server, embedded(server)) == [STEP_GRAMMAR, ANSWER_GRAMMAR]


def test_a_typed_closing_call_has_its_schema_and_no_grammar(server):
    server.script = [action("echo", "a"), '{"status": "open"}']
    assert grammars(server, embedded(server), response_format=Ticket)[1] is None
    assert server.requests[1]["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize("options", [{"protocol": "tools"}, {"prompt": "Use {tools}."}])
def test_only_the_packaged_text_prompt_has_a_grammar(server, options):
    server.script = [answer("Because")]
    assert grammars(server, embedded(server), **options) == [None]


def test_another_providers_model_gets_none_even_as_a_fallback(server):
    server.script = [Reply(status=500), answer("Because")]
    sent, other = grammars(server, embedded(server).with_fallbacks([server.model()]))
    assert sent and other is None


def as_regex(grammar):
    """GBNF differs from a recursive regular expression only in its strings and its rules' names."""

    def convert(token):
        if token["text"] is not None:
            return f"(?:{regex.escape(token['text'].encode().decode('unicode_escape'))})"
        return f"(?&{token['rule'].replace('-', '_')})" if token["rule"] else token[0].strip()

    tokens = regex.compile(r'"(?P<text>(?:\\.|[^"])*)"|\[(?:\\.|[^]])*]|(?P<rule>[a-z][a-z-]*)| ')
    rules = (line.split(" ::= ") for line in grammar.strip().splitlines())
    groups = (f"(?P<{name.replace('-', '_')}>{tokens.sub(convert, body)})" for name, body in rules)
    return regex.compile(f"(?(DEFINE){''.join(groups)})(?&root)", regex.DOTALL)


@pytest.mark.parametrize(
    ("reply", "may_end"),
    [
        ('Thought: Add.\nAction: add\nAction Input: {"terms": [1, -2.5], "note": "a\\"b"}', True),
        ('Action: search\nAction Input: "Oslo"\n', True),
        ("Thought: I know.\n\nFinal Answer: Two\nlines", True),
        ("Thought: I know.\nAction: None needed\nFinal Answer: 4", True),
        ("Thought: I know.\nAction: Final Answer: 4", True),
        ('Action: search\nAction Input: "Oslo"\nObservation: cold', False),
        ('Action: search\nAction Input: {"q": 2+3}', False),
        ("Thought: I wonder.\n", False),
    ],
)
def test_a_step_may_end_where_a_model_wants_to_but_only_after_an_action_or_answer(reply, may_end):
    assert bool(as_regex(STEP_GRAMMAR).fullmatch(reply)) is may_end
