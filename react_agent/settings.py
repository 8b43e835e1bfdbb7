"""Settings from the environment, or from the project's `.env` file."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from dotenv import dotenv_values
from platformdirs import user_cache_path, user_data_path
from pydantic import AliasChoices, Field, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from react_agent.errors import SetupError

_PREFIX = "REACT_AGENT_"
_ENV_FILE = ".env"
_ENV_ENCODING = "utf-8-sig"  # Windows editors may start the file with a byte order mark.


class Settings(BaseSettings):
    """Each field is read from `REACT_AGENT_<NAME>`, except OpenAI's, which keep their usual names.

    The environment wins over `.env`. Unknown keys and empty values are ignored.
    """

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_file_encoding=_ENV_ENCODING,
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
    )

    model: str = "local"
    threads: PositiveInt | None = None
    context_size: int = Field(4096, ge=1024)
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("react-agent"))
    data_dir: Path = Field(default_factory=lambda: user_data_path("react-agent"))
    openai_api_key: SecretStr | None = Field(None, validation_alias="OPENAI_API_KEY")
    openai_base_url: str | None = Field(
        None, validation_alias=AliasChoices("OPENAI_BASE_URL", "OPENAI_API_BASE")
    )

    @field_validator("cache_dir", "data_dir")
    @classmethod
    def _expand_home(cls, folder: Path) -> Path:
        return folder.expanduser()


def load_settings() -> Settings:
    """The current settings. A bad value raises a `SetupError` that names its variable."""
    env_file = _find_env_file()
    try:
        return Settings(_env_file=env_file)
    except ValidationError as error:
        first = error.errors()[0]
        raise SetupError(f"Fix {_PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}.") from None
    except (OSError, UnicodeError) as error:
        raise SetupError(f"Make {env_file} a readable UTF-8 file ({error}).") from None


def export_env_file() -> None:
    """Copy `.env` into the environment, where provider libraries look for their keys."""
    if (env_file := _find_env_file()) is None:
        return
    for name, value in dotenv_values(env_file, encoding=_ENV_ENCODING).items():
        if value and not os.environ.get(name):
            os.environ[name] = value


def _find_env_file() -> Path | None:
    """The nearest `.env` in the working directory or above it, up to the repository's root.

    The search also ends below a shared (sticky) folder such as /tmp, where another user's `.env`
    could redirect this user's key to another server.
    """
    with suppress(OSError):
        here = Path.cwd()
        for folder in (here, *here.parents):
            if folder != here and folder.stat().st_mode & stat.S_ISVTX:
                break
            if (file := folder / _ENV_FILE).exists() and not file.is_dir():
                return file
            if (folder / ".git").exists():
                break
    return None
