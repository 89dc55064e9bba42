"""One side's tokens, and their ids."""

from collections.abc import Iterable, Sequence


class Vocabulary:
    def __init__(self, tokens: Sequence[str], start: str, end: str, unknown: str) -> None:
        self.tokens = tokens
        self.ids = {token: number for number, token in enumerate(tokens)}
        self.unknown = self.ids.get(unknown, 0)
        self.start, self.end = self.ids_of([start, end])

    def ids_of(self, tokens: Iterable[str]) -> list[int]:
        return [self.ids.get(token, self.unknown) for token in tokens]
