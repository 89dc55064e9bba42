"""Makes a draft of a chat model's answer, and trusts nothing in it.

What surrounds the translation is stripped. An answer that is no translation at all is rejected,
and the sentence stays as it was. Any other goes through the checks that all models share.
"""

import re
from functools import partial
from html import unescape

from translator_server.languages.codes import base_language, language_name
from translator_server.languages.detection import is_in_other_language
from translator_server.pipeline.chat.notation import Sentence, without_tags
from translator_server.pipeline.chat.prompts import Prompt
from translator_server.pipeline.drafts import Answer, make_draft
from translator_server.pipeline.segments import Draft, Segment, Task
from translator_server.text.checks.faults import Fault
from translator_server.text.prose import MARKERS
from translator_server.text.restore.masking import QUOTATION_MARKS

_THOUGHT = r"(?:\w+:)?(?:think|thought|reasoning)\w*"
# Matches all up to the end of a model's thinking, such as `<think>Hm.</think>`.
_THINKING = re.compile(rf"(?is)\A.*(?:[<\[◁]/{_THOUGHT}[>\]▷]|<channel\|>|<\|message\|>)")
# Matches the start of thinking, such as `<think>`.
_THINKING_START = re.compile(rf"(?i:<{_THOUGHT}>)|\[THINK\]|◁think▷|<\|channel")
# Matches a control character, a code fence, or a token that ends a turn, such as `<|im_end|>`.
_NOISE = re.compile(
    rf"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff{MARKERS}]|^```\w*$|```"
    r"|<[|｜][^\s<>]+>|</s>|<eos>|<end_of_turn>",
    re.MULTILINE,
)
# Matches the stem of "translation" in some languages.
_TRANSLATION = re.compile(
    r"(?i)transla|übersetz|tradu[cçzi]|vertal|tłumacz|çevir|перево[дж]|翻[译訳譯]|[译譯]文|번역"
)
# Matches the words before a colon, as in `Sure! Here is the translation: ` or `**German:** `.
_LABEL = re.compile(r"([^:：{\n]{1,100})(?::(?=[\s*])|：)\**(\s*)")
# Matches how an assistant starts a preamble, such as `Sure`.
_ASSENT = re.compile(r"(?:Sure|Certainly|Of course|Okay|Here)\b")
# Matches Markdown that a model adds, such as a leading `- `, or `**`.
_DECORATION = re.compile(r"\A(?:#+|[-*•>]) |\*\*")
# Matches an entity that a model writes out of habit, such as `&amp;`.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#39);")
# Matches a remark on a later line, such as `(Note: …)`.
_REMARK = re.compile(r"\n[\s(*_-]*(?:(?:Note|Explanation|Hinweis)s?\**:|Let me know).*", re.S)
# Matches an answer in quotation marks or the like, such as `„Hallo“`, and captures its inside.
_WRAPPED = re.compile(r"""["“„«「`'\[*_]+([^"“”„«»「」`\[\]*_]+?)["“”»」`'\]*_]+""")
# Matches what sets a preamble or a remark apart, as in `Sure! Hallo`, `1. Hallo` or `A / B`.
_BREAK = re.compile(r"(?:[!?:;]|(?<=\w{4})\.|\A\d\.) (?=\S)|[。！？：；](?=[\w（])| [-–—/] ")
# Matches what no translation gains, such as the bracket of `[name]`, or an emoji.
_SIGN = re.compile(r"[\[_*@\\|#\U0001f300-\U0001faff]")
# Matches Chinese characters, which some models mix into any language.
_HAN = re.compile("[\u4e00-\u9fff]+")
# Matches a tag that is not ours, a placeholder, a stand-in or an address, such as `{name}`.
_SYNTAX = re.compile(
    r"<(?!/? ?[gG]\d{1,4} ?>)/?[A-Za-z!][^<>]*>?|\{+[^{}]*\}+|%(?:\d+\$|\(\w+\))?[sd@](?![a-z])"
    r"|\bX\d+\b|\$[a-z]\w+|(?:https?://|www\.)[!-;=?-~]+"
)
# An assistant's refusal has both of these, as `I'm sorry, but I can't help with that.` has.
_APOLOGY = re.compile(
    r"(?i)sorry|as an AI|I can.?t|I cannot|leid|désolé|siento|desculp|dispiace|spijt|przepraszam"
    r"|üzgün|извин|抱歉|申し訳|죄송"
)
_HELP = re.compile(
    r"(?i)help|assist|comply|h[ei]lf|aide|ayud|ajud|aiut|pom[oó][cż]|yardım"
    r"|помо[чщ]|[帮幫协協]|手伝|도와"
)
# Matches a question mark, which Greek writes as `;`, or the particle that Japanese may use instead.
_QUESTION = re.compile(r"[?？؟;;՞፧]|か[。」]|か$")
# Matches the end of a sentence, as in `files.`, but not that of `U.S.`
_FULL_STOP = re.compile(r"[^\W\d]{4}[.。]$")
# Matches two words of which the second has no capital, as in `Check in`.
_LATER_SMALL_WORD = re.compile(r"[^\W\d] [a-zà-öø-ÿа-я]{2}")
# A run of the prompt's words that is this long does not come back by chance.
_MIN_LEAK_CHARACTERS = 24
# No translation takes fewer bytes than this share of its source's characters.
_MIN_SIZE_SHARE = 0.2
# Beside a whole translation, which has this share of its source's bytes, a short part is added.
_WHOLE_SHARE = 0.8
_SHORT_PART_CHARACTERS = 50


def checked_draft(
    segment: Segment, sentence: Sentence, prompt: Prompt, answer: str, has_ended: bool
) -> Draft:
    source, target = sentence.masked.source, segment.task.target or ""
    answer = _THINKING.sub("", answer)
    if _THINKING_START.search(answer):
        return rejected(segment, "did not finish thinking. Turn its thinking off")
    answer = _stripped(_NOISE.sub("", answer).strip(), source, target)
    if cause := _why_no_translation(without_tags(answer)[0], source, prompt):
        return rejected(segment, cause)

    faults: list[Fault] = []
    if _has_additions(answer, source, segment.task):
        faults.append("text_added")
    known = _SYNTAX.sub(lambda found: found[0] if found[0] in source else " ", answer)
    text, elements = without_tags(known)
    if known != answer or elements.keys() != sentence.elements.keys():
        faults.append("placeholder_moved")
    if _FULL_STOP.search(source) and text[-1:].isalnum() and _writes_stops(target):
        has_ended = False
    align = partial(sentence.align, elements=elements)
    draft = make_draft(segment, sentence.masked, Answer(text, complete=has_ended, align=align))
    # The shared checks let any copy of two words pass. That suits a name, but not `Your booking`.
    if draft.output == source and _LATER_SMALL_WORD.search(source):
        faults.append("untranslated")
    return draft._replace(faults=(*draft.faults, *faults))


def rejected(segment: Segment, cause: str) -> Draft:
    message = f"Text was left untranslated, as the chat model {cause}."
    return Draft(segment.prose.written(), warnings=(("untranslated", message),))


def _has_additions(answer: str, source: str, task: Task) -> bool:
    # A sentence reaches the model as one line.
    if "\n" in answer or any(sign not in source for sign in _SIGN.findall(answer)):
        return True
    speaks_of_translating = _TRANSLATION.search(answer) and not _TRANSLATION.search(source)
    if speaks_of_translating and base_language(task.source or "") == "en":
        return True
    parts = _BREAK.split(answer)
    # A quotation may well gain a colon.
    if len(parts) <= len(_BREAK.split(source)) or any(mark in source for mark in QUOTATION_MARKS):
        return False
    edge = min(parts[0], parts[-1], key=len)
    rest_is_whole = len(answer.encode()) - len(edge.encode()) > _WHOLE_SHARE * len(source.encode())
    return rest_is_whole and len(edge) < _SHORT_PART_CHARACTERS


def _writes_stops(language: str) -> bool:
    """Lao, Burmese and Thai may end a sentence or a question with no mark."""
    return base_language(language) not in ("lo", "my", "th")


def _stripped(answer: str, source: str, target: str) -> str:
    """Drop a preamble, a closing remark, and the formatting that the source lacks."""
    has_new_colon = sum(map(answer.count, ":：")) > sum(map(source.count, ":："))
    if has_new_colon and (label := _LABEL.match(answer)):
        names_language = label[1].strip("*# ") == language_name(target)
        announces = _TRANSLATION.search(label[1]) and not _TRANSLATION.search(source)
        assents = _ASSENT.match(label[1]) and base_language(target) != "en"
        if names_language or announces or assents or "\n" in label[2]:
            answer = answer[label.end() :]
    answer = _REMARK.sub("", answer).strip()
    answer = _ENTITY.sub(lambda entity: unescape(entity[0]), answer)
    if source[0].isalnum() and "*" not in source:
        answer = _DECORATION.sub("", answer)
    wrapped = _WRAPPED.fullmatch(answer)
    return wrapped[1] if wrapped and (source[0].isalnum() or source[-1].isalnum()) else answer


def _why_no_translation(text: str, source: str, prompt: Prompt) -> str | None:
    target = prompt.task.target or ""
    if not text:
        return "gave an empty answer"
    wording = re.split(r"[.,:\n]", Prompt(prompt.profile, prompt.task).written())
    # Rules are matched whole, as a part of one may be a term that the model is told to write.
    phrases = [phrase.strip() for phrase in (*wording, *prompt.rules, *prompt.background)]
    if any(len(p) >= _MIN_LEAK_CHARACTERS and p in text and p not in source for p in phrases):
        return "repeated its prompt"
    is_question = source.endswith(("?", "？", "؟"))
    lost_question = is_question and _writes_stops(target) and not _QUESTION.search(text)
    is_refusal = all(each.search(text) and not each.search(source) for each in (_APOLOGY, _HELP))
    if lost_question or is_refusal or len(text.encode()) < _MIN_SIZE_SHARE * len(source):
        return "replied to it"
    # Names and terms stand on both sides, and say nothing of the language.
    own_words = " ".join(word for word in text.split() if word.strip(".,;:!?") not in source)
    has_new_han = any(word not in source for word in _HAN.findall(text))
    writes_han = base_language(target) in ("zh", "yue", "ja", "ko")
    if (has_new_han and not writes_han) or is_in_other_language(own_words, target):
        return "answered in another language"
    return None
