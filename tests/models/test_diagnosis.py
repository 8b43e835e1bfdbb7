import openai
import pytest

from react_agent.models import explain_model_error, load_model

KEY = "very-secret-key"


def explain_call_to(url):
    with pytest.raises(openai.APIError) as caught:
        load_model("openai:m", base_url=url, api_key=KEY, max_retries=0).invoke("hi")
    return explain_model_error(caught.value)


@pytest.mark.parametrize(
    ("status", "fix"),
    [(401, "Set OPENAI_API_KEY"), (403, "OPENAI_API_KEY may use"), (404, "REACT_AGENT_MODEL")],
)
def test_a_refusal_names_the_setting_and_not_the_key(provider, status, fix):
    provider.status = status
    line = explain_call_to(provider.url)
    assert fix in line
    assert KEY not in line


def test_a_dead_server_is_named_without_the_password_in_its_url(dead_url):
    line = explain_call_to(dead_url.replace("//", f"//user:{KEY}@"))
    assert f"Cannot reach the model server at {dead_url.removeprefix('http://')}." in line
    assert KEY not in line


def test_other_errors_have_no_explanation(provider):
    provider.status = 500
    assert explain_call_to(provider.url) is None
    assert explain_model_error(ValueError("boom")) is None
