import json
import os
import signal
import time
from collections import Counter
from decimal import Decimal
from pathlib import Path

from distributed import LocalCluster

from tests.forks import Fork
from tests.server import Reply, parrot, question_of


def write_questions(count):
    questions = [f"q{n}" for n in range(count)]
    Path("questions.csv").write_text("\n".join(["question", *questions]))
    return questions


def written():
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


BATCH = ["batch", "questions.csv", "--db", "runs.db", "--out", "out.jsonl", "--concurrency", "8"]


def test_a_killed_batch_resumes_and_pays_twice_only_for_rows_in_flight(cli, server):
    server.script = parrot
    questions = write_questions(200)
    with Fork("-m", "react_agent", *BATCH) as process:
        while len(server.requests) < 80 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert (process.returncode, Path("out.jsonl").exists()) == (-signal.SIGKILL, False)
    assert cli(*BATCH).exit_code == 0
    assert [row["output"] for row in written()] == questions
    assert len(server.requests) <= 208
    reasons = json.loads(cli("report", "--db", "runs.db", "--json").stdout)["by_reason"]
    assert reasons.pop("lost", 0) <= 8  # Rows that had been running for long enough to be seen.
    assert reasons == {"final_answer": 200}


def test_on_dask_a_killed_worker_loses_no_row_and_breaks_no_budget(cli, server):
    questions = write_questions(300)
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=4, **options) as cluster:
        victim = cluster.workers[0].pid

        def script(request):
            if question_of(request) == "q100" and len(server.requests) < 120 and not killed:
                killed.append(os.kill(victim, signal.SIGKILL))
            return parrot(request)

        killed, server.script = [], script
        flags = ["--scheduler", cluster.scheduler_address, "--max-cost", 0.02, "--budget", 2]
        summary = json.loads(cli(*BATCH, *flags, "--json").stdout)
    assert killed
    assert [row["output"] for row in written()] == questions
    assert json.loads(cli("report", "--db", "runs.db", "--json").stdout)["total_runs"] == 300
    assert server.bill <= Decimal(str(summary["charged"])) <= 2
    paid_twice = sum(times - 1 for times in Counter(map(question_of, server.requests)).values())
    assert summary["charged"] - summary["total_cost"] >= 0.02 * paid_twice - 1e-9


def test_an_early_stop_has_its_cause_and_its_status(cli, server):
    write_questions(30)
    server.script = [Reply("Bad key", status=401)]
    failed = cli(*BATCH)
    assert (failed.exit_code, "Bad key" in failed.stderr) == (1, True)
    Path("out.jsonl").rename("before.jsonl")
    server.script = parrot
    short = cli(*BATCH, "--max-cost", 0.02, "--budget", 0.025)
    assert (short.exit_code, "Raise --budget" in short.stderr) == (3, True)
    assert written()[-1]["reason"] == "not_run"
    assert "questions changed" in cli("compare", "before.jsonl", "out.jsonl").stdout


def test_an_unknown_cost_is_never_shown_as_free(cli, server):
    server.script = parrot
    write_questions(2)
    unpriced = ["batch", "questions.csv", "--db", "runs.db", "--model", "openai:mine"]
    shown = cli(*unpriced, "--out", "out.csv").stdout
    assert json.loads(cli(*unpriced, "--out", "out.jsonl", "--json").stdout)["total_cost"] is None
    for text in (shown, cli("compare", "out.csv", "out.jsonl").stdout):
        assert ("cost unknown" in text, "$0.00" in text) == (True, False)


def test_a_check_for_ci_has_a_status_of_its_own(cli, server):
    Path("questions.csv").write_text(
        "question,expected\n" + "".join(f"{n},{n}\n" for n in range(6))
    )
    server.script = parrot
    good = cli(*BATCH, "--min-accuracy", 1, "--repeats", 2, "--out", "good.csv")
    assert (good.exit_code, "95% interval" in good.stdout) == (0, True)
    server.script = ["Final Answer: 9"]
    assert cli(*BATCH, "--min-accuracy", 0.5, "--instructions", "Say 9.").exit_code == 5
    assert cli(*BATCH, "--min-accuracy", 80).exit_code == 2
    worse = cli("compare", "good.csv", "out.jsonl", "--fail-if-worse", "--group-by", "expected")
    assert (worse.exit_code, "Verdict: worse. 0 fixed and 6 broken" in worse.stdout) == (5, True)
    assert cli("compare", "good.csv", "out.jsonl").exit_code == 0
    assert cli("compare", "out.jsonl", "good.csv", "--fail-if-worse").exit_code == 0


def test_a_check_with_no_grades_cannot_pass(cli, server):
    server.script = parrot
    write_questions(2)
    assert cli(*BATCH, "--min-accuracy", 0).exit_code == 1
    assert cli("compare", "out.jsonl", "out.jsonl", "--fail-if-worse").exit_code == 1
