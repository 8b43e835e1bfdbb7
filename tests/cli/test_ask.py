import json

import pytest

from react_agent.testing import action, answer
from tests.server import Reply

SUM = action("calculator", "25 * 4 + 10", "Multiply first.")


def test_it_shows_each_step_and_the_reason(cli, server):
    server.script = [SUM, answer("110", "Done.")]
    result = cli("ask", "What is 25 * 4 + 10?")
    *lines, last = result.stdout.splitlines()
    assert lines == [
        "Thought: Multiply first.",
        "Action: calculator(25 * 4 + 10)",
        "Observation: 110",
        "Thought: Done.",
        "Answer: 110",
    ]
    assert (last.split(" (")[0], result.exit_code) == ("Reason: final_answer", 0)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--max-iterations", 1], "max_iterations"),
        (["--max-execution-time", 0], "timeout"),
        (["--max-cost", 0.001], "cost"),
        (["--max-cost", 0.001, "--model", "openai:mine", "--price", "5,20"], "cost"),
        (["--max-tokens", 100], "tokens"),
        (["--max-calls", 2], "max_calls"),
        (["--preset", "quick"], "max_iterations"),
    ],
)
def test_each_limit_has_a_flag_and_an_early_stop_its_own_status(cli, server, flags, reason):
    server.script = lambda request: action("calculator", len(server.requests))
    result = cli("ask", "Count", "--json", *flags)
    assert (json.loads(result.stdout)["reason"], result.exit_code) == (reason, 3)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], "OPENAI_API_KEY"),
        (["--max-iterations", -1], "max_iterations"),
        (["--max-cost", "nan"], "max_cost"),
        (["--preset", "nope"], "quick"),
        (["--price", "cheap"], "--price"),
        (["--max-cost", 1, "--model", "openai:mine"], "--price"),
    ],
)
def test_an_error_is_one_line_that_names_the_fix(cli, server, flags, named):
    server.script = [Reply("Bad key test-key-123456", status=401)]
    result = cli("ask", "Why?", "--json", *flags)
    (line,) = result.stderr.splitlines()
    assert (named in line, "test-key" in line) == (True, False)
    assert (result.stdout, result.exit_code) == ("", 1)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_escape_codes_and_markup_stay_text(cli, server, flags):
    nasty = "\x1b[2J\x9b[bold]x[/nope]"
    server.script = [action("calculator", nasty, nasty), answer(nasty)]
    shown = cli("ask", "Why?", *flags).stdout
    assert not {"\x1b", "\x9b"} & set(shown)
    assert "[bold]x[/nope]" in shown


def test_the_answer_is_printed_with_its_real_text(cli, server, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "tok_9fK2mQ7xLp41ZzR8")
    server.script = [answer("tok_9fK2mQ7xLp41ZzR8")] * 2
    assert json.loads(cli("ask", "Which?", "--json").stdout)["output"] == "tok_9fK2mQ7xLp41ZzR8"
    assert "Answer: tok_9fK2mQ7xLp41ZzR8" in cli("ask", "Which?").stdout
