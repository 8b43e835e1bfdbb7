import sys

import ddgs
import pytest
from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException

from react_agent import SetupError, web_search
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import enter, own, stock


@pytest.fixture
def service(monkeypatch):
    """Sets what the search engines give, or raise."""

    def respond(outcome):
        class Engines:
            def text(self, query, max_results):
                if isinstance(outcome, Exception):
                    raise outcome
                return outcome

        monkeypatch.setattr(ddgs, "DDGS", Engines)

    return respond


def test_a_result_is_its_title_address_and_a_short_snippet(service):
    service([{"title": "Oslo", "href": "https://example.org", "body": "x" * 1000}])
    assert web_search.invoke("Oslo") == "Oslo\nhttps://example.org\n" + "x" * 400


def test_finding_nothing_is_not_a_failure(service):
    service(DDGSException("No results found."))
    assert web_search.invoke("Oslo").startswith("No results")


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("error", [TimeoutException, RatelimitException, ConnectionError])
def test_a_network_error_is_an_observation(service, build, error):
    service(error("No luck"))
    result = enter(build(ScriptedModel([action("web_search", "Oslo"), answer("?")]), [web_search]))
    assert result.record.reason == "final_answer"
    assert result.record.steps[0].observation == f"The search failed. {error.__name__}: No luck"


def test_without_the_extra_it_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ddgs", None)
    with pytest.raises(SetupError, match="'search' extra"):
        web_search.invoke("Oslo")
