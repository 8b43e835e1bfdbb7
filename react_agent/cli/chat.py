"""The `chat` command, an interactive conversation in the terminal."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from react_agent.cli.exits import INTERRUPTED, Terminated, explain, plain_errors
from react_agent.cli.options import AgentOptions, with_agent_options
from react_agent.errors import SetupError
from react_agent.redaction import describe_error

if TYPE_CHECKING:
    from react_agent.chat.chat import Chat
    from react_agent.cli.live import Terminal

_COMMANDS = "/continue, /reset, /save FILE, /load FILE, /exit"


@with_agent_options
def chat(
    agent: AgentOptions,
    budget: Annotated[float | None, typer.Option(help="Dollars for the whole chat.")] = None,
) -> None:
    """Talk with an agent. Ctrl-C stops the turn, and Ctrl-D leaves."""
    from react_agent.chat.chat import Chat
    from react_agent.cli.live import Terminal
    from react_agent.views.terminal import print_line

    with suppress(ImportError):
        import_module("readline")  # Adds line editing to input(). Windows does not need it.
    with plain_errors():
        conversation = Chat(agent.build(), max_cost=budget)
    terminal = Terminal()
    terminal.console.print(f"Ctrl-C stops a turn. Commands: {_COMMANDS}", style="dim")
    while True:
        try:
            line = input("\n> ").strip()
            if line in ("/exit", "/quit"):
                return
            conversation = _handle_line(conversation, terminal, line)
        except EOFError:
            return
        except Terminated:
            raise typer.Exit(INTERRUPTED) from None
        except KeyboardInterrupt:
            terminal.console.print("\nStopped.", style="yellow")
        except Exception as error:
            print_line(terminal.console, "Error", explain(error) or describe_error(error))


def _handle_line(conversation: "Chat", terminal: "Terminal", line: str) -> "Chat":
    """Run a slash command or send a message. Return the current chat, which `/load` replaces."""
    match line.split(maxsplit=1):
        case []:
            pass
        case ["/reset"]:
            conversation.reset()
        case ["/save", name]:
            conversation.save(Path(name).expanduser())
            terminal.console.print("Saved.", style="dim")
        case ["/load", name]:
            caps = conversation._limits.caps
            return conversation.load(Path(name).expanduser(), conversation.executor, **caps)
        case [word, *_] if word[0] == "/" and word[1:].isalpha() and line != "/continue":
            raise SetupError(f"The commands are {_COMMANDS}.")
        case _:
            text = None if line == "/continue" else line
            events = conversation._events(
                text, {"approver": terminal.approve, "on_token": terminal.show_token}
            )
            terminal.follow(events)
            if conversation._continuable():
                terminal.console.print("Type /continue to resume it.", style="dim")
    return conversation
