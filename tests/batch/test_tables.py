import json
from datetime import datetime

import openpyxl
import pandas
import pytest

from react_agent import SetupError, run_batch
from react_agent.batch.tables import as_table
from react_agent.testing import ScriptedModel
from tests.agents import own_native

CLEAN = 'id,question\n007,"Café, or thé?"\nNA,"Two\nlines"\n'
ROWS = [{"id": "007", "question": "Café, or thé?"}, {"id": "NA", "question": "Two\nlines"}]


def read(tmp_path, text, name="q.csv", encoding="utf-8", column=None):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return as_table(tmp_path / name, column)


def questions(table):
    return [row[table.question] for row in table.rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", CLEAN),
        ("q.CSV", CLEAN.replace("\n", "\r\n")),
        ("q.csv", 'sep=;\nid;question\n007;Café, or thé?\nNA;"Two\nlines"'),
        ("q.txt", 'id\tquestion\n007\tCafé, or thé?\nNA\t"Two\nlines"\n'),
        ("q.csv", "Questions,\nMade in May, by us\n\n" + CLEAN + ",\n\n"),
        ("q.csv", ', id , question,\n,007,"Café, or thé?",\n,,,\n,NA,"Two\nlines",\n'),
        ("q.jsonl", "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)),
        ("q.csv", f"\n```csv\n{CLEAN}```\n"),
        ("q.json", f"```json\n{json.dumps(ROWS)}\n```"),
        ("q.json", json.dumps(ROWS, indent=2)),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, name, text, encoding):
    assert read(tmp_path, text, name, encoding).rows == ROWS


@pytest.mark.parametrize("heading", ["Question", "INPUT", " prompt ", "问题"])
def test_the_column_is_found_by_any_of_its_names(tmp_path, heading):
    text = f"编号,{heading}\n1,中国的首都是哪里？\n2,长江有多长？\n"
    assert questions(read(tmp_path, text, encoding="gbk")) == ["中国的首都是哪里？", "长江有多长？"]


@pytest.mark.parametrize(
    ("name", "head"),
    [("q.csv", "question\n"), ("q.csv", "Title\n\nQuestion\n"), ("q.csv", ""), ("q.txt", "")],
)
def test_a_single_column_stays_whole(tmp_path, name, head):
    lines = [
        "Is 1,000 more than 2; or less?",
        '"Hello" means what, exactly?',
        "Is 1,000 more than 2; or less?",
    ]
    assert questions(read(tmp_path, head + "\n\n".join(lines), name)) == lines


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet()
    for row in (
        ["Our questions"],
        [],
        ["id", "Question", "day"],
        [7, "Why?", datetime(2026, 1, 2)],
        [],
    ):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(tmp_path / "q.xlsx")
    assert as_table(tmp_path / "q.xlsx", None).rows == [
        {"id": "007", "Question": "Why?", "day": "2026-01-02"}
    ]


def test_lists_and_dataframes():
    assert questions(as_table(["a", " ", "a"], None)) == ["a", "a"]
    frame = pandas.DataFrame({"Frage": ["a", None], "n": [1, None]})
    assert as_table(frame, "frage").rows == [{"Frage": "a", "n": 1}]


def test_no_column_is_lost(tmp_path):
    assert read(tmp_path, "a,a,,question\n1,2,3,Why?").rows == [
        {"a": "1", "a_2": "2", "column_3": "3", "question": "Why?"}
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("q.csv", "id,text\n1,Why", "it has: id, text.*--column"),
        ("q.csv", "id;text\n1;Why", "it has: id, text.*--column"),
        ("q.csv", "question,prompt\na,b", "'question' and 'prompt'"),
        ("q.csv", "id,question\n1,Why\n2,This, or that?", "Line 3 has more cells"),
        ("q.csv", 'id,question\n1,"Why\n2,How', "Line 2 has a quote"),
        ("q.csv", "id,question\n1,\n", "Line 2 has nothing"),
        ("q.csv", "Here:\n```\nquestion\nWhy?\n```\nMore?", "Line 5 is a Markdown fence"),
        ("q.csv", "```\nid,question\n1,\n```", "Line 3 has nothing"),
        ("q.jsonl", '```\n"Why?"', "line 1: this is a Markdown fence"),
        ("q.csv", "question\n", "no questions"),
        ("q.jsonl", '{"question": "a"}\n{"question"', "line 2"),
        ("q.xlsx", "question\na", "workbook"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, name, text, cause):
    with pytest.raises(SetupError, match=cause):
        read(tmp_path, text, name)


def test_a_single_column_may_mix_quoted_cells_and_typed_quotes(tmp_path):
    text = 'question\n"Two\nlines, ""quoted"""\n"Hi" is what?\n"Unclosed, why?\nLast?\n'
    assert questions(read(tmp_path, text)) == [
        'Two\nlines, "quoted"',
        '"Hi" is what?',
        '"Unclosed, why?',
        "Last?",
    ]


def asked(source, **options):
    model = ScriptedModel("No")
    run_batch(own_native(model, []), source, progress=False, **options)
    return model.calls[0][-1].text


USER = {"role": "user", "content": "Why?"}


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ([USER], "Why?"),
        (USER, "Why?"),
        (json.dumps([USER]), "Why?"),
        ([{"from": "human", "value": "Why?"}], "Why?"),
        ([{"role": "user", "content": [{"type": "text", "text": "Why?"}]}], "Why?"),
        ([{"role": "system", "content": "Be brief."}, USER], "Be brief.\n\nWhy?"),
        ([{"city": "Oslo"}], '[{"city": "Oslo"}]'),
        ("42", "42"),
    ],
)
def test_chat_messages_are_asked_as_their_text(question, text):
    assert asked([{"input": question}]) == text


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ([USER, {"role": "assistant", "content": "So."}, USER], r"conversation \(human, ai, human"),
        ([{"role": "user", "content": ["See", {"type": "image", "url": "a"}]}], "not all text"),
    ],
)
def test_messages_that_are_more_than_one_question_are_refused(question, cause):
    with pytest.raises(SetupError, match=f"Row 2 .*{cause}"):
        asked([{"input": "How?"}, {"input": question}])


@pytest.mark.parametrize(
    "text",
    ["Is a coffee £3?", "Convert £100 to euros", "5 × 3", "Is €5 or ¥3 more?", "Who is Zoë?"],
)
def test_one_line_from_windows_is_read_rightly(tmp_path, text):
    assert questions(read(tmp_path, text, "q.txt", "cp1252")) == [text]


def test_an_encoding_in_doubt_is_refused_until_it_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"line 1, reads .* --encoding"):
        read(tmp_path, "5 µg?", "q.txt", "cp1252")
    assert asked(tmp_path / "q.txt", encoding="cp1252") == "5 µg?"
    with pytest.raises(SetupError, match="'latin-0' is not a text encoding"):
        asked(tmp_path / "q.txt", encoding="latin-0")
