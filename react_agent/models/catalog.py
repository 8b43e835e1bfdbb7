"""The models that `local:NAME` can download."""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from react_agent.errors import SetupError

_PART = r"\w[\w.+-]*"
_HUB_FILE = re.compile(rf"({_PART}/{_PART}):((?:{_PART}/)*{_PART}\.gguf)", re.IGNORECASE)


class HubFile(NamedTuple):
    """A GGUF file in a repository on the Hugging Face hub."""

    repo: str
    filename: str


@dataclass(frozen=True)
class HubModel:
    """A model that we know how to download, convert and prompt."""

    size: str
    repo: str
    templates: tuple[str, ...]
    """The files in `templates/` that make up its chat template."""
    published_gguf: HubFile | None = None
    shards: int = 1
    """How many safetensors files it has. They are converted if the GGUF file is unavailable."""
    example_set: str | None = None
    """The set in `prompts/examples.toml` that it needs in order to follow the text protocol."""

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]

    @property
    def chat_template(self) -> str:
        folder = files(__package__) / "templates"
        return "".join((folder / f"{name}.jinja").read_text("utf-8") for name in self.templates)

    @property
    def checkpoint_files(self) -> list[str]:
        count = self.shards
        shards = [f"model-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)]
        return ["config.json", "tokenizer.json", *(shards if count > 1 else ["model.safetensors"])]


def _smollm2(size: str, gguf: str | None = None) -> HubModel:
    repo = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    published = HubFile(f"{repo}-GGUF", gguf) if gguf else None
    return HubModel(size, repo, ("smollm2", "chatml"), published, example_set="smollm2")


DEFAULT = HubModel(
    "3B",
    "HuggingFaceTB/SmolLM3-3B",
    ("smollm3", "chatml"),
    HubFile("ggml-org/SmolLM3-3B-GGUF", "SmolLM3-Q8_0.gguf"),
    shards=2,
    example_set="multi_step",
)
CATALOG = (
    DEFAULT,
    HubModel(
        "2B",
        "ibm-granite/granite-3.3-2b-instruct",
        ("granite",),
        HubFile("ibm-granite/granite-3.3-2b-instruct-GGUF", "granite-3.3-2b-instruct-Q8_0.gguf"),
        shards=2,
        example_set="multi_step",
    ),
    _smollm2("1.7B", "smollm2-1.7b-instruct-q4_k_m.gguf"),
    _smollm2("360M", "smollm2-360m-instruct-q8_0.gguf"),
    _smollm2("135M"),
)


def find_model(name: str) -> HubModel:
    """The model with this size, name or repository, in any case. No name gives the default."""
    if not name:
        return DEFAULT
    for model in CATALOG:
        if name.lower() in (model.size.lower(), model.name.lower(), model.repo.lower()):
            return model
    known = ", ".join(f"local:{model.size}" for model in CATALOG)
    raise SetupError(
        f"Unknown local model {name!r}. "
        f"Use {known}, local:org/repo:file.gguf or local:path/to/model.gguf."
    )


def parse_hub_file(name: str) -> HubFile | None:
    """Read `org/repo:file.gguf`. None if the name has another form."""
    match = _HUB_FILE.fullmatch(name)
    return HubFile(*match.groups()) if match else None
