import logging
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.provider import Provider, Status, calls, says
from tests.support.stack import Stack, free_port
from tests.support.waiting import wait_until
from tests.support.wire import api, new_thread, open_socket, say
from threadwire.telemetry import tracing

AGENTS = {"forecaster": "tests.ops.agents:forecaster", "echo": "threadwire.agents.echo:echo"}
CALLER = "00f067aa0ba902b7"
ERROR = 2


class Collector(ThreadingHTTPServer):
    """Receives OTLP over HTTP."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exports)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans = []
        self.services = {}
        self.received = b""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    async def trace(self, trace_id, *names):
        """The trace's spans in the order begun, once it has those named."""

        def spans():
            found = [span for span in self.spans if span.trace_id.hex() == trace_id]
            return set(names) <= {span.name for span in found} and found

        return sorted(await wait_until(spans, f"the spans {names}"), key=lambda span: span.start_time_unix_nano)


class Exports(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received += body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans = [span for scope in resource.scope_spans for span in scope.spans]
            self.server.services |= {span.span_id: attributes(resource.resource)["service.name"] for span in spans}
            self.server.spans += spans
        self.send_response_only(200)
        self.end_headers()


def attributes(owner):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in owner.attributes}


def family(spans):
    """Each span's name, with its parent's."""
    names = {span.span_id.hex(): span.name for span in spans} | {CALLER: "caller", "": None}
    return {(names[span.parent_span_id.hex()], span.name) for span in spans}


def new_trace(flags="01"):
    trace_id = secrets.token_hex(16)
    return trace_id, {"traceparent": f"00-{trace_id}-{CALLER}-{flags}"}


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector
        collector.shutdown()


@pytest.fixture(scope="module")
def stack(provider, collector):
    env = {"PROVIDER_URL": provider.url, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    with Stack(AGENTS, env=env) as stack:
        yield stack


async def run(stack, headers, agent="forecaster", text="a private question"):
    async with api(stack.gateway, headers) as http:
        return await http.post("/runs/wait", json={"agent_id": agent, "input": say(text)})


async def test_one_trace_runs_from_the_request_to_the_model_and_the_tools(stack, provider, collector):
    provider.script(calls(weather={"city": "Oslo"}, audited={}), says("A private answer."))
    trace_id, headers = new_trace()
    assert (await run(stack, headers)).status_code == 200

    request, agent = "POST /runs/wait", "invoke_agent forecaster"
    spans = await collector.trace(trace_id, request, agent)
    assert family(spans) == {
        ("caller", request),
        (request, "queued"),
        (request, agent),
        (agent, "chat small"),
        (agent, "execute_tool weather"),
        (agent, "execute_tool audited"),
        ("execute_tool audited", "audit"),
    }
    newest = {span.name: span for span in spans}
    assert attributes(newest["chat small"])["gen_ai.usage.output_tokens"] == 3
    assert attributes(newest[agent])["threadwire.outcome"] == "success"
    assert collector.services[newest[request].span_id] == "threadwire-gateway"
    assert collector.services[newest[agent].span_id] == "threadwire-worker"
    assert f"trace_id={trace_id}]: looking up Oslo" in stack.worker.log
    assert b"private" not in collector.received


async def test_failures_are_marked_without_their_text(stack, provider, collector):
    provider.script(Status(503), calls(weather={"city": "Atlantis"}), Status(400, "Atlantis"))
    trace_id, headers = new_trace()
    await run(stack, headers)
    spans = await collector.trace(trace_id, "invoke_agent forecaster")
    assert [(span.name, attributes(span)["error.type"]) for span in spans if span.status.code == ERROR] == [
        ("invoke_agent forecaster", "error"),
        ("chat small", "ModelError"),
        ("execute_tool weather", "LookupError"),
        ("chat small", "ModelError"),
    ]
    assert b"Atlantis" not in collector.received


async def test_each_command_on_a_socket_begins_a_trace_unless_the_handshake_names_one(stack, collector):
    async def two_runs(headers):
        async with open_socket(stack.gateway, thread := new_thread(), headers=headers) as socket:
            await socket.subscribe()
            for _ in range(2):
                await socket.start("echo", "hello")
                await socket.until()

        def spans():
            found = [span for span in collector.spans if attributes(span).get("gen_ai.conversation.id") == thread]
            return len(found) == 4 and found

        return await wait_until(spans)

    spans = await two_runs({"traceparent": "nonsense"})
    assert family(spans) == {(None, "run.start"), ("run.start", "invoke_agent echo")}
    assert len({span.trace_id for span in spans}) == 2

    trace_id, headers = new_trace()
    assert {span.trace_id.hex() for span in await two_runs(headers)} == {trace_id}


async def test_a_callers_choice_not_to_sample_holds_in_the_worker(stack, collector):
    (skipped, unsampled), (trace_id, headers) = new_trace("00"), new_trace()
    before = len(collector.spans)
    await run(stack, unsampled, "echo")
    await run(stack, headers, "echo")
    await collector.trace(trace_id, "POST /runs/wait", "invoke_agent echo")
    assert sum(span.name == "invoke_agent echo" for span in collector.spans[before:]) == 1
    assert skipped not in {span.trace_id.hex() for span in collector.spans}


async def test_a_graphs_calls_are_traced_and_its_logs_labelled(stack, collector):
    worker = stack.add_worker({"graph": "tests.ops.graph:graph"})
    trace_id, headers = new_trace()
    assert (await run(stack, headers, "graph")).status_code == 200
    agent = "invoke_agent graph"
    spans = await collector.trace(trace_id, "POST /runs/wait", agent)
    assert {(agent, "chat GenericFakeChatModel"), (agent, "execute_tool weather")} <= family(spans)
    assert f"trace_id={trace_id}]: a graph is looking up Oslo" in worker.log


async def test_a_collector_that_is_down_harms_neither_requests_nor_the_exit(stack):
    gateway = stack.add_gateway(env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"})
    async with api(gateway) as http:
        assert (await http.post("/runs/wait", json={"agent_id": "echo", "input": say("hello")})).status_code == 200
    assert gateway.terminate() == 0


@pytest.mark.parametrize(
    ("variable", "value", "warns"),
    [
        ("OTEL_SDK_DISABLED", "TRUE", False),
        ("OTEL_TRACES_EXPORTER", "none", False),
        ("OTEL_TRACES_EXPORTER", "zipkin", True),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", True),
    ],
)
def test_standard_variables_turn_tracing_off(monkeypatch, caplog, collector, variable, value, warns):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    monkeypatch.setenv(variable, value)
    with caplog.at_level(logging.WARNING), tracing.exporting("test") as tracer:
        assert tracer is None
    assert (variable in caplog.text) == warns
