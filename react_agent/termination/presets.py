"""Named sets of limits, for different kinds of task."""

import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from react_agent.errors import SetupError, explain_invalid
from react_agent.files import read_text
from react_agent.termination.caps import Cap
from react_agent.termination.limits import Limits

USER_PRESETS = Path("presets.toml")


class LimitSettings(BaseModel):
    """An executor's limits, as set in a preset or workflow. Omitted ones keep their default."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_iterations: int | None = Field(None, ge=0)
    max_execution_time: float | None = Field(None, ge=0)
    closing_time: float | None = Field(None, ge=0)
    tool_timeout: float | None = Field(None, ge=0)
    early_stopping_method: Literal["generate", "force"] | None = None
    max_cost: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=0)
    max_calls: int | None = Field(None, ge=0)

    @field_validator("early_stopping_method", mode="before")
    @classmethod
    def _ignore_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given

    def options(self) -> dict[str, Any]:
        """These limits as keyword arguments for the executor."""
        options = self.model_dump(include=set(LimitSettings.model_fields), exclude_none=True)
        caps = {n: options.pop(n) for n in ("max_cost", "max_tokens", "max_calls") if n in options}
        return {**options, "termination": [Cap(Limits(**caps))] if caps else []}


class Preset(LimitSettings):
    """A named set of limits."""

    name: str

    @classmethod
    def load(cls, name: str, path: str | Path | None = None) -> "Preset":
        """A preset from `path` (by default `./presets.toml`, if it exists), or a packaged one."""
        tables = tomllib.loads(files(__package__).joinpath("presets.toml").read_text("utf-8"))
        if path is not None or USER_PRESETS.is_file():
            tables |= _read(Path(path or USER_PRESETS))
        table = {key.lower(): value for key, value in tables.items()}.get(name.lower())
        if not isinstance(table, dict):
            known = ", ".join(key for key, value in tables.items() if isinstance(value, dict))
            raise SetupError(f"There is no preset named {name!r}. Choose from: {known}.")
        try:
            settings = {key.lower().replace("-", "_"): value for key, value in table.items()}
            return cls(**{**settings, "name": name.lower()})
        except ValidationError as error:
            raise SetupError(f"Preset {name!r} is wrong: {explain_invalid(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        tables = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None
    nested: dict[str, Any] = tables.get("presets", tables)  # [presets.NAME], or just [NAME].
    return nested
