"""The `evaluate` command: scores each model that serves a pair against reference translations."""

import json
import re
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from translator_server.catalogue.table import aligned
from translator_server.errors import (
    BadRequestError,
    ConfigError,
    LoadError,
    UnsupportedLanguageError,
)
from translator_server.languages.codes import base_language, best_match
from translator_server.messages import Item, Result, copy_with
from translator_server.registry.server import TranslationServer
from translator_server.store.memories import tmx

if TYPE_CHECKING:
    from sacrebleu.metrics.base import Metric

_HEAD = ("MODEL", "BLEU", "chrF", "SENTENCES/S", "WARNINGS")
# The progress bar moves after this many. Fewer would leave batches part empty, and lower the rate.
_SENTENCES_A_REQUEST = 250
# `str.splitlines` would also split at U+2028 and the like, and so put the files out of step.
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(frozen=True)
class _Candidate:
    """One model, or the two of a pivot."""

    label: str
    model_ids: tuple[int, ...]
    # Each sentence is sent as an item like this one.
    item: Item


def evaluate(server: TranslationServer, files: Sequence[Path], source: str, target: str) -> None:
    """Print a table of the scores. A model that does not load does not stop the others."""
    is_tmx = len(files) == 1
    sentences, references = _read_tmx(files[0], source, target) if is_tmx else _read_both(*files)
    metrics = _metrics(references, target)
    candidates, failures = _candidates(server, Item("", source=source, target=target))
    rows = []
    for candidate in candidates:
        try:
            results, seconds = _translate(server, candidate, sentences)
        except LoadError as error:
            failures.append(str(error))
            continue
        translations = [result.translations[0].text for result in results]
        scores = [f"{metric.corpus_score(translations, None).score:.2f}" for metric in metrics]
        rate = f"{len(sentences) / seconds:.1f}"
        rows.append((candidate.label, *scores, rate, _warnings(results)))
    if rows:
        print(aligned([_HEAD, *rows]))
        print(f"\n{len(sentences)} sentences. sacreBLEU's signatures:")
        for name, metric in zip(_HEAD[1:], metrics, strict=False):
            print(f"{name} {metric.get_signature()}")
    if failures:
        raise LoadError("\n  ".join(failures))


def _read_tmx(path: Path, source: str, target: str) -> tuple[list[str], list[str]]:
    """Take each unit that has both languages, whichever is its source."""
    sentences, references = [], []
    for unit in tmx.read_tmx(path, str(path)):
        texts = {each.language: " ".join(tmx.plain_text(each.xml).split()) for each in unit}
        sentence = texts.pop(best_match(source, texts) or "", None)
        if sentence and (reference := texts.get(best_match(target, texts) or "")):
            sentences.append(sentence)
            references.append(reference)
    if not sentences:
        raise BadRequestError(f"No unit of {path} has both {source} and {target}.")
    return sentences, references


def _read_both(source_file: Path, reference_file: Path) -> tuple[list[str], list[str]]:
    sentences, references = _read_lines(source_file), _read_lines(reference_file)
    if len(sentences) != len(references):
        raise BadRequestError(
            f"{source_file} has {len(sentences)} lines, and {reference_file} has "
            f"{len(references)}. Each line needs its translation on the same line."
        )
    return sentences, references


def _read_lines(path: Path) -> list[str]:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise BadRequestError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadRequestError(f"{path} is not Unicode text. Save it as UTF-8.") from None
    if not text.strip():
        raise BadRequestError(f"{path} is empty. It should have one sentence a line.")
    return [line.strip() for line in _LINE_END.split(text.rstrip())]


def _metrics(references: Sequence[str], target: str) -> list["Metric"]:
    try:
        from sacrebleu import BLEU, CHRF

        # The language chooses BLEU's tokenizer, as with sacreBLEU's own --language-pair.
        bleu = BLEU(trg_lang=base_language(target), references=[references])
    except ImportError:
        raise ConfigError("'evaluate' needs sacreBLEU: pip install '.[evaluate]'") from None
    except RuntimeError as error:
        # Japanese and Korean need a further package, which sacreBLEU's message names.
        raise ConfigError(" ".join(str(error).split())) from None
    return [bleu, CHRF(references=[references])]


def _candidates(server: TranslationServer, item: Item) -> tuple[list[_Candidate], list[str]]:
    """Return what serves the item's pair, and why any model's languages could not be read.

    Where no model has the pair, that is a pivot, or else the models that name no languages.
    """
    direct: list[_Candidate] = []
    of_unknown_languages: list[_Candidate] = []
    failures = []
    for model_id, model in server.models.items():
        named = copy_with(item, model=model_id)
        try:
            route = server.route(named)
        except UnsupportedLanguageError:
            continue
        except LoadError as error:
            failures.append(str(error))
            continue
        if len(route.legs) == 1:
            label = f"{model.config.label} ({Path(model.config.weights).name})"
            group = direct if route.target else of_unknown_languages
            group.append(_Candidate(label, (model_id,), named))
    if direct or failures:
        return direct, failures
    try:
        route = server.route(item)
    except UnsupportedLanguageError as error:
        if of_unknown_languages:
            return of_unknown_languages, []
        raise UnsupportedLanguageError(
            f"{error} For the catalogue's model, add --languages {item.source},{item.target}."
        ) from None
    if not route.legs:
        raise BadRequestError("--source and --target are the same language. Give two.")
    if len(route.legs) == 1:
        return of_unknown_languages, []
    model_ids = tuple(leg.model_id for leg in route.legs)
    label = ", then ".join(server.models[model_id].config.label for model_id in model_ids)
    return [_Candidate(label, model_ids, item)], []


def _translate(
    server: TranslationServer, candidate: _Candidate, sentences: Sequence[str]
) -> tuple[list[Result], float]:
    """Return the results, and the seconds that they took once the models had loaded."""
    for model_id in candidate.model_ids:
        server.load_model(model_id)
    items = [copy_with(candidate.item, src=sentence) for sentence in sentences]
    results: list[Result] = []
    started = time.perf_counter()
    with tqdm(desc=candidate.label, total=len(items), unit=" sentences", file=sys.stderr) as bar:
        for start in range(0, len(items), _SENTENCES_A_REQUEST):
            results += server.translate(items[start : start + _SENTENCES_A_REQUEST])
            bar.update(len(results) - start)
    seconds = time.perf_counter() - started
    for model_id in candidate.model_ids:
        server.unload_model(model_id)
    return results, seconds


def _warnings(results: Sequence[Result]) -> str:
    """Count the lines with a warning, as in "3 (number_changed 2, truncated 1)"."""
    lines = sum(bool(result.warnings) for result in results)
    codes = Counter(notice.code for result in results for notice in result.warnings)
    by_code = ", ".join(f"{code} {count}" for code, count in codes.most_common())
    return f"{lines} ({by_code})" if lines else "0"
