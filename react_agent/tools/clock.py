"""The built-in date and time."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from langchain_core.tools import StructuredTool, ToolException


def _now(time_zone: str | None = None) -> str:
    """The date and time now. The time zone, such as Asia/Tokyo, is optional."""
    now = datetime.now().astimezone(_zone(time_zone or ""))
    return f"{now:%A} {now.isoformat(' ', 'seconds')} ({now:%Z})"


def _zone(name: str) -> ZoneInfo | None:
    """By its name or its city, in any case. `None` is the machine's own."""
    wanted = name.strip().replace(" ", "_").casefold()
    if wanted in ("", "local", "none", "now"):
        return None
    for key in sorted(available_timezones(), key=lambda key: (len(key), key)):
        if wanted in (key.casefold(), key.casefold().rpartition("/")[2]) and _is_plain(key):
            return ZoneInfo(key)
    raise ToolException(f"Unknown time zone {name[:60]!r}. Use a name such as Europe/Paris or UTC.")


def _is_plain(key: str) -> bool:
    """Etc/GMT+8 is eight hours behind Greenwich, which nobody who writes GMT+8 means."""
    return not key.startswith(("Etc/GMT+", "Etc/GMT-"))


current_time = StructuredTool.from_function(_now, name="current_time", handle_tool_error=True)
