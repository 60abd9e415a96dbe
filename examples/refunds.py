"""An approval flow: the agent looks orders up freely, but a person must approve each refund.

`python refunds.py` runs it in the terminal, with no server.
"""

import asyncio
import os

from threadwire import Context, LiteLLMAgent, ToolError, tool

ORDERS = {"A-100": {"item": "kettle", "paid": 40}, "A-101": {"item": "lamp", "paid": 65}}


@tool
def find_order(order_id: str) -> dict[str, object]:
    """Look up what was bought and what was paid."""
    if order_id not in ORDERS:
        raise ToolError(f"there is no order {order_id}")
    return ORDERS[order_id]


@tool(approval=True)
async def refund(order_id: str, amount: int, ctx: Context) -> str:
    """Pay back some or all of an order."""
    if not 0 < amount <= find_order(order_id)["paid"]:
        raise ToolError("the amount must be more than nothing, and no more than was paid")
    # A call that a crash cut off runs again with the same id. Keyed by it, the refund is recorded once.
    await ctx.store.put(["refunds", order_id], ctx.tool_call_id, {"amount": amount})
    return f"refunded {amount} on {order_id}"


clerk = LiteLLMAgent(
    model=os.environ.get("EXAMPLE_MODEL", "openai/gpt-4o-mini"),
    description="Refunds orders, once a person approves.",
    system="You handle refunds. Look an order up before you refund it.",
    tools=[find_order, refund],
)


async def main() -> None:
    result = await clerk.invoke("The kettle in order A-100 leaks. I want my money back.")
    while result.interrupts:
        answers = {asked.id: input(f"Refund {asked.payload['args']}? [y/N] ") == "y" for asked in result.interrupts}
        result = await clerk.resume(result, answers)
    print(result.text)


if __name__ == "__main__":
    asyncio.run(main())
