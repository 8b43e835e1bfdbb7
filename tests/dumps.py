"""Databases as earlier releases stored them, kept as text."""

import sqlite3
from contextlib import closing
from pathlib import Path


def restored(beside, name, folder):
    file = folder / "restored.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(Path(beside).with_name(name).read_text("utf-8"))
    return file
