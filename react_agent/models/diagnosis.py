"""Explains which setting to change when a model call fails."""

from langchain_core.exceptions import (
    ModelAuthenticationError,
    ModelConnectionError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelTimeoutError,
)

_FIXES: dict[type[Exception], str] = {
    ModelTimeoutError: "{server} did not answer in time. Check that it is up, and check {url}.",
    ModelConnectionError: "Cannot reach {server}. Check that it is running, and check {url}.",
    ModelAuthenticationError: "{server} wants a valid key. Set {key} in the environment or .env.",
    ModelPermissionDeniedError: "{server} denied access. Check that {key} may use this model.",
    ModelNotFoundError: (
        "{server} does not know this model. Check --model or REACT_AGENT_MODEL, and check {url}."
    ),
}


def explain_model_error(error: BaseException) -> str | None:
    """One line with the fix for a dead server, a wrong key or an unknown model; otherwise `None`.

    The line quotes neither the server's reply nor the URL's credentials: either may hold a key.
    """
    fix = next((fix for kind, fix in _FIXES.items() if isinstance(error, kind)), None)
    if fix is None:
        return None
    url = getattr(getattr(error, "request", None), "url", None)
    address = getattr(url, "netloc", b"").decode()
    from_openai = type(error).__module__.startswith("langchain_openai")
    line = fix.format(
        server=f"the model server at {address}" if address else "the model server",
        key="OPENAI_API_KEY" if from_openai else "the provider's API key",
        url="OPENAI_BASE_URL (it usually ends in /v1)" if from_openai else "its address",
    )
    return line[0].upper() + line[1:]
