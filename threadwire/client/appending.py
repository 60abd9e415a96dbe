"""A turn's text for a consumer that can only append, such as a terminal or a speech engine. No I/O."""

from threadwire.client.events import Discarded, Reply, Text, TurnEvent

BETWEEN_REPLIES = "\n\n"


class AppendOnlyText:
    """Discarded text cannot be taken back. So its replacement is held while it says the same, and marked if not."""

    def __init__(self, restart: str = "") -> None:
        self.restart = restart
        self._shown: dict[Reply, list[str]] = {}
        self._withdrawn = ""
        self._repeated = 0

    def add(self, event: TurnEvent) -> str:
        if type(event) is Text and not event.reply.namespace:
            return self._show(event.text, event.reply)
        if type(event) is Discarded and event.reply in self._shown:
            self._withdrawn = "".join(self._shown.pop(event.reply)) + self._withdrawn[self._repeated :]
            self._repeated = 0
        return ""

    def add_whole(self, reply: Reply) -> str:
        return "" if reply in self._shown else self._show(reply.text, reply)

    def finish(self) -> str:
        """What to add if the replacement stopped short of the text that it replaced."""
        return self._start_over("") if self._withdrawn else ""

    def _show(self, piece: str, reply: Reply) -> str:
        if reply not in self._shown:
            piece = BETWEEN_REPLIES + piece if self._shown else piece
            self._shown[reply] = []
        self._shown[reply].append(piece)
        return self._skip_repeated(piece) if self._withdrawn else piece

    def _skip_repeated(self, piece: str) -> str:
        expected = self._withdrawn[self._repeated : self._repeated + len(piece)]
        if not piece.startswith(expected):
            return self._start_over(piece)
        self._repeated += len(expected)
        if self._repeated == len(self._withdrawn):
            self._withdrawn, self._repeated = "", 0
        return piece[len(expected) :]

    def _start_over(self, piece: str) -> str:
        text = (self._withdrawn[: self._repeated] + piece).removeprefix(BETWEEN_REPLIES)
        self._withdrawn, self._repeated = "", 0
        return self.restart + text
