"""The `workflow` commands: validate, draw, run, resume, status and pause."""

import runpy
import shlex
import sys
from contextlib import closing, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from uuid import uuid4

import typer

from react_agent.cli.exits import STOPPED_EARLY, WAITING, plain_errors
from react_agent.cli.options import Json
from react_agent.cli.store import Db, default_db, login_name, open_monitor
from react_agent.errors import SetupError
from react_agent.records import FINISHED
from react_agent.redaction import redact_result
from react_agent.serialising import dump, jsonable
from react_agent.views.text import money, plain
from react_agent.workflow.rules import Decision

if TYPE_CHECKING:
    from react_agent.workflow.workflow import Workflow

workflow = typer.Typer(help="Validate, draw, run and resume workflows.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="A YAML or JSON definition.")]
RunId = Annotated[str, typer.Argument(help="The id that `run` printed.")]
Model = Annotated[str | None, typer.Option(help="The model for nodes that do not name one.")]
Tools = Annotated[list[Path] | None, typer.Option(help="Tools that nodes may name.")]
Nodes = Annotated[Path | None, typer.Option(help="A Python file that calls register_node.")]


@workflow.command()
def validate(file: File, tools: Tools = None, nodes: Nodes = None) -> None:
    """Check a definition, without calling anything."""
    with plain_errors():
        _load(file, tools, nodes)
    print(f"{plain(str(file))} is valid.")


@workflow.command()
def draw(file: File, tools: Tools = None, nodes: Nodes = None) -> None:
    """Print the graph as a Mermaid flowchart."""
    with plain_errors():
        print(_load(file, tools, nodes).draw())


@workflow.command()
def run(
    file: File,
    task: Annotated[str, typer.Argument(help="The workflow's input.")],
    id: Annotated[str | None, typer.Option(help="A name for this run.")] = None,
    more: Annotated[
        list[str] | None, typer.Option("--set", help="An extra input, as KEY=VALUE.")
    ] = None,
    db: Db = None,
    model: Model = None,
    tools: Tools = None,
    nodes: Nodes = None,
    json: Json = False,
) -> None:
    """Start a run. Exits with 0 if it reached its goal, 3 if it was stopped, 4 if it waits."""
    with plain_errors(), _open(file, db, model, tools, nodes) as opened:
        run_id = id or uuid4().hex[:12]
        typer.echo(f"Run {plain(run_id)}", err=True)
        inputs = {"input": task, **dict(pair.partition("=")[::2] for pair in more or ())}
        status = _run_and_print(opened.run, inputs, json=json, run_id=run_id)
    raise typer.Exit(status)


@workflow.command()
def resume(
    run_id: RunId,
    decision: Annotated[
        Decision | None, typer.Argument(help="Your decision, if the run is suspended.")
    ] = None,
    text: Annotated[str | None, typer.Argument(help="The edited text, or feedback.")] = None,
    node: Annotated[str | None, typer.Option(help="Decide only if it waits at this node.")] = None,
    review: Annotated[int | None, typer.Option(help="The review that you read, by number.")] = None,
    file: Annotated[Path | None, typer.Option(help="The definition, if it has moved.")] = None,
    db: Db = None,
    model: Model = None,
    tools: Tools = None,
    nodes: Nodes = None,
    json: Json = False,
) -> None:
    """Continue a run, or retry its failed node. Give --model, --tools and --nodes again."""
    with plain_errors():
        source = file or _read_run(run_id, db)[0].source
        if source is None:
            raise SetupError("This run was defined in Python. Give its definition with --file.")
        with _open(Path(source), db, model, tools, nodes) as opened:
            status = _run_and_print(
                opened.resume,
                run_id,
                decision,
                text,
                node=node,
                review=review,
                by=login_name(),
                json=json,
            )
    raise typer.Exit(status)


@workflow.command()
def status(run_id: RunId, db: Db = None, json: Json = False) -> None:
    """Show a run's status and the state of each node."""
    from react_agent.workflow.results import workflow_result

    with plain_errors():
        _print_result(workflow_result(*_read_run(run_id, db)), json=json)


@workflow.command()
def pause(run_id: RunId, db: Db = None) -> None:
    """Ask a run to pause before its next node."""
    from react_agent.workflow.checkpoints import Checkpoints

    with plain_errors(), closing(Checkpoints(_checkpoint_location(db))) as checkpoints:
        if (found := checkpoints.read(run_id)[0].status) != "running":
            raise SetupError(f"Run {run_id!r} is not running, but {found}.")
        checkpoints.request_pause(run_id)


def _load(file: Path, tools: list[Path] | None, nodes: Path | None, **more: Any) -> "Workflow":
    from react_agent import Workflow, load_tools

    if nodes:
        runpy.run_path(str(nodes))
    return Workflow(file, tools=[load_tools(path) for path in tools or ()], **more)


def _open(file: Path, db: str | None, model: str | None, *paths: Any) -> "Workflow":
    return _load(
        file, *paths, model=model, checkpoints=_checkpoint_location(db), monitor=open_monitor(db)
    )


def _checkpoint_location(db: str | None) -> str | Path:
    """Where checkpoints go: the monitor's PostgreSQL database, or a SQLite file next to it."""
    if db and "://" in db and not db.startswith("sqlite"):
        return db
    from react_agent.storage.database import workflow_file_beside

    return workflow_file_beside(db or default_db())


def _read_run(run_id: str, db: str | None) -> Any:
    from react_agent.workflow.checkpoints import Checkpoints

    with closing(Checkpoints(_checkpoint_location(db))) as checkpoints:
        return checkpoints.read(run_id)


def _run_and_print(start: Any, *args: Any, json: bool, **options: Any) -> int:
    from rich.console import Console

    from react_agent.views.terminal import print_line

    console = Console()

    def show(event: Any) -> None:
        label = f"  {event.label}" if event.label else event.node
        print_line(console, label, redact_result(event.text) if event.label else event.state)

    with redirect_stdout(sys.stderr) if json else nullcontext():
        result = start(*args, on_event=show, **options)
    _print_result(result, json=json)
    if result.status != "finished":
        return WAITING
    return 0 if result.reason in FINISHED else STOPPED_EARLY


def _print_result(result: Any, *, json: bool) -> None:
    from rich.console import Console

    from react_agent.views.terminal import print_line

    names = ("id", "status", "reason", "message", "output", "score", "nodes")
    shown = {name: getattr(result, name) for name in names}
    shown |= {name: getattr(result, name) for name in ("waiting_at", "review", "failed_at")}
    if result.reason and result.reason not in FINISHED:
        shown["details"] = jsonable(result.record.details if result.record else result.details)
    if json:
        print(
            dump(
                {**shown, "usage": result.usage.as_numbers(), "elapsed": result.elapsed},
                str,
            )
        )
        return
    shown["nodes"] = ", ".join(f"{node} {state}" for node, state in result.nodes.items())
    used = result.usage
    shown["used"] = f"{used.total_tokens:,} tokens, {money(used.cost, used.estimated)}"
    shown["next"] = _next_step(result)
    for name, value in shown.items():
        label = name.replace("_", " ").capitalize()
        print_line(Console(), label, "" if value is None else str(value))


def _next_step(result: Any) -> str | None:
    resume = f"`workflow resume {shlex.quote(result.id)}"
    if result.waiting_at:
        return f"Decide with {resume} DECISION --review {result.review}`."
    return f"Retry the node with {resume}`." if result.failed_at else None
