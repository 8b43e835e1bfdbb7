from contextlib import ExitStack
from functools import cache

import pytest

from tests.providers.apis import APIS
from tests.providers.service import Service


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
