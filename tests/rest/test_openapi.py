"""Generated requests, checked against the specification's OpenAPI file and against our own.

For a longer search: FUZZ_EXAMPLES=300 FUZZ_SEED=2 pytest tests/rest/test_openapi.py --timeout 0
"""

import json
import os
import re
from pathlib import Path

import hypothesis
import jsonschema
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from gateway.app import TABLES
from gateway.commands import COMMANDS
from tests.rest.calls import ok
from tests.support.stack import stack_fixture
from tests.support.waiting import TIMEOUT

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "4"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]

fuzzed = stack_fixture()


@pytest.fixture
def session():
    with requests.Session() as opened:
        opened.trust_env = False
        yield opened


@pytest.fixture
def ours(fuzzed, session):
    return ok(session.get(f"{fuzzed.url}/openapi.json"))


@pytest.fixture
def upstream():
    if not (folder := os.environ.get("THREADWIRE_SPEC_DIR")):
        pytest.skip("THREADWIRE_SPEC_DIR does not name a folder with Agent Protocol's openapi.json")
    document = json.loads(Path(folder, "openapi.json").read_text())
    # A slip asks requests for a reply's fields.
    del document["components"]["schemas"]["RunStream"]["allOf"][1]["required"]
    # Streams are described as one string or as JSON, whereas schemathesis checks each event.
    event = {"contentMediaType": "application/json", "contentSchema": {"$ref": "#/components/schemas/StreamingEvent"}}
    content = {"text/event-stream": {"schema": {"type": "object", "properties": {"data": event}}}}
    for path, method in (("/runs/stream", "post"), ("/runs/{run_id}/stream", "get")):
        document["paths"][path][method]["responses"]["200"]["content"] = content
    return document


def operations(document):
    return {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}


def test_every_route_and_command_is_documented_in_valid_schemas(fuzzed, session, ours):
    of_sdks = ok(session.get(f"{fuzzed.url}/langgraph/openapi.json"))
    routes = {(each.method, each.path.replace(":path", "")) for _, table in TABLES for each in table}

    assert operations(ours) | operations(of_sdks) >= routes - {("GET", "/openapi.json")}
    assert [command["title"] for command in ours["components"]["schemas"]["Command"]["oneOf"]] == list(COMMANDS)
    for document in (ours, of_sdks):
        schemathesis.openapi.from_dict(document).validate()
        schemas = document["components"]["schemas"]
        assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= schemas.keys()
        jsonschema.Draft202012Validator.check_schema({"$defs": schemas})


def test_every_operation_and_default_of_the_specification_is_ours(upstream, ours):
    assert len(operations(upstream)) == 27 and operations(upstream) <= operations(ours)
    for name, schema in upstream["components"]["schemas"].items():
        for field, rules in schema.get("properties", {}).items():
            if "default" in rules:
                assert ours["components"]["schemas"][name]["properties"][field]["default"] == rules["default"]


@pytest.mark.parametrize("source", ["upstream", "ours"])
def test_generated_requests_get_only_documented_replies(request, fuzzed, session, source):
    schema = schemathesis.openapi.from_dict(request.getfixturevalue(source))
    if source == "ours":
        # Only here do generated requests hold real commands and our extensions.
        schema = schema.include(path_regex=r"^/(threads/\{thread_id\}/commands|runs/wait|store/.*)$")
    for operation in schema.get_all_operations():
        fuzz(operation.ok(), fuzzed.url, session)


def fuzz(operation, url, session):
    cases = strategies.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode])

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=HealthCheck
    )
    @hypothesis.given(cases, strategies.booleans())
    def check(case, at_random):
        fields = case.body if isinstance(case.body, dict) else {}
        # A generated URL would have the worker call a stranger.
        fields.pop("webhook", None)
        if not at_random:
            run = ok(session.post(f"{url}/runs/wait", json={"input": "hi", "on_completion": "keep"}))["run"]
            for given in (case.path_parameters or {}, fields):
                given.update({name: run[name] for name in ("thread_id", "run_id", "agent_id") if name in given})
        if operation.label == "POST /threads/{thread_id}/stream":
            # This stream never ends, so only its status can be checked.
            arguments = case.as_transport_kwargs(base_url=url)
            with session.request(**arguments, stream=True, timeout=TIMEOUT) as response:
                assert response.status_code in (200, 422)
        else:
            case.call_and_validate(base_url=url, session=session, checks=CHECKS, timeout=TIMEOUT)

    check()
