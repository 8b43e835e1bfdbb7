"""The built-in tool that tells the date and time."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from langchain_core.tools import StructuredTool, ToolException


def _now(time_zone: str | None = None) -> str:
    """The date and time now. The time zone, such as Asia/Tokyo, is optional."""
    now = datetime.now().astimezone(_find_zone(time_zone or ""))
    return f"{now:%A} {now.isoformat(' ', 'seconds')} ({now:%Z})"


def _find_zone(name: str) -> ZoneInfo | None:
    """Find a time zone by its name or city, ignoring case. None means the machine's own zone."""
    wanted = name.strip().replace(" ", "_").casefold()
    if wanted in ("", "local", "none", "now"):
        return None
    for key in sorted(available_timezones(), key=lambda key: (len(key), key)):
        city = key.rpartition("/")[2]
        if wanted in (key.casefold(), city.casefold()) and not _has_inverted_sign(key):
            return ZoneInfo(key)
    raise ToolException(f"Unknown time zone {name[:60]!r}. Use a name such as Europe/Paris or UTC.")


def _has_inverted_sign(key: str) -> bool:
    """Whether this is a zone like Etc/GMT+8, which is UTC-8: the opposite of what users mean."""
    return key.startswith(("Etc/GMT+", "Etc/GMT-"))


current_time = StructuredTool.from_function(_now, name="current_time", handle_tool_error=True)
"""A tool that gives the date and time, locally or in a time zone that the model names."""
