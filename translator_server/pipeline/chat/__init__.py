"""The middle step for chat models, which get one sentence a call.

`notation` writes the sentence, `prompts` puts it in a prompt, and `answers` checks what comes back.
A sentence whose draft has a fault is asked for once more, with a barer prompt. If the fault stays,
the sentence goes to a local model of the pair. The draft with the fewest faults is kept.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple, Protocol, get_args

from translator_server.deadline import Deadline
from translator_server.errors import BadRequestError, TooLargeError
from translator_server.messages import Call, Decoding, Item, Result, WarningCode
from translator_server.pipeline.chat.answers import checked_draft, rejected
from translator_server.pipeline.chat.notation import Sentence
from translator_server.pipeline.chat.prompts import (
    Profile,
    Prompt,
    estimated_tokens,
    first_prompt,
    second_prompt,
    task_prompt,
    with_help,
)
from translator_server.pipeline.segments import Draft, Segment, Task, Translator
from translator_server.telemetry.meter import Meter
from translator_server.text.checks.faults import Doubt
from translator_server.text.prose import ATOM

# An item's context and instructions must leave this many tokens for a sentence and its answer.
_MIN_SENTENCE_ROOM = 200
# A sentence with more tokens or atoms than this is cut into clauses.
_MAX_SENTENCE_TOKENS = 2000
_MAX_SENTENCE_ATOMS = 30
# An answer's tokens, as multiples of its source's: the least that is reserved, and the limit.
_MIN_ANSWER_FACTOR = 1.5
_MAX_ANSWER_FACTOR = 3
_ANSWER_MARGIN = 32
# A model that has used up its first answer on thinking may take this many tokens for the second.
_THINKING_TOKENS = 4096
# A retry samples, as greedy decoding would often repeat the fault.
_RETRY_TEMPERATURE = 0.5
_FALLBACK_USED: tuple[WarningCode, str] = (
    "fallback_used",
    "The chat model's answers failed the checks, so a local model translated this. "
    "It follows no formality, context or instructions.",
)
_OPTIONS_IGNORED: tuple[WarningCode, str] = (
    "option_ignored",
    "A chat model gives one translation, and 'opt' has no effect on it.",
)


class Reply(NamedTuple):
    text: str = ""
    # The model came to its end, and was not stopped by a limit or a filter.
    has_ended: bool = False
    prompt_tokens: int = 0
    answer_tokens: int = 0
    # The endpoint refused the prompt as too long, or read only a part of it.
    has_overflowed: bool = False


class Chat(Protocol):
    concurrency: int
    context_tokens: int

    def ask(self, prompt: Prompt, max_tokens: int, temperature: float) -> Future[Reply]:
        """Queue a call. Cancelling the future ends it."""


# Translates items of one pair on the other models. It returns nothing if they cannot.
Fallback = Callable[[Sequence[Item], Call], Sequence[Result]]


class _Work:
    """One segment, with what its attempts have brought so far."""

    def __init__(self, segment: Segment, profile: Profile) -> None:
        self.segment = segment
        self.sentence = Sentence(segment)
        self.prompt = first_prompt(profile, segment.task, self.sentence)
        self.replies: list[Reply] = []
        self.best = rejected(segment, "could not hold its prompt. Lower the model's context_tokens")

    def add(self, reply: Reply) -> None:
        if not reply.has_overflowed:
            draft = self.draft_of(reply.text, reply.has_ended)
            if not self.replies or _badness(draft) < _badness(self.best):
                self.best = draft
        self.replies.append(reply)

    def draft_of(self, answer: str, has_ended: bool) -> Draft:
        return checked_draft(self.segment, self.sentence, self.prompt, answer, has_ended)

    def finished(self) -> Draft:
        task = self.segment.task
        has_options = task.item.opt and task.options != Decoding()
        return self.best._replace(
            warnings=(*self.best.warnings, *([_OPTIONS_IGNORED] if has_options else ())),
            source_tokens=sum(reply.prompt_tokens for reply in self.replies),
            target_tokens=sum(reply.answer_tokens for reply in self.replies),
        )


class ChatTranslator(Translator):
    def __init__(self, chat: Chat, profile: Profile, fallback: Fallback, meter: Meter) -> None:
        self._chat = chat
        self._profile = profile
        self._fallback = fallback
        self._meter = meter

    def check(self, task: Task) -> None:
        if task.options.report_align or (task.options.tgt_prefix and task.item.ref):
            raise BadRequestError("A chat model has no report_align or tgt_prefix. Turn them off.")
        limit = self._chat.context_tokens
        if task_prompt(self._profile, task).tokens + _MIN_SENTENCE_ROOM > limit:
            raise TooLargeError(
                f"The prompt leaves no room for the text in the chat model's {limit} tokens. "
                "Shorten the context and the instructions, or give the model a larger context."
            )

    def fits(self, segment: Segment) -> bool:
        prose = segment.prose.text
        is_long = estimated_tokens(prose) > _MAX_SENTENCE_TOKENS
        if is_long or prose.count(ATOM) > _MAX_SENTENCE_ATOMS:
            return False
        prompt = first_prompt(self._profile, segment.task, Sentence(segment))
        return prompt.tokens <= self._max_prompt_tokens(prompt)

    def translate(self, segments: Sequence[Segment], deadline: Deadline) -> list[Sequence[Draft]]:
        works = self._ask_for_all(segments, deadline.call)
        by_pair: dict[tuple[str | None, str | None], list[_Work]] = {}
        for work in works:
            if any(_badness(work.best)[:2]):
                task = work.segment.task
                by_pair.setdefault((task.source, task.target), []).append(work)
        for failed in by_pair.values():
            self._fall_back(failed, deadline.call)
        self._meter.record("sentences", len(works))
        return [[work.finished()] for work in works]

    def _ask_for_all(self, segments: Sequence[Segment], call: Call) -> list[_Work]:
        """Queue only a few calls ahead, so that other requests need not wait for all of these."""
        deadline = Deadline(call, "The chat endpoint is slow or overloaded")
        works: list[_Work] = []
        unasked = deque(segments)
        asked: dict[Future[Reply], _Work] = {}
        try:
            while unasked or asked:
                while unasked and len(asked) < 2 * self._chat.concurrency:
                    works.append(work := _Work(unasked.popleft(), self._profile))
                    asked[self._ask_first(work)] = work
                for future in wait(asked, deadline.check(), FIRST_COMPLETED).done:
                    work = asked.pop(future)
                    work.add(future.result())
                    deadline.note_progress()
                    if len(work.replies) == 1 and any(_badness(work.best)):
                        asked[self._ask_again(work)] = work
        finally:
            # The queued calls go first, or they would take the places that the others free.
            for future in reversed(asked):
                future.cancel()
        return works

    def _ask_first(self, work: _Work) -> Future[Reply]:
        work.prompt = with_help(work.prompt, work.segment, self._max_prompt_tokens(work.prompt))
        return self._ask(work.prompt, temperature=0)

    def _ask_again(self, work: _Work) -> Future[Reply]:
        self._meter.record("retries")
        work.prompt = second_prompt(self._profile, work.segment.task, work.sentence, work.best)
        first = work.replies[0]
        was_thinking = not first.has_ended and (not first.text.strip() or "<think" in first.text)
        return self._ask(work.prompt, _RETRY_TEMPERATURE, _THINKING_TOKENS if was_thinking else 0)

    def _ask(self, prompt: Prompt, temperature: float, extra_tokens: int = 0) -> Future[Reply]:
        room = self._chat.context_tokens - prompt.tokens
        wanted = _MAX_ANSWER_FACTOR * estimated_tokens(prompt.text) + _ANSWER_MARGIN + extra_tokens
        return self._chat.ask(prompt, min(room, wanted), temperature)

    def _max_prompt_tokens(self, prompt: Prompt) -> int:
        answer = _MIN_ANSWER_FACTOR * estimated_tokens(prompt.text) + _ANSWER_MARGIN
        return int(self._chat.context_tokens - answer)

    def _fall_back(self, works: Sequence[_Work], call: Call) -> None:
        """The local model reads the same notation, so its answer is checked as the others were."""
        items = [_as_item(work) for work in works]
        for work, result in zip(works, self._fallback(items, call), strict=False):
            draft = work.draft_of(result.translations[0].text, has_ended=True)
            is_translated = not draft.warnings and "untranslated" not in draft.faults
            if is_translated and _badness(draft) <= _badness(work.best):
                own = [(n.code, n.message) for n in result.warnings if n.code not in draft.faults]
                work.best = draft._replace(warnings=(_FALLBACK_USED, *own))
                self._meter.record("fallbacks")


def _as_item(work: _Work) -> Item:
    task = work.segment.task
    return Item(
        work.sentence.written(terms_translated=True),
        source=task.source,
        target=task.target,
        glossary={stand_in: stand_in for stand_in in work.sentence.stand_ins},
        split="none",
    )


def _badness(draft: Draft) -> tuple[int, int, int]:
    """Count a draft's rejections, faults and doubts. A doubt earns a retry, but no fallback."""
    doubts = sum(fault in get_args(Doubt) for fault in draft.faults)
    return len(draft.warnings), len(draft.faults) - doubts, doubts
