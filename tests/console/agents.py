"""The agents that the console's tests talk to. Their model is the loopback provider at PROVIDER_URL."""

import os

from threadwire import Context, LiteLLMAgent, OpenAICompatibleModel, ToolError, tool

model = OpenAICompatibleModel("loopback", base_url=os.environ["PROVIDER_URL"], retries=0)


@tool
async def find_order(order_id: str) -> dict[str, object]:
    """Look up what was bought and what was paid."""
    if order_id != "A-100":
        raise ToolError(f"there is no order {order_id}")
    return {"item": "kettle", "paid": 40}


@tool(approval=True)
async def refund(order_id: str, amount: int, ctx: Context) -> str:
    """Pay back some or all of an order."""
    return f"refunded {amount} on {order_id}"


policy = LiteLLMAgent(model, name="policy", description="Knows the returns policy.", tools=[find_order, refund])
support = LiteLLMAgent(
    model, description="Looks orders up, and refunds them once a person approves.", tools=[find_order, refund, policy]
)
