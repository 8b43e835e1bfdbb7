"""An OpenAI-compatible server on loopback, which keeps its own ledger of what it would bill."""

import json
import select
import threading
import time
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_openai import ChatOpenAI

PRICE_IN, PRICE_OUT = Decimal("2.5"), Decimal(10)  # Dollars per million tokens.


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # Of (name, arguments).
    status: int = 200
    headers: dict = field(default_factory=dict)
    billed: bool | None = None  # By default, only a success is.
    stall: str | None = None  # "hang" or "drip".
    delay: float = 0.0
    usage: bool = True
    cached: int = 0
    logprob: float | None = None


class Server(ThreadingHTTPServer):
    """Answers with `script`: a list whose last reply repeats, or a function of the request."""

    request_queue_size = 256

    def __init__(self, script=(), bytes_per_token=4):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.bytes_per_token = script, bytes_per_token
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.bill, self.tokens = [], Decimal(0), 0
        self.charges = []  # Of (request, dollars): the bill, line by line.
        self.hung_up, self.closing = threading.Event(), threading.Event()
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def model(self, model="gpt-4o", **options):
        return ChatOpenAI(model=model, base_url=self.url, api_key="test-key-123456", **options)

    def next_reply(self, request):
        with self.lock:
            self.requests.append(request)
            number = len(self.requests)
        script = self.script
        reply = script(request) if callable(script) else script[min(number, len(script)) - 1]
        return Reply(reply) if isinstance(reply, str) else reply

    def count(self, text):
        return -(-len(text.encode()) // self.bytes_per_token)

    def handle_error(self, request, client_address):
        self.hung_up.set()


def prompt_of(request):
    if "prompt" in request:
        return "".join(request["prompt"])
    messages = request.get("messages") or request["input"]
    return "\n".join(str(message.get("content") or "") for message in messages)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/input_tokens"):  # Like most compatible servers, it cannot count.
            return self.send("{}", Reply(status=404))
        reply = self.server.next_reply(request)
        choice, usage = self.generate(request, reply)
        time.sleep(reply.delay)
        if reply.stall:
            return self.stall(reply.stall)
        if reply.status != 200:
            return self.send(json.dumps({"error": {"message": reply.text}}), reply)
        body = {"id": "1", "object": "chat.completion", "model": request["model"], "created": 0}
        usage = {"usage": usage} if reply.usage else {}
        if not request.get("stream"):
            return self.send(json.dumps({**body, "choices": [choice], **usage}), reply)
        events = [{**body, "choices": [{**choice, "delta": choice["message"]}]}]
        if request.get("stream_options", {}).get("include_usage"):
            events.append({**body, "choices": [], **usage})
        lines = [f"data: {json.dumps(event)}\n\n" for event in events]
        return self.send("".join(lines) + "data: [DONE]\n\n", reply, "text/event-stream")

    def generate(self, request, reply):
        server, text, finish = self.server, reply.text, "stop"
        for stop in request.get("stop") or ():
            text = text.partition(stop)[0]
        calls = [
            {
                "index": at,
                "id": f"call_{len(server.requests)}_{at}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for at, (name, arguments) in enumerate(reply.calls)
        ]
        tokens_out = server.count(text + "".join(json.dumps(call) for call in reply.calls))
        limit = request.get("max_completion_tokens") or request.get("max_tokens")
        if limit and tokens_out > limit:
            text = text.encode()[: limit * server.bytes_per_token].decode(errors="ignore")
            tokens_out, finish = limit, "length"
        messages = request.get("messages", [])
        extras = [request.get("tools"), *(message.get("tool_calls") for message in messages)]
        sent = prompt_of(request) + "".join(json.dumps(extra) for extra in extras if extra)
        tokens_in = server.count(sent) + 4 * len(messages) + 3
        if reply.status == 200 if reply.billed is None else reply.billed:
            paid_in = tokens_in - Decimal(reply.cached) / 2
            dollars = (paid_in * PRICE_IN + tokens_out * PRICE_OUT) / 10**6
            with server.lock:
                server.charges.append((request, dollars))
                server.bill += dollars
                server.tokens += tokens_in + tokens_out
        message = {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}
        choice = {"index": 0, "message": message, "text": text, "finish_reason": finish}
        if request.get("logprobs") and reply.logprob is not None:
            choice["logprobs"] = {"content": [{"token": "a", "logprob": reply.logprob}]}
        return choice, {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
            "prompt_tokens_details": {"cached_tokens": reply.cached},
        }

    def send(self, body, reply, kind="application/json"):
        self.send_response(reply.status)
        headers = {"Content-Type": kind, "Content-Length": len(body.encode()), **reply.headers}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def stall(self, how):
        self.close_connection = True
        if how == "drip":
            self.send_response(200)
            self.send_header("Connection", "close")
            self.end_headers()
        while not self.server.closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                return self.server.hung_up.set()
            if how == "drip":
                self.wfile.write(b"\n")
        return None


def question_of(request):
    return prompt_of(request).rpartition("Question: ")[2].strip()


def parrot(request):
    """A script that answers each question with itself."""
    return f"Final Answer: {question_of(request)}"
