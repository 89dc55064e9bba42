"""The prompt of each family of models, and how one is filled within the endpoint's context."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

from translator_server.languages.codes import language_name
from translator_server.pipeline.chat.notation import STAND_IN, Sentence, as_background, inert
from translator_server.pipeline.segments import Draft, Segment, Task
from translator_server.text.prose import Prose


@dataclass(frozen=True)
class Profile:
    """A prompt is its references, then its background, and then one of the three requests."""

    request: str
    request_after_background: str
    # `{rules}` is a numbered list, and `{next}` the number after its last.
    request_with_rules: str
    references: str = "Reference the following translations:\n{}\n\n"
    reference: str = "{} translates to {}"
    background: str = "[Background Information]\n{}\n\n"
    # llama.cpp and vLLM fail on a plain message to this model. They get the prompt in this frame.
    raw_frame: str | None = None


_GENERAL = "Translate the following text from {source} into {target}. Output only the translation."
_GEMMA = (
    "You are a professional {source} ({source_code}) to {target} ({target_code}) translator. Your "
    "goal is to accurately convey the meaning and nuances of the original {source} text while "
    "adhering to {target} grammar, vocabulary, and cultural sensitivities.\nProduce only the "
    "{target} translation, without any additional explanations or commentary. Please translate "
    "the following {source} text into {target}:\n\n\n{text}"
)
# Hy-MT's and TranslateGemma's requests are those that their makers trained them on.
PROFILES = {
    "general": Profile(
        _GENERAL + "\n\n{text}",
        _GENERAL + "\n\n{text}",
        "Rules:\n{rules}\n\n" + _GENERAL + "\n\n{text}",
        references="Use these translations:\n{}\n\n",
        reference="{} = {}",
        background="Background, which is not to be translated:\n{}\n\n",
    ),
    "hy-mt": Profile(
        "Translate the following text into {target}. Note that you should only output the "
        "translated result without any additional explanation:\n\n{text}",
        "Please translate the following text into {target}, taking the provided background "
        "information into consideration.\n\n[Source Text]\n{text}",
        "[Source Text]\n{text}\n\n[Translation Tasks]\n{rules}\n"
        "{next}. Translate the [Source Text] into {target}.",
    ),
    "translategemma": Profile(
        _GEMMA,
        _GEMMA,
        "{rules}\n\n" + _GEMMA,
        raw_frame="<start_of_turn>user\n{}<end_of_turn>\n<start_of_turn>model\n",
    ),
}
_FORMALITY_RULES = {
    "more": "Use a formal tone, and the polite form of address.",
    "less": "Use an informal tone, and the familiar form of address.",
}
_MARKER_RULE = "Keep {} in the translation, exactly as written."
_MAX_EXAMPLES = 3
_MAX_HINT_CHARACTERS = 500
# A sentence goes with this many of those before it, and with the one after it.
_SENTENCES_BEFORE = 2
# A chat template adds about this many tokens to a message.
_TEMPLATE_TOKENS = 64
_LETTERS_AND_SPACE = (string.ascii_letters + " ").encode()


def profile_for(model_name: str) -> str:
    letters = "".join(filter(str.isalnum, model_name.lower()))
    if "hymt" in letters or "hunyuanmt" in letters:
        return "hy-mt"
    return "translategemma" if "translategemma" in letters else "general"


def estimated_tokens(text: str) -> int:
    """Err high: two ASCII letters or spaces count as a token, and so does each other byte."""
    data = text.encode(errors="replace")
    return math.ceil((len(data) + len(data.translate(None, _LETTERS_AND_SPACE))) / 2)


@dataclass(frozen=True)
class Prompt:
    profile: Profile
    task: Task
    text: str = ""
    references: Sequence[tuple[str, str]] = ()
    background: Sequence[str] = ()
    rules: Sequence[str] = ()

    @property
    def tokens(self) -> int:
        return estimated_tokens(self.written()) + _TEMPLATE_TOKENS

    def written(self) -> str:
        profile = self.profile
        parts = []
        request = profile.request
        if self.references:
            lines = (inert(profile.reference.format(*pair)) for pair in self.references)
            parts.append(profile.references.format("\n".join(lines)))
        if self.background:
            parts.append(profile.background.format(inert("\n".join(self.background))))
            request = profile.request_after_background
        if self.rules:
            request = profile.request_with_rules
        source, target = self.task.source or "", self.task.target or ""
        return "".join(parts) + request.format(
            source=language_name(source),
            target=language_name(target),
            source_code=source,
            target_code=target,
            rules="\n".join(f"{number}. {rule}" for number, rule in enumerate(self.rules, 1)),
            next=len(self.rules) + 1,
            text=self.text,
        )


def task_prompt(profile: Profile, task: Task) -> Prompt:
    """Return the part that all of an item's sentences share: formality, context, instructions."""
    item = task.item
    rules = [_FORMALITY_RULES[item.formality.removeprefix("prefer_")]] if item.formality else []
    rules += map(inert, item.instructions)
    return Prompt(profile, task, background=[item.context] if item.context else [], rules=rules)


def first_prompt(profile: Profile, task: Task, sentence: Sentence) -> Prompt:
    prompt = task_prompt(profile, task)
    text, terms = sentence.written(terms_translated=False), list(sentence.terms.items())
    prompt = replace(prompt, text=text, references=terms)
    return _keeping(prompt, [*filter(STAND_IN.fullmatch, sentence.stand_ins), *sentence.tags])


def second_prompt(profile: Profile, task: Task, sentence: Sentence, first: Draft) -> Prompt:
    """Leave out the hint, examples and neighbours, and put the terms into the sentence translated.

    A small model that is told to keep a marker often keeps the whole sentence. So only one that did
    translate is told again.
    """
    prompt = replace(task_prompt(profile, task), text=sentence.written(terms_translated=True))
    if first.warnings or "untranslated" in first.faults:
        return prompt
    return _keeping(prompt, [*sentence.stand_ins, *sentence.tags])


def _keeping(prompt: Prompt, markers: Sequence[str]) -> Prompt:
    rule = _MARKER_RULE.format(", ".join(markers))
    return replace(prompt, rules=[*prompt.rules, rule]) if markers else prompt


def with_help(prompt: Prompt, segment: Segment, max_tokens: int) -> Prompt:
    """Add the item's hint, the memory's examples and the neighbours, each as far as it fits."""
    position, neighbours = segment.position, segment.neighbours
    notes = [
        segment.task.item.hint[:_MAX_HINT_CHARACTERS],
        _quoted("Before the text", neighbours[max(0, position - _SENTENCES_BEFORE) : position]),
        _quoted("After the text", neighbours[position + 1 : position + 2]),
    ]
    for example in segment.examples()[:_MAX_EXAMPLES]:
        longer = replace(prompt, references=[*prompt.references, example])
        prompt = longer if longer.tokens <= max_tokens else prompt
    for note in filter(None, notes):
        longer = replace(prompt, background=[*prompt.background, note])
        prompt = longer if longer.tokens <= max_tokens else prompt
    return prompt


def _quoted(label: str, sentences: Sequence[Prose]) -> str:
    words = " ".join(map(as_background, sentences)).split()
    return f"{label}: {' '.join(words)}" if words else ""
