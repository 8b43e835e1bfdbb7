"""Each provider's wire format: how its client is built, what it sends, and how it is answered."""

import json
import struct
import zlib
from dataclasses import dataclass, replace
from decimal import Decimal
from uuid import uuid4


@dataclass
class Asked:
    """A request, in terms that are the same for every provider."""

    body: dict
    limit: int | None
    may_call_tools: bool
    streamed: bool
    schema: dict | None


@dataclass
class Said:
    """A reply as it was generated. `ending` is "stop", "tool", "length" or "refusal"."""

    model: str
    text: str
    call: tuple[str, str] | None  # The tool's name, and its arguments as JSON.
    ending: str
    tokens_in: int
    tokens_out: int
    written: int  # The part of the input that was written to a cache.
    ttl: str


def server_sent(event, name=None):
    return ((f"event: {name}\n" if name else "") + f"data: {json.dumps(event)}\n\n").encode()


def thinking_problem(thinking, limit):
    if thinking and limit is not None and limit <= thinking.get("budget_tokens", 0):
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    return None


class Api:
    """`stream` returns the parts that hold the reply's content, and the parts that end it."""

    stream_type = "text/event-stream"
    refuses = True
    streams_arguments = True
    counts_at = None
    """How the path ends at which the provider counts a request's tokens, if it does."""

    def problem(self, body):
        """Why the provider would answer this request with a 400, if it would."""

    def error(self, status, message, delay):
        return {"error": {"type": "error", "message": message}}, {"Retry-After": delay}

    def counted(self, tokens):
        return {"input_tokens": tokens}


class OpenAI(Api):
    name, default, rates = "openai", "gpt-4o", (Decimal("2.5"), 10)
    overflow = "This model's maximum context length is 8192 tokens. context_length_exceeded"
    counts_at = "/responses/input_tokens"

    def client(self, url, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(base_url=url, api_key="test-key", stream_usage=True, **options)

    def read(self, path, body):
        may_call = "tools" in body and body.get("tool_choice") != "none"
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        return Asked(body, body.get("max_completion_tokens"), may_call, body["stream"], schema)

    def problem(self, body):
        if "tool_choice" in body and "tools" not in body:
            return "'tool_choice' is only allowed when 'tools' are specified."
        return None

    def whole(self, said):
        message = {"role": "assistant", "content": said.text}
        if said.call:
            function = dict(zip(("name", "arguments"), said.call, strict=True))
            message["tool_calls"] = [
                {"index": 0, "id": "call_1", "type": "function", "function": function}
            ]
        reasons = {"tool": "tool_calls", "refusal": "content_filter"}
        choice = {"message": message, "finish_reason": reasons.get(said.ending, said.ending)}
        usage = {"prompt_tokens": said.tokens_in, "completion_tokens": said.tokens_out}
        usage["total_tokens"] = said.tokens_in + said.tokens_out
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "system_fingerprint": "fp",
            "model": said.model,
            "choices": [{"index": 0, **choice}],
            "usage": usage,
        }

    def stream(self, said):
        whole = self.whole(said) | {"object": "chat.completion.chunk"}
        usage, (choice,) = whole.pop("usage"), whole["choices"]
        first = {"index": 0, "delta": choice.pop("message"), "finish_reason": None}
        ends = [{"choices": [{**choice, "delta": {}}]}, {"choices": [], "usage": usage}]
        ends = [server_sent(whole | end) for end in ends]
        return [server_sent(whole | {"choices": [first]})], [*ends, b"data: [DONE]\n\n"]


class Azure(OpenAI):
    name, counts_at = "azure", None

    def client(self, url, **options):
        from langchain_openai import AzureChatOpenAI

        settings = {"api_key": "test-key", "api_version": "2024-10-21", "azure_deployment": "prod"}
        return AzureChatOpenAI(azure_endpoint=url, stream_usage=True, **settings | options)


class Responses(OpenAI):
    name = "responses"

    def client(self, url, **options):
        return super().client(url, use_responses_api=True, **options)

    def read(self, path, body):
        may_call = "tools" in body and body.get("tool_choice") != "none"
        schema = body.get("text", {}).get("format", {}).get("schema")
        return Asked(body, body.get("max_output_tokens"), may_call, body["stream"], schema)

    def whole(self, said):
        output = []
        if said.text:
            content = [{"type": "output_text", "text": said.text, "annotations": []}]
            output.append(
                {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
            )
        if said.call:
            call = dict(zip(("name", "arguments"), said.call, strict=True))
            output.append({"type": "function_call", "id": "fc_1", "call_id": "call_1", **call})
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(said.ending)
        return {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": 0,
            "model": said.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": {"input_tokens": said.tokens_in, "output_tokens": said.tokens_out},
        }

    def stream(self, said):
        whole = self.whole(said)
        begun = {**whole, "status": "in_progress", "output": [], "usage": None}
        content = [("created", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "content_index": 0, "item_id": item["id"]}
            if item["type"] == "message":
                empty, delta = {"content": []}, ("output_text.delta", {**at, "delta": said.text})
            else:
                empty = {"arguments": ""}
                delta = ("function_call_arguments.delta", {**at, "delta": said.call[1]})
            content += [("output_item.added", {**at, "item": item | empty}), delta]
        return [
            [server_sent({"type": f"response.{kind}", **event}) for kind, event in part]
            for part in (content, [(whole["status"], {"response": whole})])
        ]


class Compatible(OpenAI):
    """An API that follows OpenAI's Chat Completions, with the older name for the reply's limit."""

    counts_at = None

    def read(self, path, body):
        asked = super().read(path, {"stream": False} | body)
        return replace(asked, limit=asked.limit or body.get("max_tokens"))


class OpenRouter(Compatible):
    name, default = "openrouter", "openai/gpt-4o"

    def client(self, url, **options):
        from langchain_openrouter import ChatOpenRouter

        return ChatOpenRouter(base_url=url, api_key="test-key", **options)

    def error(self, status, message, delay):
        return {"error": {"code": status, "message": message}}, {"Retry-After": delay}


class Mistral(Compatible):
    name, default, rates = "mistral", "mistral-large-latest", (2, 6)
    overflow = (
        "Prompt contains 140000 tokens, too large for model with 131072 maximum context length"
    )
    refuses = False

    def client(self, url, **options):
        from langchain_mistralai import ChatMistralAI

        return ChatMistralAI(base_url=url, api_key="test-key", **options)

    def stream(self, said):
        """The usage comes with the finish reason, and not in a chunk of its own."""
        content, (end, usage, done) = super().stream(said)
        last = json.loads(usage[6:]) | json.loads(end[6:])
        return content, [server_sent(last), done]


class Anthropic(Api):
    name, default, rates = "anthropic", "claude-sonnet-4-5", (3, 15)
    overflow = "prompt is too long: 210000 tokens > 200000 maximum"
    counts_at = "/count_tokens"

    def client(self, url, **options):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(base_url=url, api_key="test-key", **options)

    def read(self, path, body):
        may_call = "tools" in body and body.get("tool_choice") != {"type": "none"}
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return Asked(body, body["max_tokens"], may_call, body.get("stream", False), schema)

    def problem(self, body):
        if not isinstance(body.get("tool_choice", {}), dict):
            return "tool_choice: Input should be a valid dictionary"
        return thinking_problem(body.get("thinking"), body["max_tokens"])

    def whole(self, said):
        content = [{"type": "text", "text": said.text}] if said.text else []
        if said.call:
            name, arguments = said.call
            use = {"type": "tool_use", "id": "toolu_1", "name": name}
            content.append({**use, "input": json.loads(arguments)})
        return self._message(said, content, self._reason(said))

    def stream(self, said):
        blocks = []
        if said.text:
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": said.text}))
        if said.call:
            use = {"type": "tool_use", "id": "toolu_1", "name": said.call[0], "input": {}}
            blocks.append((use, {"type": "input_json_delta", "partial_json": said.call[1]}))
        message = self._message(said, [], None)
        content = [{"type": "message_start", "message": message}]
        for index, (start, delta) in enumerate(blocks):
            content += [
                {"type": "content_block_start", "index": index, "content_block": start},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        usage = {name: n for name, n in message["usage"].items() if name != "cache_creation"}
        ends = [
            {"type": "message_delta", "delta": {"stop_reason": self._reason(said)}, "usage": usage},
            {"type": "message_stop"},
        ]
        return [[server_sent(event, event["type"]) for event in part] for part in (content, ends)]

    def _reason(self, said):
        reasons = {"stop": "end_turn", "tool": "tool_use", "length": "max_tokens"}
        return reasons.get(said.ending, said.ending)

    def _message(self, said, content, reason):
        written = {f"ephemeral_{ttl}_input_tokens": 0 for ttl in ("5m", "1h")}
        usage = {
            "input_tokens": said.tokens_in - said.written,
            "output_tokens": said.tokens_out,
            "cache_creation_input_tokens": said.written,
            "cache_creation": written | {f"ephemeral_{said.ttl}_input_tokens": said.written},
        }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": said.model}
        return {**message, "content": content, "stop_reason": reason, "usage": usage}


class Gemini(Api):
    name, default, rates = "gemini", "gemini-2.5-flash", (Decimal("0.3"), Decimal("2.5"))
    overflow = "The input token count exceeds the maximum number of tokens allowed (1048576)."
    streams_arguments, counts_at = False, ":countTokens"

    def counted(self, tokens):
        return {"totalTokens": tokens}

    def client(self, url, **options):
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(base_url=url, api_key="test-key", vertexai=False, **options)

    def read(self, path, body):
        config = body.get("generationConfig", {})
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        limit, schema = config.get("maxOutputTokens"), config.get("responseJsonSchema")
        return Asked(body, limit, "tools" in body and mode != "NONE", "stream" in path, schema)

    def problem(self, body):
        asked = self.read("", body)
        if asked.schema and asked.may_call_tools:
            return "Function calling with a response mime type: 'application/json' is unsupported"
        return None

    def error(self, status, message, delay):
        retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{delay}s"}
        return {"error": {"code": status, "message": message, "details": [retry]}}, {}

    def whole(self, said):
        parts = [{"text": said.text}] if said.text else []
        if said.call:
            parts.append({"functionCall": {"name": said.call[0], "args": json.loads(said.call[1])}})
        reason = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(said.ending, "STOP")
        return self._response(said, parts, finishReason=reason)

    def stream(self, said):
        (candidate,) = self.whole(said)["candidates"]
        content = self._response(said, candidate["content"]["parts"])
        end = self._response(said, [{"text": ""}], finishReason=candidate["finishReason"])
        return [server_sent(content)], [server_sent(end)]

    def _response(self, said, parts, **candidate):
        usage = {
            "promptTokenCount": said.tokens_in,
            "candidatesTokenCount": said.tokens_out,
            "totalTokenCount": said.tokens_in + said.tokens_out,
        }
        candidates = [{"content": {"role": "model", "parts": parts}, **candidate}]
        return {"candidates": candidates, "usageMetadata": usage, "modelVersion": said.model}


class Ollama(Api):
    name, default, rates = "ollama", "llama3.2", (1, 2)
    overflow = "the input length exceeds the context length"
    stream_type = "application/x-ndjson"
    refuses = streams_arguments = False

    def client(self, url, **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(base_url=url, **options)

    def read(self, path, body):
        limit = body.get("options", {}).get("num_predict")
        return Asked(body, limit, bool(body.get("tools")), body["stream"], body.get("format"))

    def error(self, status, message, delay):
        return {"error": message}, {}

    def stream(self, said):
        message = {"role": "assistant", "content": said.text}
        if said.call:
            function = {"name": said.call[0], "arguments": json.loads(said.call[1])}
            message["tool_calls"] = [{"function": function}]
        end = {
            "message": {"role": "assistant", "content": ""},
            "done": True,
            "done_reason": "length" if said.ending == "length" else "stop",
            "prompt_eval_count": said.tokens_in,
            "eval_count": said.tokens_out,
        }
        parts = ({"message": message, "done": False}, end)
        return [[json.dumps({"model": said.model, **part}).encode() + b"\n"] for part in parts]


class Bedrock(Api):
    name, default, rates = "bedrock", "global.anthropic.claude-sonnet-4-5-20250929-v1:0", (3, 15)
    overflow = "Input is too long for requested model."
    stream_type = "application/vnd.amazon.eventstream"
    counts_at = "/count-tokens"

    def counted(self, tokens):
        return {"inputTokens": tokens}

    def client(self, url, **options):
        from langchain_aws import ChatBedrockConverse

        keys = {"aws_access_key_id": "test-id", "aws_secret_access_key": "test-key"}
        return ChatBedrockConverse(endpoint_url=url, region_name="us-east-1", **keys, **options)

    def read(self, path, body):
        limit = body.get("inferenceConfig", {}).get("maxTokens")
        structure = body.get("outputConfig", {}).get("textFormat", {}).get("structure")
        schema = structure and json.loads(structure["jsonSchema"]["schema"])
        return Asked(body, limit, "toolConfig" in body, path.endswith("stream"), schema)

    def problem(self, body):
        config = body.get("toolConfig")
        blocks = [block for message in body["messages"] for block in message["content"]]
        if not config and any("toolUse" in block or "toolResult" in block for block in blocks):
            return "The toolConfig field must be defined when using toolUse and toolResult blocks."
        chosen = (config or {}).get("toolChoice", {}).get("tool", {}).get("name")
        if chosen and chosen not in [tool["toolSpec"]["name"] for tool in config["tools"]]:
            return f"Tool '{chosen}' not found in provided tools."
        thinking = body.get("additionalModelRequestFields", {}).get("thinking")
        return thinking_problem(thinking, self.read("", body).limit)

    def error(self, status, message, delay):
        kinds = {400: "ValidationException", 429: "ThrottlingException"}
        kind = kinds.get(status, "ServiceUnavailableException")
        return {"message": message}, {"x-amzn-ErrorType": kind, "Retry-After": delay}

    def whole(self, said):
        content = [{"text": said.text}] if said.text else []
        if said.call:
            use = {"toolUseId": "tool_1", "name": said.call[0], "input": json.loads(said.call[1])}
            content.append({"toolUse": use})
        output = {"message": {"role": "assistant", "content": content}}
        return {"output": output, **self._stop(said), **self._usage(said)}

    def stream(self, said):
        content = [("messageStart", {"role": "assistant"})]
        if said.text:
            content += [
                ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": said.text}})
            ]
        if said.call:
            start = {"toolUse": {"toolUseId": "tool_1", "name": said.call[0]}}
            delta = {"toolUse": {"input": said.call[1]}}
            content += [
                ("contentBlockStart", {"contentBlockIndex": 1, "start": start}),
                ("contentBlockDelta", {"contentBlockIndex": 1, "delta": delta}),
            ]
        ends = [("messageStop", self._stop(said)), ("metadata", self._usage(said))]
        return [[self._frame(*event) for event in part] for part in (content, ends)]

    def _stop(self, said):
        reasons = {"tool": "tool_use", "length": "max_tokens", "refusal": "guardrail_intervened"}
        return {"stopReason": reasons.get(said.ending, "end_turn")}

    def _usage(self, said):
        usage = {
            "inputTokens": said.tokens_in - said.written,
            "outputTokens": said.tokens_out,
            "totalTokens": said.tokens_in + said.tokens_out,
            "cacheWriteInputTokens": said.written,
            "cacheDetails": [{"ttl": said.ttl, "inputTokens": said.written}],
        }
        return {"usage": usage, "metrics": {"latencyMs": 1}}

    def _frame(self, kind, event):
        """One message of AWS's binary event stream, whose headers here are all strings."""
        headers = b"".join(
            bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
            for name, value in ((b":message-type", b"event"), (b":event-type", kind.encode()))
        )
        payload = json.dumps(event).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
        return frame + struct.pack(">I", zlib.crc32(frame))


APIS = {
    api.name: api()
    for api in (OpenAI, Azure, Responses, Anthropic, Gemini, Ollama, Bedrock, OpenRouter, Mistral)
}
