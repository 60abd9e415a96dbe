"""A repair to LangGraph's "sync" durability, which subgraphs inherit.

After each step it waits for the step's checkpoint. A subgraph compiled with `checkpointer=False` has none to wait for,
and fails with an AttributeError.
"""

from collections.abc import Generator

from langgraph.pregel._loop import PregelLoop


class _NoCheckpoint:
    """A future that is done, for a sync graph and an async one."""

    def result(self) -> None:
        pass

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def allow_subgraphs_without_checkpoints() -> None:
    PregelLoop._put_checkpoint_fut = _NoCheckpoint()  # type: ignore[assignment]
