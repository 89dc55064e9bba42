"""Makes a draft of what a model wrote: checks it, and puts the tags and atoms back.

This needs only text. A model that has tokens and attention passes them, and gets better places.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from translator_server.messages import Decoding
from translator_server.pipeline.segments import Draft, Segment
from translator_server.text.checks.faults import (
    GRAVE_FAULT_COUNT,
    UNKNOWN,
    Fault,
    find_faults,
    lost_all_words,
)
from translator_server.text.checks.loops import cut_repetition, is_doubled_word
from translator_server.text.checks.quantities import Quantities
from translator_server.text.escaping import escaped
from translator_server.text.letter_case import in_capitals
from translator_server.text.restore import form
from translator_server.text.restore.alignment import Alignment, Words, align_without_attention
from translator_server.text.restore.masking import QUOTATION_MARKS, Masked
from translator_server.text.restore.ordinals import find_ordinals
from translator_server.text.restore.restoring import restore


class Answer(NamedTuple):
    """What a model wrote for a masked sentence."""

    text: str
    # Loops are looked for among these, or else among the words.
    tokens: Sequence[str] = ()
    # The model came to its end, and was not stopped by a limit.
    complete: bool = True
    # The model copied its input, though a tokenizer may have spelled it otherwise.
    is_copy: bool = False
    # This takes the source's and the output's words.
    align: Callable[[Words, Words], Alignment] = align_without_attention


def make_draft(segment: Segment, masked: Masked, answer: Answer) -> Draft:
    """`masked` is the segment as the model read it: see `text.restore.masking`."""
    output, faults = _checked(segment, masked, answer)
    output = _in_form(segment, masked, output)
    spell = partial(_spelled, segment, masked)
    if answer.is_copy or not any(map(str.isalnum, output)):
        # Nothing was translated, so not even the spacing should change.
        text = segment.prose.written()
    elif masked.anchors or masked.access_key:
        text_format, language = segment.task.item.format, segment.task.target_language
        text, misplaced = restore(masked, output, answer.align, spell, text_format, language)
        faults += ["placeholder_moved"] * misplaced
    else:
        text = spell(output)
    return Draft(text, masked.source, output, tuple(faults))


def combined_score(scores: Sequence[tuple[float, int]], options: Decoding) -> float:
    """Score several sentences as one text, given the score and the target tokens of each.

    Log-probabilities add up. Scores under a length penalty are relative to their length, so they
    are averaged, weighted by their tokens and the end token.
    """
    if len(scores) == 1:
        return float(scores[0][0])
    if options.length_penalty == "none" or not scores:
        return float(sum(score for score, _ in scores))
    total = sum(score * (tokens + 1) for score, tokens in scores)
    return total / sum(tokens + 1 for _, tokens in scores)


def quantities_of(segment: Segment) -> Quantities:
    return Quantities(segment.task.source or "en", segment.task.target or "")


def _checked(segment: Segment, masked: Masked, answer: Answer) -> tuple[str, list[Fault]]:
    """Return the model's text, without its loops and unknown characters, and its faults."""
    source, written = masked.source, answer.text
    if masked.added_quotes:
        written = " ".join("".join(c for c in written if c not in QUOTATION_MARKS).split())
    known = " ".join(written.replace(UNKNOWN, "").split()) if UNKNOWN in written else written
    output = cut_repetition(source, known, answer.tokens or known.split())
    # One word in capitals has been lowered, but may well be an abbreviation.
    is_abbreviation = masked.all_capitals and source.isalpha() and output != source
    faults = find_faults(source.upper() if is_abbreviation else source, output)
    if "untranslated" not in faults:
        faults += quantities_of(segment).find_faults(source, output)
    if masked.anchors and "truncated" not in faults:
        stand_ins = (masked.text[atom.start : atom.end] for atom in masked.atoms)
        if lost_all_words(source, output, stand_ins):
            faults += ["truncated"] * GRAVE_FAULT_COUNT
    if is_doubled_word(source, output):
        faults.append("doubled")
    if known != written:
        faults.append("unknown_token")
    # A loop usually runs on to `max_length`, which is then no fault of its own.
    if output != known:
        faults.append("repetition")
    elif not answer.complete:
        faults.append("truncated")
    return output, faults


def _in_form(segment: Segment, masked: Masked, output: str) -> str:
    language = segment.task.target_language
    output = form.match_form(masked.source, output)
    # An ending between `<sup>` and `</sup>` is raised already.
    if not (masked.anchors and any(find_ordinals(masked))):
        output = form.with_indicators(masked.source, output, language)
    return form.match_capital(segment.prose, masked.source, output, language)


def _spelled(segment: Segment, masked: Masked, words: str) -> str:
    """Write the model's words as the source wrote its own."""
    task = segment.task
    if masked.all_capitals:
        words = in_capitals(words, task.target_language)
    if task.item.format != "text":
        words = escaped(words, task.item.format, masked.source)
    if masked.spellings:
        words = "".join(masked.spellings.get(character, character) for character in words)
    return words
