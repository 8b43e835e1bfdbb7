"""Renders HTML from Jinja templates, with every value escaped."""

from base64 import b64encode
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from react_agent.records import FINISHED, RunRecord
from react_agent.views.markdown import markdown
from react_agent.views.stops import explain_stop
from react_agent.views.text import (
    call_text,
    counted,
    facts,
    measured,
    money,
    percent,
    plain,
    summary_cost,
)

_MAX_TEXT_LENGTH = 4000


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def run_view(record: RunRecord) -> str:
    """Render one run for a notebook: its answer, its stop reason and its collapsible steps."""
    return render("result.html", record=record)


def _clipped(value: Any, limit: int = _MAX_TEXT_LENGTH) -> str:
    text = plain(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def _image(svg: str) -> str:
    """Return the SVG as a data URL. Browsers run no scripts in an SVG that is an `<img>`."""
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("react_agent.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        plain=plain,
        clipped=_clipped,
        image=_image,
        money=money,
        percent=percent,
        summary_cost=summary_cost,
        counted=counted,
        thousands="{:,}".format,
        facts=facts,
        markdown=markdown,
    )
    environment.globals.update(
        FINISHED=FINISHED, measured=measured, call_text=call_text, explain_stop=explain_stop
    )
    return environment
