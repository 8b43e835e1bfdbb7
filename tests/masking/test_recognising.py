"""What counts as a secret, and what is left alone."""

import base64
import random
from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolArg, ToolException, tool
from pydantic import BaseModel

from react_agent.known_secrets import remember_secrets
from react_agent.redaction import redact
from react_agent.references import from_stored, to_stored
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import own, stock


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("PGPASSWORD", "hunter2", None),
        ("MYSQL_PWD", "Swordfish", None),
        ("db_pass", "Swordfish", None),
        ("SHOP_API_KEY", "customer_id", None),
        ("STRIPE_KEY", "rk_9fK2mQ7xLp41", None),
        ("SECRET_KEY_BASE", "0a1b2c3d4e5f", None),
        ("GH_TOKEN", "ghp_0a1b2c3d4e5f\n", "ghp_0a1b2c3d4e5f"),
        ("DATABASE_URL", "postgresql://app:p%40ss%2Fw0rd@db/shop", "p@ss/w0rd"),
        ("DATABASE_URL", "postgresql://app:p%40ss%2fw0rd@db/shop", "p%40ss%2fw0rd"),
        ("BROKER", "amqp://app:pass/w@rd1@queue/shop", "pass/w@rd1"),
        ("REDIS_URL", "redis://:Swordfish@cache", "Swordfish"),
        ("DSN", "host=db password='two words' user=app", "two words"),
        ("ODBC", "Server=db;Pwd=Swordfish;Uid=app", "Swordfish"),
    ],
)
def test_a_secret_in_the_environment_is_masked(monkeypatch, name, value, secret):
    monkeypatch.setenv(name, value)
    remember_secrets()
    assert redact(f"<{secret or value}>") == "<[redacted]>"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PARTITION_KEY", "customer_id"),
        ("CACHE_KEY", "a81f-2024-v2"),
        ("JOIN_KEY", "orderNumber"),
        ("S3_KEY", "reports/2024/q1.csv"),
        ("SSH_KEY", "/home/ada/.ssh/id_rsa"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("DB_PASSWORD_FILE", "/run/secrets/db"),
        ("OLDPWD", "/home/ada/work"),
        ("MAX_TOKENS", "10000000"),
        ("DB_PASSWORD", "none"),
        ("DATABASE_URL", "postgresql://application@db:5432/shop"),
    ],
)
def test_a_setting_is_left_alone(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    remember_secrets()
    assert redact(value) == value


@pytest.mark.parametrize(
    "slug",
    [
        "sk-ii-facial-treatment-essence",
        "SK-II-Facial-Treatment-Essence-230ml",
        "sk-telecom-reports-q3-2024-results",
        "sk-hynix-halbleiterproduktion",
        "sk-ii-facial-treatment-essence-5f3a9c0e7b1d4a2c",
        "task-5f3a9c0e7b1d4a2c5f3a",
    ],
)
def test_a_slug_is_left_alone(slug):
    assert redact(f"https://shop.example/{slug}") == f"https://shop.example/{slug}"


def test_keys_of_real_shapes_are_masked_without_being_known():
    chance = random.Random(0)
    for prefix, size in [("sk-proj-", 117), ("sk-ant-api03-", 69), ("sk-", 36)] * 200:
        key = prefix + base64.urlsafe_b64encode(chance.randbytes(size)).decode()
        for before in (" ", "\\n", "Bearer%20"):
            assert redact(before + key) == f"{before}[redacted]"


def test_text_that_looks_like_a_reference_survives(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Swordfish")
    reference = to_stored({"text": "Swordfish"})["text"]
    assert "DB_PASSWORD" in reference
    for text in (reference, "[secret:", "[secret::", "[secret:Swordfish]", "[redacted]"):
        for document in ({"text": text}, {text: [text, "Swordfish", f"{text}Swordfish:{text}"]}):
            assert from_stored(to_stored(document), "it") == document


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("wraps", [False, True])
def test_a_validation_error_does_not_quote_the_context(build, wraps):
    class Account(BaseModel):
        number: int

    @tool
    def refund(amount: int, card: Annotated[str, InjectedToolArg]) -> str:
        """Refund an amount."""
        try:
            return str(Account(number=card))
        except ValueError as error:
            raise ToolException(str(error)) from error

    given = {"amount": 5} if wraps else {"other": 5}
    model = ScriptedModel([action("refund", given), answer("No.")])
    agent = build(model, [refund], handle_tool_errors=True)
    step = agent.invoke({"input": "Refund."}, context={"card": "visa-4417"}).record.steps[0]
    assert step.status == "failed"
    assert "4417" not in f"{step.traceback} {step}"
