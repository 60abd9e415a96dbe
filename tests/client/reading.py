"""Consuming a turn as an application would."""

from contextlib import aclosing

from threadwire.client import Discarded, Text


class View:
    """What a user interface would show, built from the events alone."""

    def __init__(self, turn):
        self.turn = turn
        self.events = []
        self._texts = {}

    @property
    def texts(self):
        return list(self._texts.values())

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def read(self, until=None):
        """To the end, or until that text has been shown."""
        async with aclosing(aiter(self.turn)) as events:
            async for event in events:
                self.events.append(event)
                if isinstance(event, Text):
                    self._texts[event.reply] = self._texts.get(event.reply, "") + event.text
                    if until and until in self._texts[event.reply]:
                        return self
                elif isinstance(event, Discarded):
                    self._texts.pop(event.reply, None)
        assert until is None, f"the turn ended before {until!r}"
        return self


def counted(count, size=0):
    """What the puppet says for `count`."""
    return "".join(f"{number} ".ljust(size) for number in range(count))


async def stored_answers(client, thread_id):
    messages = (await client.threads.get(thread_id)).messages or []
    return [message["content"] for message in messages if message["role"] == "assistant" and message["content"]]
