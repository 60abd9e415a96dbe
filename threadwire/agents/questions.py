"""Telling a run's questions apart each time that its agents are entered, so that an answer serves only its own."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from threadwire.agents.events import Event, StateUpdate
from threadwire.agents.messages import Message

Asker = tuple[tuple[str, ...], str | None]
"""An agent's namespace, and its tool call if that is what asks."""

_ROOT: Asker = ((), None)


class Questions:
    """A question is known by its asker, its subject and how many of those came before it.

    A resumable agent does not ask again what lies behind its saved output, so the answers that led there are `spent`
    and counted as asked.
    """

    def __init__(self, spent: Iterable[str] = ()) -> None:
        self.spent = set(spent)
        self._asked: Counter[tuple[Asker, str]] = Counter()
        self._taken: defaultdict[Asker, list[str]] = defaultdict(list)
        self._moved_on = False

    def ask(self, asker: Asker, subject: str, answers: Mapping[str, Any]) -> str:
        """The question's id."""
        first = number = self._asked[asker, subject]
        while (question := _id(asker, subject, number)) in self.spent:
            number += 1
        if question in answers:
            self._taken[asker].append(question)
            self._moved_on = True
        elif asker == _ROOT and not self._moved_on and answers.keys() - self.spent:
            # It is on its way back to the question that has just been answered, past an earlier one.
            question, number = _id(asker, subject, first), first
        self._asked[asker, subject] = number + 1
        return question

    def note_saved(self, namespace: tuple[str, ...], output: Iterable[Event]) -> None:
        for one in output:
            if isinstance(one, Message | StateUpdate):
                self._moved_on = True
                self.spent.update(self._taken.pop((namespace, None), ()))
            if isinstance(one, Message):
                self.spent.update(self._taken.pop((namespace, one.tool_call_id), ()))


def _id(asker: Asker, subject: str, number: int) -> str:
    return hashlib.blake2b(repr((asker, subject, number)).encode(), digest_size=16).hexdigest()
