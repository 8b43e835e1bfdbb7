import json

from react_agent import RunRecord, TerminationMonitor
from tests.monitoring.test_live_runs import stuck, worker


def test_top_lists_another_processes_run_and_cancel_stops_it(cli, tmp_path):
    with worker(tmp_path / "runs.db", "invoke") as (monitor, process):
        run = stuck(monitor)
        caption, _, row = cli("top", "--db", "runs.db").stdout.splitlines()
        assert caption.startswith("1 run in progress, $0.")
        assert row.split()[:2] + row.split()[-2:] == [run.id, "agent", "hang", "Why?"]
        assert json.loads(cli("top", "--db", "runs.db", "--json").stdout)["id"] == run.id
        assert "No runs" in cli("top", "--db", "runs.db", "--tag", "other").stdout
        assert cli("cancel", run.id, "--db", "runs.db").exit_code == 0
        assert process.stdout.readline() == "returned\n"
    again = cli("cancel", run.id, "--db", "runs.db")
    assert again.exit_code == 1 and "already ended, with cancelled" in again.stderr


def test_delete_needs_a_filter_and_says_how_many_went(cli, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        for tag in "abc":
            monitor.add(RunRecord(id=tag, reason="x", tags=(tag,)))
        for flags in ((), ("--text", "")):
            assert cli("delete", "--db", "runs.db", *flags).exit_code == 1
        done = cli("delete", "--db", "runs.db", "--tag", "a", "--tag", "b")
        assert (done.stdout, [run.id for run in monitor.runs()]) == ("Deleted 2 runs.\n", ["c"])
