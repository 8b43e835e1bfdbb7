import os

import pytest

from react_agent import SetupError, file_tools
from react_agent.tools import folder


@pytest.fixture
def root(tmp_path):
    (tmp_path / "notes/old").mkdir(parents=True)
    (tmp_path / "notes/plan.txt").write_text("Monday\nBuy (more) milk\n")
    (tmp_path / "notes/old/list.txt").write_text("Milk für das Café\r\n", "utf-16")
    (tmp_path / "notes-private").mkdir()
    (tmp_path / "notes-private/diary.txt").write_text("milk")
    return tmp_path / "notes"


@pytest.fixture
def use(root):
    tools = {tool.name: tool for tool in file_tools(root)}
    return lambda name, **arguments: tools[name].invoke(arguments)


def test_it_lists_reads_and_searches_in_any_encoding(use):
    assert use("list_files") == "old/\nplan.txt"
    assert use("read_file", path="old/list.txt") == "Milk für das Café"
    assert use("search_files", text="MILK").splitlines() == [
        "plan.txt:2: Buy (more) milk",
        "old/list.txt:1: Milk für das Café",
    ]


def test_a_search_is_for_plain_text(use):
    assert use("search_files", text="(more") == "plan.txt:2: Buy (more) milk"
    assert use("search_files", text=".*") == "No matches."


def test_nothing_outside_or_hidden_is_reached(use, root):
    outside = root.with_name("notes-private")
    (root / "door").symlink_to(outside)
    (root / "link.txt").symlink_to(outside / "diary.txt")
    (root / "loop").symlink_to(root / "loop")
    (root / ".env").write_text("milk")
    ways = ["..", "../notes-private/diary.txt", str(outside), "door", "door/diary.txt", "link.txt"]
    for path in [*ways, "loop", ".env", "a\0b", "x" * 5000]:
        assert use("read_file", path=path).startswith("There is no")
        assert use("list_files", path=path).startswith("There is no")
        assert use("search_files", text="milk", path=path).startswith("There is no")
    assert use("list_files") == "old/\nplan.txt"
    assert len(use("search_files", text="milk").splitlines()) == 2


def test_links_within_the_folder_work_and_do_not_loop(use, root):
    (root / "old/up").symlink_to(root)
    assert use("read_file", path="old/up/plan.txt", start_line=2) == "Buy (more) milk"
    assert len(use("search_files", text="milk").splitlines()) == 2


def test_a_long_file_is_read_in_parts_that_lose_nothing(use, root):
    lines = [f"line {number}" for number in range(1200)]
    (root / "long.txt").write_text("\n".join(lines))
    *first, note = use("read_file", path="long.txt").splitlines()
    assert f"start_line={len(first) + 1}" in note
    assert first + use("read_file", path="long.txt", start_line=len(first) + 1).split("\n") == lines


def test_pipes_binaries_and_huge_files_are_refused(use, root):
    os.mkfifo(root / "pipe")
    (root / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (root / "huge.txt").write_bytes(b"x" * (folder.MAX_FILE_BYTES + 1))
    assert "not a file" in use("read_file", path="pipe")
    assert "cannot be read as text" in use("read_file", path="image.png")
    assert "too large" in use("read_file", path="huge.txt")
    assert use("search_files", text="milk").endswith("not text: 2.]")


@pytest.mark.parametrize(
    ("limit", "note"),
    [
        ("MAX_MATCHES", "Only the first 1 matches"),
        ("MAX_SEARCHED_ENTRIES", "Not all files"),
        ("MAX_SEARCHED_BYTES", "Not all files"),
    ],
)
def test_a_search_says_when_it_met_a_limit(use, monkeypatch, limit, note):
    monkeypatch.setattr(folder, limit, 1)
    assert note in use("search_files", text="milk")


def test_a_listing_says_when_it_is_cut(use, monkeypatch):
    monkeypatch.setattr(folder, "MAX_LISTED", 1)
    assert use("list_files").endswith("[Only 1 entries are shown.]")


def test_the_folder_must_exist(tmp_path):
    with pytest.raises(SetupError, match="not a folder"):
        file_tools(tmp_path / "absent")
