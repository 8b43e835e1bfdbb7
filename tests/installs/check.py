"""Installs the wheel outside the checkout, with the core alone and then with one extra at a time.

The other tests have every extra installed, so they cannot notice a missing dependency. These need
a package index, so pytest collects them only when it is given this file, as `make installs` does.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from react_agent.testing import action, answer
from tests.providers.apis import APIS
from tests.providers.service import Service, Turn
from tests.server import Server, prompt_of
from tests.workflow.graphs import HUMAN, agent, line

ROOT = Path(__file__).parents[2]
PYPROJECT = ROOT / "pyproject.toml"
EXTRAS = tomllib.loads(PYPROJECT.read_text("utf-8"))["project"]["optional-dependencies"]
UV = Path(sys.executable).with_name("uv")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout + done.stderr


def calculate_then_answer(request):
    prompt = prompt_of(request)
    has_work = "calculator" in prompt and "42" not in prompt[-100:]
    return action("calculator", "6 * 7") if has_work else answer("42")


@pytest.fixture(scope="module")
def install(tmp_path_factory):
    """Makes one environment hold exactly the wheel and an extra, and returns its `bin` folder.

    The environment is reused, so that the core's bytecode is compiled only once.
    """
    folder = tmp_path_factory.mktemp("install")
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    run(UV, "venv", "--python", sys.executable, folder / "venv")
    (wheel,), programs = folder.glob("*.whl"), folder / "venv" / "bin"

    def only(*options):
        # Naming pyproject.toml makes the wheel's requirements direct ones, for --resolution.
        target = ["--python", programs / "python", "--exact", "--upgrade"]
        run(UV, "pip", "install", *target, wheel, "--requirements", PYPROJECT, *options)
        return programs

    yield only
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    Path("flow.json").write_text(json.dumps(line(agent(), HUMAN)))
    shutil.copy(Path(__file__).with_name("jobs.py"), tmp_path)


@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_each_command_runs_with_the_core_alone(install, monkeypatch, resolution):
    programs = install("--resolution", resolution)
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    with Server(calculate_then_answer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run(programs / "python", "jobs.py", "core")
    assert "Commands" in run(programs / "react-agent", "--help")


@pytest.mark.parametrize("extra", EXTRAS)
def test_each_extra_does_its_job_alone(install, request, extra):
    job = [install("--extra", extra) / "python", "jobs.py", extra]
    if extra in APIS:
        with Service(APIS[extra]) as service:
            service.script = [Turn("42")]
            run(*job, service.url)
    elif extra == "postgres":
        run(*job, request.getfixturevalue("postgres"))
    else:
        run(*job)
