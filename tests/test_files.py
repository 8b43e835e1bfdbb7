import os
import stat

import pytest

from react_agent import Chat, Preset, SetupError, Workflow, run_batch
from react_agent.files import replacing
from react_agent.testing import ScriptedModel, answer
from react_agent.tools.mcp.config import read_servers
from tests.agents import own

WRITERS = {
    "chat.json": lambda agent, path: Chat(agent).save(path),
    "runs.jsonl": lambda agent, path: agent.monitor.export(path),
    "runs.csv": lambda agent, path: agent.monitor.export(path),
    "batch.csv": lambda agent, path: run_batch(agent, ["Why?"]).write(path),
}


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("name", WRITERS)
def test_writers_keep_a_files_mode_and_write_through_a_symlink(tmp_path, name, mode):
    real, link = tmp_path / f"real-{name}", tmp_path / name
    real.touch()
    real.chmod(mode)
    link.symlink_to(real.name)
    agent = own(ScriptedModel(answer("Because")), [])
    agent.invoke("Why?")
    WRITERS[name](agent, link)
    assert (link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (True, mode)
    assert real.read_bytes()


def test_a_failed_write_is_private_and_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(SetupError, match="No space"), replacing(path) as temporary:
        temporary.write_text("half")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        raise OSError(28, "No space left")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with replacing(pipe) as path:
            path.write_text("through")
        assert (reader.read(), pipe.is_fifo()) == ("through", True)


@pytest.mark.parametrize("text", ["Use ~{<:Ky2;S{#,NpJ)l6HK!#~} here", "Is a +AGEAYgBj- b?"])
def test_ascii_is_never_taken_for_an_escaped_encoding(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    (row,) = run_batch(own(ScriptedModel(answer("No")), []), tmp_path / "a.txt")
    assert row["question"] == text


@pytest.mark.parametrize(
    ("question", "encoding"),
    [
        ("Don’t you know?", "cp1252"),
        ("Wie heißt die Straße?", "cp1252"),
        ("What is 6 × 7?", "cp1252"),
        ("Is it 25 °C?", "cp1252"),
        ("What is El Niño?", "cp1252"),
        ("Какая столица?", "cp1251"),
        ("Какая столица России? Сколько будет дважды два?", "koi8-r"),
        ("Jaká je největší řeka? Kolik žije šneků v Česku?", "iso8859-2"),
        ("日本の首都は？", "cp932"),
        ("Quelle est la capitale préférée?", "mac_roman"),
    ],
)
def test_a_short_batch_file_is_not_taken_for_a_rare_encoding(tmp_path, question, encoding):
    text = f"question,expected\n{question},x\nWhat is the capital of France?,Paris\n"
    (tmp_path / "q.csv").write_text(text, encoding, newline="\r\n")
    model = ScriptedModel(answer("x"))
    run_batch(own(model, []), tmp_path / "q.csv", concurrency=1)
    assert question in model.calls[0][-1].text


WORDS = "Réponds en français, très brièvement, à la manière d'un élève préféré"
WORKFLOW = f"""nodes:
  - {{id: start, type: start}}
  - id: write
    type: agent
    instructions: |
      {WORDS}
      Merci
  - {{id: end, type: end}}
edges: [{{from: start, to: write}}, {{from: write, to: end}}]
"""


def prompts_of_workflow(path):
    model = ScriptedModel(answer("Oui"))
    Workflow(path, model=model).run("Why?")
    return [[message.content for message in call] for call in model.calls]


SETTINGS_FILES = {
    "presets.toml": (f"# {WORDS}\n['été']\nmax_cost = 0.5\n", lambda p: Preset.load("été", p)),
    "flow.yaml": (WORKFLOW, prompts_of_workflow),
    "mcp.json": (f'{{"servers": {{ // Un\n"a": {{"command": "{WORDS}"}}\n}}}}\n', read_servers),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_a_file_saved_on_windows_gives_the_same_result(tmp_path, name, encoding):
    text, load = SETTINGS_FILES[name]
    clean, saved = tmp_path / name, tmp_path / f"windows-{name}"
    clean.write_text(text, "utf-8")
    saved.write_text(text, encoding, newline="\r\n")
    assert load(saved) == load(clean)
