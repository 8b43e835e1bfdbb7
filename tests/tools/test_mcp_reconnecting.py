"""An HTTP server that drops connections and forgets sessions, behind the real MCP client."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from react_agent import MCPTools


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        server, request = (
            self.server,
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
        )
        if server.is_down:
            return None
        if request["method"] == "initialize":
            server.sessions += 1
            server.session = str(server.sessions)
            about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            return self.answer(
                request, result=about | {"serverInfo": {"name": "a", "version": "1"}}
            )
        if "Mcp-Session-Id" not in self.headers or "id" not in request:
            return self.send_error(400 if "id" in request else 202)
        if self.headers["Mcp-Session-Id"] != server.session:
            return self.send_error(server.status_when_expired)
        if request["method"] == "tools/list":
            tool = {"name": "pay", "inputSchema": {"type": "object"}}
            return self.answer(request, result={"tools": [tool]})
        server.calls.append(how := request["params"]["arguments"]["how"])
        if how == "refuse":
            return self.answer(request, error={"code": -32602, "message": "No."})
        if how == "drop":
            return None
        return self.answer(request, result={"content": [{"type": "text", "text": "Paid"}]})

    def answer(self, request, **fields):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Mcp-Session-Id", self.server.session)
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **fields}).encode())


@pytest.fixture
def http():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.sessions, server.is_down, server.status_when_expired = (
            [],
            0,
            False,
            404,
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        with MCPTools({"mcpServers": {"shop": {"url": url}}}) as toolkit:
            (tool,) = toolkit.get_tools()
            server.pay = lambda how="well": tool.invoke({"how": how})
            yield server
        server.shutdown()


def test_a_call_whose_connection_drops_is_not_sent_again_and_the_next_one_works(http):
    assert "may or may not have taken effect" in http.pay("drop")
    assert (http.pay(), http.calls) == ("Paid", ["drop", "well"])


def test_calls_to_an_expired_session_each_run_once_in_one_new_session(http):
    http.session = None
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(http.pay, "abc")) == ["Paid"] * 3
    assert (sorted(http.calls), http.sessions) == (["a", "b", "c"], 2)


def test_a_server_that_reports_an_expired_session_in_its_own_way_is_not_lost(http):
    http.session, http.status_when_expired = None, 400
    assert "'shop' failed" in http.pay()
    assert (http.pay(), http.calls) == ("Paid", ["well"])


def test_a_server_is_found_again_after_an_outage(http):
    http.is_down = True
    assert all("'shop' failed" in http.pay() for _ in range(2))
    http.is_down = False
    assert (http.pay(), http.calls) == ("Paid", ["well"])


def test_an_error_from_the_server_does_not_cost_the_session(http):
    assert http.pay("refuse").endswith("No.")
    assert (http.pay(), http.sessions) == ("Paid", 1)
