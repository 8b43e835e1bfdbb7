import pickle

from react_agent import TerminationMonitor


def location(db):
    with TerminationMonitor(db) as monitor:
        return monitor._location


def test_each_monitor_in_memory_has_its_own_location():
    monitor = TerminationMonitor()
    copy = pickle.loads(pickle.dumps(monitor))
    assert len({monitor._location, copy._location, location(None), location(":memory:")}) == 4


def test_a_file_has_one_location_however_its_path_is_spelled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path)
    spellings = ["runs.db", tmp_path / "runs.db", "link/runs.db", "sqlite:///./runs.db"]
    assert len(set(map(location, spellings))) == 1
    assert location("other.db") != location("runs.db")


def test_a_pickled_monitor_keeps_its_location_in_another_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with TerminationMonitor("runs.db") as monitor:
        pickled = pickle.dumps(monitor)
        (tmp_path / "elsewhere").mkdir()
        monkeypatch.chdir("elsewhere")
        with pickle.loads(pickled) as copy:
            assert copy._location == monitor._location


def test_a_postgresql_database_has_one_location_without_the_password(postgres):
    respelled = postgres.replace("postgresql://test@127.0.0.1", "postgres://test:hunter2@localhost")
    assert location(respelled) == location(postgres)
    assert "hunter2" not in location(respelled)
    assert location(postgres.rpartition("/")[0] + "/postgres") != location(postgres)
