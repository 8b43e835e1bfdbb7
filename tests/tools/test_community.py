import sqlite3
from contextlib import closing

import pytest
from langchain_community.agent_toolkits import FileManagementToolkit, SQLDatabaseToolkit
from langchain_community.agent_toolkits.load_tools import load_tools
from langchain_community.utilities import SQLDatabase

from react_agent.testing import ScriptedModel, action, answer
from tests.agents import enter, own, stock


def observations(agent, entry="invoke"):
    return [step.observation for step in enter(agent, entry).record.steps if step.action]


@pytest.mark.parametrize("limit", [None, 60])
@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize("build", [own, stock])
def test_the_sql_toolkit_queries_a_sqlite_file(tmp_path, build, entry, limit):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript("CREATE TABLE sales (total); INSERT INTO sales VALUES (40), (2);")
    model = ScriptedModel(
        [
            action("sql_db_list_tables"),
            action("sql_db_query", "SELECT wrong FROM sales"),
            action("sql_db_query", "SELECT sum(total) FROM sales"),
            answer("42"),
        ]
    )
    toolkit = SQLDatabaseToolkit(
        db=SQLDatabase.from_uri(f"sqlite:///{tmp_path}/shop.db"), llm=model
    )
    tables, mistake, total = observations(build(model, toolkit, max_execution_time=limit), entry)
    assert (tables, total) == ("sales", "[(42,)]")
    assert "no such column" in mistake


def test_the_file_toolkit_writes_lists_and_reads(tmp_path):
    model = ScriptedModel(
        [
            action("write_file", {"file_path": "a.txt", "text": "Hello"}),
            action("list_directory"),
            action("read_file", "a.txt"),
            answer("Done"),
        ]
    )
    _, listing, text = observations(own(model, FileManagementToolkit(root_dir=str(tmp_path))))
    assert ("a.txt" in listing, text) == (True, "Hello")


def test_tools_loaded_by_name_work():
    model = ScriptedModel([action("sleep", "0"), answer("Done")])
    assert observations(own(model, load_tools(["sleep"]))) == ["Agent slept for 0 seconds."]
