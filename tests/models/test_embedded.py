import asyncio
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import openai
import psutil
import pytest
from langchain_core.exceptions import ContextOverflowError

from react_agent import ReActExecutor, calculator, load_model
from react_agent.settings import load_settings

pytestmark = pytest.mark.real_model

SMALL = "local:135M"
QUESTION = "What is the capital of France?"


@pytest.fixture
def model():
    return load_model(SMALL, max_tokens=12)


def test_an_agent_solves_a_sum_with_a_real_calculator_call():
    agent = ReActExecutor.from_llm(load_model("local:360M"), [calculator], max_iterations=3)
    # A model this small follows the protocol only when the question resembles an example.
    question = "Four boxes weigh 25 kg each, and their pallet weighs 10 kg. How heavy is it all?"
    result = agent.invoke({"input": question})
    assert result.record.steps[0].observation == "110"
    assert "110" in result["output"]
    assert result.record.reason == "final_answer"


def get_weather(city: str) -> str:
    """Current weather in a city."""
    return "Sunny"


def test_a_grammar_holds_even_the_smallest_model_to_the_text_protocol(model):
    agent = ReActExecutor.from_llm(model, [calculator], examples=[], early_stopping_method="force")
    reply = agent.invoke("Write a poem.", max_iterations=1).record.steps[0].reply
    assert reply.startswith(("Thought: ", "Action: ", "Final Answer:", "Confidence: "))


@pytest.mark.parametrize("stream", [False, True])
def test_it_returns_native_tool_calls(stream):
    # A model this small must be told to call a tool.
    model = load_model("local:360M", max_tokens=60, model_kwargs={"parallel_tool_calls": False})
    bound = model.bind_tools([get_weather], tool_choice="required")
    example = {"name": "get_weather", "args": {"city": "Rome"}, "id": "1"}
    turns = [
        ("user", "What is the weather in Rome?"),
        {"role": "assistant", "content": "", "tool_calls": [example]},
        {"role": "tool", "content": "Rain", "tool_call_id": "1"},
        ("user", "What is the weather in Oslo?"),
    ]
    (call,) = bound.invoke(turns, stream=stream).tool_calls
    assert (call["name"], call["args"]) == ("get_weather", {"city": "Oslo"})


def test_any_gguf_on_the_hub_is_downloaded_once(model, tmp_path, monkeypatch):
    source, requests = load_settings().cache_dir / "models/SmolLM2-135M-Instruct.gguf", []

    def hub(repo, name, *, local_dir):
        requests.append((repo, name))
        local_dir.mkdir()
        return shutil.copy(source, local_dir / Path(name).name)

    monkeypatch.setattr("react_agent.models.download.hf_hub_download", hub)
    monkeypatch.setenv("REACT_AGENT_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        loaded = load_model("local:org/repo:q8/tiny.gguf", max_tokens=12)
    assert "Paris" in loaded.invoke(QUESTION).text
    assert (loaded.model_name, requests) == ("local:tiny", [("org/repo", "q8/tiny.gguf")])


def test_it_answers_under_its_local_name_and_prints_nothing(model, capfd):
    reply = model.invoke(QUESTION)
    assert "Paris" in reply.text
    assert reply.response_metadata["model_name"] == "local:SmolLM2-135M-Instruct"
    assert model.profile == {"max_input_tokens": 4096, "max_output_tokens": 12}
    assert capfd.readouterr() == ("", "")


def test_a_second_load_reuses_the_server_and_ignores_openai_and_proxy_settings(model, dead_url):
    for name in ("OPENAI_BASE_URL", "OPENAI_PROXY", "http_proxy", "ALL_PROXY"):
        os.environ[name] = dead_url
    os.environ.update(OPENAI_API_KEY="other", no_proxy="", NO_PROXY="")
    again = load_model(SMALL, max_tokens=12)
    assert again.openai_api_base == model.openai_api_base
    assert "Paris" in again.invoke(QUESTION).text


def test_the_server_refuses_another_key():
    with pytest.raises(openai.AuthenticationError):
        load_model(SMALL, api_key="guess").invoke(QUESTION)


def test_prompts_that_take_turns_both_stay_cached(model):
    first, second = "Count the sheep. " * 20, "Name a colour. " * 20
    model.invoke(first)
    model.invoke(second)
    usage = model.invoke(first, stream=True).usage_metadata
    assert usage["input_token_details"]["cache_read"] > 0.9 * usage["input_tokens"]


def test_it_serves_one_event_loop_after_another(model):
    assert all("Paris" in asyncio.run(model.ainvoke(QUESTION)).text for _ in range(2))


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_over_the_window_raises_context_overflow(model, stream):
    with pytest.raises(ContextOverflowError, match="REACT_AGENT_CONTEXT_SIZE"):
        model.invoke("word " * 5000, stream=stream)
    with pytest.raises(ContextOverflowError):
        asyncio.run(model.ainvoke("word " * 5000, stream=stream))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_cached_model_loads_offline_and_its_server_ends_with_the_program(model, ending):
    program = f"""
import signal
from react_agent.models import load_model
signal.signal(signal.SIGINT, signal.default_int_handler)
for chunk in load_model({SMALL!r}, max_tokens=4000, extra_body={{"ignore_eos": True}}).stream("Go"):
    print("token", flush=True)
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, env=offline
    ) as p:
        assert p.stdout.readline() == b"token\n"
        (server,) = psutil.Process(p.pid).children()
        p.send_signal(ending)
        assert p.wait(timeout=60) == -ending
    assert has_ended(server)


def has_ended(process):
    """A container's first process may never reap an orphan, which then stays a zombie."""
    for _ in range(600):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        psutil.wait_procs([process], timeout=0.1)
    return False
