import pytest

from react_agent import known_secrets, references


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Makes this process know of secrets what a new one would: only its environment."""

    def forget():
        monkeypatch.setattr(known_secrets, "_by_spelling", {})
        monkeypatch.setattr(references, "_unnamed", {})

    forget()
    return forget
