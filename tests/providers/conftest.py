from contextlib import ExitStack
from functools import cache

import pytest

from tests.providers.apis import APIS
from tests.providers.service import Service


def pytest_collection_modifyitems(items):
    """A stock agent does not change what a client does, so the similar APIs skip those ways."""

    def is_needless(item):
        given = getattr(getattr(item, "callspec", None), "params", {})
        is_similar = given.get("service") in ("azure", "responses", "openrouter", "mistral")
        return is_similar and getattr(given.get("way"), "is_stock", False)

    items[:] = [item for item in items if not is_needless(item)]


@pytest.fixture(scope="session")
def _running_service():
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(Service(APIS[name])))


@pytest.fixture(params=APIS)
def service(request, _running_service, monkeypatch):
    """A provider's server. Parametrize it indirectly, by name, to choose the providers."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    running = _running_service(request.param)
    running.reset()
    return running
