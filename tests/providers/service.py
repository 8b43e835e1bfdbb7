"""A loopback server that speaks one provider's API, and keeps its own bill."""

import asyncio
import json
import re
import threading
import time
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from langchain_core.callbacks import BaseCallbackHandler

from react_agent import Price
from tests.agents import own, own_native, stock, stock_native
from tests.providers.apis import Said
from tests.server import Handler, Server

CACHE_WRITE_FACTORS = {"5m": Decimal("1.25"), "1h": 2}


@dataclass
class Turn:
    text: str = ""
    call: tuple[str, str] | None = None  # The tool's name, and its arguments as JSON.
    refused: bool = False
    status: int = 200
    retry_after: str = "0"
    fault: str | None = None  # "hang", "disconnect", or "drop", which ends a stream early.
    pauses: bool = False  # A stream then waits before its end, until the client hangs up.
    written: int = 0
    ttl: str = "5m"
    model: str | None = None


class Service(Server):
    """Answers with `script`: a list of turns whose last repeats, or a function of the request."""

    def __init__(self, api):
        super().__init__()
        self.RequestHandlerClass, self.api = ServiceHandler, api
        self.url = self.url.removesuffix("/v1")
        self.reset()

    def reset(self):
        self.script, self.requests, self.times, self.problems = [], [], [], []
        self.bill, self.tokens, self.hung_up = Decimal(0), 0, threading.Event()
        self.counts = []
        self.held = 0
        """Input tokens that are billed though they are not in the request's text."""

    def model(self, **options):
        return self.api.client(self.url, **{"model": self.api.default} | options)

    @cached_property
    def default_model(self):
        """Some clients take a large part of a second to build."""
        return self.model()

    def tokens_in(self, body):
        """The tokens of a request's text. Its keys, punctuation and base64 data are not billed."""
        if isinstance(body, dict | list):
            return sum(map(self.tokens_in, body.values() if isinstance(body, dict) else body))
        return self.count(body) if isinstance(body, str) and "A" * 64 not in body else 0

    def generate(self, asked, turn):
        text, call = turn.text, turn.call
        ending = "refusal" if turn.refused else "tool" if call else "stop"
        tokens_out = self.count(text + "".join(call or ()))
        if asked.limit and tokens_out > asked.limit:
            text, tokens_out, ending = text[: asked.limit * 4], asked.limit, "length"
        plain = self.tokens_in(asked.body) + self.held
        rate_in, rate_out = self.api.rates
        paid_in = plain + turn.written * CACHE_WRITE_FACTORS[turn.ttl]
        self.bill += Decimal(paid_in * rate_in + tokens_out * rate_out) / 10**6
        self.tokens += plain + turn.written + tokens_out
        model = turn.model or self.api.default
        tokens_in = plain + turn.written
        return Said(model, text, call, ending, tokens_in, tokens_out, turn.written, turn.ttl)


class ServiceHandler(Handler):
    def do_POST(self):
        service, api = self.server, self.server.api
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.close_connection = True  # A kept connection would tie a client to one event loop.
        if re.search(r"input_tokens|count.?tokens", self.path, re.IGNORECASE):
            return self.count(body)
        asked = api.read(self.path, body)
        if problem := api.problem(body):
            service.problems.append(problem)
            return self.fail(Turn(problem, status=400))
        service.times.append(time.monotonic())
        turn = service.next_reply(asked)
        if turn.status != 200:
            return self.fail(turn)
        said = service.generate(asked, turn)
        if turn.fault in ("hang", "disconnect"):
            return self.stall("hang") if turn.fault == "hang" else None
        if not asked.streamed:
            return self.answer(200, json.dumps(api.whole(said)).encode())
        content, ends = api.stream(said)
        if turn.pauses:
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {api.stream_type}\r\n\r\n".encode())
            self.wfile.write(b"".join(content))
            return self.stall("hang")
        parts = content if turn.fault == "drop" else content + ends
        return self.answer(200, b"".join(parts), {"Content-Type": api.stream_type})

    def do_GET(self):
        """Gemini's description of a cached content."""
        cache = {"usageMetadata": {"totalTokenCount": self.server.held}}
        self.answer(200, json.dumps(cache).encode())

    def count(self, body):
        service, api = self.server, self.server.api
        service.counts.append(body)
        if not (api.counts_at and self.path.partition("?")[0].endswith(api.counts_at)):
            return self.fail(Turn("Not found", status=404))
        tokens = service.tokens_in(body) + (0 if api.name == "gemini" else service.held)
        return self.answer(200, json.dumps(api.counted(tokens)).encode())

    def fail(self, turn):
        body, headers = self.server.api.error(turn.status, turn.text, turn.retry_after)
        self.answer(turn.status, json.dumps(body).encode(), headers)

    def answer(self, status, body, headers=()):
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in {**usual, "Connection": "close", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class TokenListener(BaseCallbackHandler):
    def on_llm_new_token(self, token, **_):
        """Having this method is what makes a run stream."""


@dataclass(frozen=True)
class Way:
    """One way to run an agent on a service."""

    is_stock: bool
    streamed: bool
    is_async: bool = False

    def __str__(self):
        kind, delivery = (
            "stock" if self.is_stock else "own",
            "streamed" if self.streamed else "whole",
        )
        return f"{kind}-{delivery}{'-async' * self.is_async}"

    def agent(self, service, tools=(), *, model=None, native=True, **options):
        if service.api.name == "ollama":
            options["prices"] = {service.api.default: Price(*service.api.rates)}
        if self.is_stock:
            options["stream_runnable"] = self.streamed
        build = ((own, own_native), (stock, stock_native))[self.is_stock][native]
        return build(model or service.default_model, list(tools), **options)

    def run(self, *arguments, **options):
        """Build an agent, and return the record of its run, even if that raised."""
        agent, inputs = self.agent(*arguments, **options), {"input": "Why?"}
        config = {"callbacks": [TokenListener()]} if self.streamed else None
        try:
            if self.is_async:
                return asyncio.run(agent.ainvoke(inputs, config)).record
            return agent.invoke(inputs, config).record
        except Exception as error:
            return error.record


OWN, STOCK = Way(is_stock=False, streamed=False), Way(is_stock=True, streamed=False)
STREAMED = [Way(False, True), Way(True, True), Way(False, True, is_async=True)]
WAYS = [OWN, STOCK, *STREAMED]
