import sys

import cloudpickle
import pytest

from react_agent import SetupError, load_tools
from tests.forks import output_of


def function(name, result="text"):
    return f'def {name}(text: str) -> str:\n    """Do it."""\n    return {result}\n'


@pytest.fixture
def folder(tmp_path):
    def write(name="mine", /, **files):
        (tmp_path / name).mkdir(exist_ok=True)
        for stem, source in files.items():
            (tmp_path / name / f"{stem}.py").write_text(source)
        return tmp_path / name

    return write


def names(path):
    return sorted(tool.name for tool in load_tools(path))


def test_a_file_offers_its_documented_functions_tools_and_toolkits(folder):
    source = f"""
from os.path import join
from langchain_core.tools import StructuredTool, tool
from react_agent import file_tools
{function("plain")}
{function("_private")}
async {function("waiting")}
@tool
{function("decorated")}
{function("wrapped")}
renamed = StructuredTool.from_function(wrapped, name="renamed")
def undocumented(): ...
class Kit:
    "A toolkit."
    def get_tools(self):
        return file_tools(".")[:1]
kit = Kit()
again = kit.get_tools()
"""
    found = names(folder(a=source) / "a.py")
    assert found == ["decorated", "list_files", "plain", "renamed", "waiting"]


def test_all_chooses_the_tools(folder):
    assert names(folder(a=f"__all__ = ['one']\n{function('one')}{function('two')}")) == ["one"]


def test_a_folder_skips_private_files_and_counts_a_shared_tool_once(folder):
    shared = "from react_agent import calculator\n"
    path = folder(a=shared + function("one"), b=shared + "from a import one", _c="1 / 0")
    assert names(path) == ["calculator", "one"]


@pytest.mark.parametrize("line", ["import store", "from . import store"])
def test_siblings_share_one_module(folder, line):
    store = "import add\nseen = []\n" + function("recall", "seen")
    add = f"{line}\n" + function("add", "store.seen.append(text)")
    adding, recalling = load_tools(folder(store=store, add=add))
    adding.invoke("x")
    assert recalling.invoke("") == ["x"]


def test_each_folder_gets_its_own_siblings(folder):
    source = "from _helpers import WORD\n" + function("say", "WORD")
    paths = [folder(word, a=source, _helpers=f"WORD = {word!r}") for word in ("one", "two")]
    assert [load_tools(path)[0].invoke("") for path in paths] == ["one", "two"]
    assert "_helpers" not in sys.modules


def test_a_file_named_like_a_module_does_not_shadow_it(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    path_before = list(sys.path)
    source = "import colorsys\n" + function("black", "colorsys.hsv_to_rgb(0, 0, 0)")
    assert load_tools(folder(colorsys=source))[0].invoke("") == (0, 0, 0)
    assert sys.path == path_before


def test_loading_again_sees_an_edit(folder):
    assert names(folder(a=function("old"))) == ["old"]
    assert names(folder(a=function("newer"))) == ["newer"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "\ndef broken(:"}, r"a\.py, line 2: SyntaxError"),
        ({"a": "\n\nimport absent"}, r"a\.py, line 3: ModuleNotFoundError"),
        ({"a": "import json\njson.loads('')"}, r"a\.py, line 2: JSONDecodeError"),
        ({"a": "import _b", "_b": "\n1 / 0"}, r"_b\.py, line 2: ZeroDivisionError"),
        ({"a": "raise SystemExit(2)"}, r"a\.py, line 1: SystemExit"),
        ({"a": "__all__ = ['f']\ndef f(): ..."}, r"a\.py: The function f needs a docstring"),
        ({"a": function("f"), "b": function("f")}, r"named f, in .*a\.py and .*b\.py"),
        ({"a": "def f(): ..."}, "no tools in"),
        ({}, "no tools in"),
    ],
)
def test_a_fault_is_named_with_its_place(folder, files, message):
    with pytest.raises(SetupError, match=message):
        load_tools(folder(**files))


def test_a_path_of_the_wrong_kind_is_refused(tmp_path):
    with pytest.raises(SetupError, match="no such file"):
        load_tools(tmp_path / "a.txt")
    (tmp_path / "a.txt").touch()
    with pytest.raises(SetupError, match=r"Give a \.py or \.json"):
        load_tools(tmp_path / "a.txt")


def test_loaded_tools_work_in_a_process_that_lacks_their_files(folder):
    source = "import _words\nfrom langchain_core.tools import tool\n@tool\n"
    path = folder(a=source + function("greet", "_words.HI + text"), _words="HI = 'Hi '")
    program = "import pickle, sys; print(pickle.loads(bytes.fromhex(sys.argv[1]))[0].invoke('Ada'))"
    shipped = cloudpickle.dumps(load_tools(path))
    assert output_of("-c", program, shipped.hex()) == "Hi Ada\n"
