"""A tool agent that remembers facts about its user from one thread to the next."""

import os

from threadwire import Context, LiteLLMAgent, ToolError, tool


def notebook(ctx: Context) -> list[str]:
    # `ctx.user` comes from the credential, so nobody can ask for another person's notes.
    return ["memories", ctx.user or "everyone"]


@tool
async def remember(topic: str, fact: str, ctx: Context) -> str:
    """Save a lasting fact about the user, replacing any other on that topic.

    Args:
        topic: One or two words, such as "diet".
        fact: A short sentence.
    """
    await ctx.store.put(notebook(ctx), topic, {"fact": fact})
    return "saved"


@tool
async def forget(topic: str, ctx: Context) -> str:
    """Delete what is saved on a topic."""
    if not await ctx.store.delete(notebook(ctx), topic):
        raise ToolError(f"nothing is saved on {topic!r}")
    return "forgotten"


async def instructions(ctx: Context) -> str:
    notes = [f"- {item.key}: {item.value['fact']}" for item in await ctx.store.search(notebook(ctx), limit=50)]
    return "\n".join(["You are a personal assistant. Save what is worth knowing later. You know so far:", *notes])


assistant = LiteLLMAgent(
    model=os.environ.get("EXAMPLE_MODEL", "openai/gpt-4o-mini"),
    description="Remembers what you tell it, across threads.",
    system=instructions,
    tools=[remember, forget],
)
