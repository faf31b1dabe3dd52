"""A team's own servers, as programs: `python team_servers.py mcp|agent|endless PORT`."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import create_connection

ORDERS = {"17": "shipped", "18": "lost"}


@contextmanager
def running(name, **environment):
    from tests.support.live import free_port, wait_for

    def is_listening():
        assert process.poll() is None
        with suppress(OSError), create_connection(("127.0.0.1", port)):
            return True

    port = free_port()
    process = subprocess.Popen([sys.executable, "-P", __file__, name, str(port)], env=environment)
    try:
        wait_for(is_listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def serve_mcp(port):
    import asyncio

    from mcp.server import MCPServer

    server = MCPServer("orders")

    @server.tool()
    def lookup_order(number: str) -> str:
        """Says where an order is."""
        return ORDERS[number]

    asyncio.run(server.run_streamable_http_async(host="127.0.0.1", port=port))


def serve_agent(port):
    """Exports through the SDK's default batching, to wherever OTEL_ variables say."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.propagate import extract
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    span = provider.get_tracer("orders").start_as_current_span
    model_call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
    }

    class Agent(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            parent = extract({name.lower(): value for name, value in self.headers.items()})
            with span("handle", parent, attributes={"session.id": asked["thread"]}):
                if status := ORDERS.get(asked["text"].split()[-1]):
                    with span("tool", attributes={"gen_ai.tool.name": "lookup_order"}):
                        pass
                with span("chat", attributes=model_call):
                    reply = json.dumps({"data": [{"say": status or "No idea."}]}).encode()
            self.send_response(200 if self.headers["X-Token"] == "a-secret-of-the-team" else 401)
            self.end_headers()
            self.wfile.write(reply)

    ThreadingHTTPServer(("127.0.0.1", port), Agent).serve_forever()


def serve_endless(port):
    class Endless(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            while True:
                self.wfile.write(b'data: {"choices": [{"delta": {"content": "and "}}]}\n\n')
                time.sleep(0.01)

    ThreadingHTTPServer(("127.0.0.1", port), Endless).serve_forever()


if __name__ == "__main__":
    {"mcp": serve_mcp, "agent": serve_agent, "endless": serve_endless}[sys.argv[1]](
        int(sys.argv[2])
    )
