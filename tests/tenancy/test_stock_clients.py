"""The ways in which LangGraph's Python SDK can present a credential."""

import pytest
from langgraph_sdk import get_client
from langgraph_sdk.errors import AuthenticationError

from tests.support.wire import say
from tests.tenancy.hosting import bearer, hosting_fixture

pytestmark = pytest.mark.filterwarnings(r"ignore:.*threads\.stream")

host = hosting_fixture(gateways=1, auth_cookie="session")


@pytest.mark.parametrize(
    ("transport", "way"), [("sse", "api_key"), ("sse", "headers"), ("websocket", "headers"), ("websocket", "cookie")]
)
async def test_a_streamed_turn(host, transport, way):
    account = await host.key((await host.tenant()).name, user="ada")
    headers = account.headers if way == "headers" else None
    async with get_client(url=host.url, api_key=account.key if way == "api_key" else None, headers=headers) as client:
        if way == "cookie":
            client.http.client.cookies.set("session", account.key)
        # The SDK leaves the client's own key and headers out of a WebSocket's handshake.
        async with client.threads.stream(assistant_id="witness", transport=transport, headers=headers) as thread:
            await thread.run.start(input=say("who?"))
            output = await thread.output
    assert output["messages"][-1]["content"] == f"{account.name}/ada"


async def test_a_wrong_key_raises_the_sdks_own_error(host):
    async with get_client(url=host.url, api_key=None, headers=bearer("wrong")) as client:
        with pytest.raises(AuthenticationError, match="unknown"):
            await client.threads.create()
