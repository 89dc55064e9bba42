"""One side's tokens, and their ids."""

from collections.abc import Sequence


class Vocabulary:
    def __init__(self, tokens: Sequence[str], start: str, end: str, unknown: str) -> None:
        self.tokens = tokens
        self.ids = {token: number for number, token in enumerate(tokens)}
        self.unknown = self.ids.get(unknown, 0)
        self.start = self.id_of(start)
        self.end = self.id_of(end)

    def id_of(self, token: str) -> int:
        return self.ids.get(token, self.unknown)
