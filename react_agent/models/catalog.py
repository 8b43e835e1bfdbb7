"""The models that `local:NAME` can download."""

from dataclasses import dataclass

from react_agent.errors import SetupError


@dataclass(frozen=True)
class HubModel:
    """One size of SmolLM2, and the name of its GGUF file if the publisher provides one."""

    size: str
    published_gguf: str | None = None

    @property
    def name(self) -> str:
        return f"SmolLM2-{self.size}-Instruct"

    @property
    def repo(self) -> str:
        return f"HuggingFaceTB/{self.name}"


DEFAULT = HubModel("1.7B", "smollm2-1.7b-instruct-q4_k_m.gguf")
FAMILY = (
    DEFAULT,
    HubModel("360M", "smollm2-360m-instruct-q8_0.gguf"),
    HubModel("135M"),
)


def find_model(name: str) -> HubModel:
    """The model with this size, name or repository, in any case. No name gives the default."""
    if not name:
        return DEFAULT
    for model in FAMILY:
        if name.lower() in (model.size.lower(), model.name.lower(), model.repo.lower()):
            return model
    known = ", ".join(f"local:{model.size}" for model in FAMILY)
    raise SetupError(f"Unknown local model {name!r}. Use {known} or local:path/to/model.gguf.")
