import pytest

from react_agent import Preset, SetupError
from react_agent.testing import ScriptedModel, action
from tests.agents import echo, enter, own, stock


def model():
    return ScriptedModel([action("echo", n) for n in range(20)])


@pytest.mark.parametrize("build", [own, stock])
def test_a_preset_sets_limits_and_an_argument_beats_it(build):
    record = enter(build(model(), [echo], preset="quick")).record
    assert (record.iterations, record.preset) == (3, "quick")
    assert enter(build(model(), [echo], preset="quick", max_iterations=5)).record.iterations == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("table", ["cheap", "presets.Cheap"])
def test_users_define_their_own(tmp_path, monkeypatch, encoding, table):
    monkeypatch.chdir(tmp_path)
    text = f"# Für später\r\n[{table}]\r\nMax-Calls = 4\r\n"
    (tmp_path / "presets.toml").write_bytes(text.encode(encoding))
    assert enter(own(model(), [echo], preset="cheap")).record.details == {"max_calls": 4}


def test_a_stopping_method_may_be_in_any_case(tmp_path):
    (tmp_path / "p.toml").write_text('[mine]\nearly_stopping_method = "Force"')
    assert Preset.load("mine", tmp_path / "p.toml").early_stopping_method == "force"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[other]", "Choose from: quick, standard, research, other"),
        ("[mine]\nmax_iteration = 3", "max_iteration: Extra inputs"),
        ("[mine]\nmax_cost = nan", "max_cost"),
        ("[mine]\nmax_cost = 1,5", "line 2"),
    ],
)
def test_a_wrong_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(SetupError, match=message):
        Preset.load("mine", tmp_path / "p.toml")
