"""The `evaluate` command."""

import json
import re
import sys
from contextlib import closing

import pytest
import sacrebleu

from benchmarks.real_firefox import model_folder
from tests.pipeline.test_memory import tmx
from tests.support.mirror import TOYS
from tests.support.stand_in import TINY
from translator_server import TranslationServer, cli

ENGLISH = [
    "The house is wonderful, and we like the garden.",
    "",
    "She bought 3 books yesterday.\u2028They were cheap.",
    "Please restart the computer before you call us.",
]
PORTUGUESE = [
    "A casa é maravilhosa, e gostamos do jardim.",
    "",
    "Ela comprou 3 livros ontem.\u2028Foram baratos.",
    "Reinicie o computador antes de nos ligar.",
]
TOY = json.loads((TOYS / "en-de/expected.json").read_bytes())["sentences"][:5]
TOY_ENGLISH, TOY_GERMAN = ([each[side] for each in TOY] for side in ("src", "tgt"))
EN_DE = {"name": "toy", "model": str(TOYS / "en-de")}


@pytest.fixture
def evaluate(tmp_path, capsys, monkeypatch):
    """Runs the command, and returns the cells of its table's rows."""
    monkeypatch.setattr(cli, "configure_logging", lambda *_: None)
    monkeypatch.chdir(tmp_path)

    def run(models, source, reference, pair="en-de"):
        (tmp_path / "conf.json").write_text(json.dumps({"models": models}))
        for name, lines in (("source.txt", source), ("reference.txt", reference)):
            data = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
            (tmp_path / name).write_bytes(data)
        languages = ["--source", pair[:2], "--target", pair[3:]]
        cli.main(["evaluate", "source.txt", "reference.txt", *languages])
        printed = capsys.readouterr()
        assert "100%" in printed.err
        return [re.split("  +", row) for row in printed.out.split("\n\n")[0].splitlines()[1:]]

    return run


@pytest.mark.slow
def test_the_figures_are_sacrebleus_for_the_servers_output(evaluate):
    models = [{"name": "real", "model": str(model_folder("en-pt"))}, EN_DE]
    ((label, bleu, chrf, rate, warnings),) = evaluate(models, ENGLISH, PORTUGUESE, "en-pt")
    with closing(TranslationServer()) as server:
        server.start("conf.json")
        outputs = server.run([{"src": line} for line in ENGLISH])[0]
    assert (label, warnings) == ("real (en-pt)", "0")
    assert bleu == f"{sacrebleu.corpus_bleu(outputs, [PORTUGUESE]).score:.2f}"
    assert chrf == f"{sacrebleu.corpus_chrf(outputs, [PORTUGUESE]).score:.2f}"
    assert 10 < float(bleu) < 100 and float(rate) > 0


def test_each_model_of_the_pair_has_a_row(evaluate):
    short = EN_DE | {"name": "short", "opt": {"max_length": 2}}
    backwards = {"model": str(TOYS / "de-en")}
    whole, cut = evaluate([EN_DE, backwards, short, TINY], TOY_ENGLISH, TOY_GERMAN)
    assert (whole[0], whole[1], whole[4]) == ("toy (en-de)", "100.00", "0")
    assert cut[0] == "short (en-de)" and float(cut[1]) < 50 and "truncated 5" in cut[4]


def test_a_pivot_is_scored_where_no_model_has_the_pair(evaluate):
    models = [{"name": "in", "model": str(TOYS / "de-en")}, TINY | {"source": "en", "target": "fr"}]
    (row,) = evaluate(models, TOY_GERMAN, TOY_GERMAN, "de-fr")
    assert row[0] == "in, then 1"


def test_models_that_name_no_languages_are_scored_where_no_other_serves(evaluate):
    assert len(evaluate([TINY, TINY], TOY_ENGLISH, TOY_GERMAN)) == 2


def test_a_broken_model_does_not_hide_the_others(evaluate, capsys):
    broken = {"name": "gone", "model": "gone.pt", "source": "en", "target": "de"}
    with pytest.raises(SystemExit, match="Model gone did not load"):
        evaluate([broken, EN_DE], TOY_ENGLISH, TOY_GERMAN)
    assert "100.00" in capsys.readouterr().out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_as_windows_saves_it_scores_the_same(evaluate, encoding, line_end):
    saved = line_end.join([*TOY_GERMAN, "", ""]).encode(encoding)
    assert evaluate([EN_DE], TOY_ENGLISH, saved)[0][1:3] == ["100.00", "100.00"]


@pytest.mark.parametrize(
    ("reference", "pair", "message"),
    [
        (TOY_GERMAN[1:], "en-de", "source.txt has 5 lines, and reference.txt has 4"),
        ("Äpfel".encode("cp1252"), "en-de", "Save it as UTF-8"),
        (b"\n", "en-de", "reference.txt is empty"),
        (TOY_GERMAN, "en-fr", "add --languages en,fr"),
        (TOY_GERMAN, "en-en", "the same language"),
    ],
)
def test_a_mistake_is_named(evaluate, reference, pair, message):
    with pytest.raises(SystemExit, match=message):
        evaluate([EN_DE], TOY_ENGLISH, reference, pair)


def test_without_the_extra_the_error_names_it(evaluate, monkeypatch):
    monkeypatch.setitem(sys.modules, "sacrebleu", None)
    with pytest.raises(SystemExit, match=r"\[evaluate\]"):
        evaluate([EN_DE], TOY_ENGLISH, TOY_GERMAN)


def test_a_tmx_will_do_in_either_direction(evaluate, tmp_path, capsys):
    (tmp_path / "conf.json").write_text(json.dumps({"models": [EN_DE]}))
    pairs = dict(zip(TOY_GERMAN, TOY_ENGLISH, strict=True))
    (tmp_path / "a.tmx").write_text(tmx(pairs, "de-DE", "en-US"), encoding="utf-16")
    cli.main(["evaluate", "a.tmx", "--source", "en", "--target", "de"])
    assert re.search(r"100.00 +100.00", capsys.readouterr().out)
    with pytest.raises(SystemExit, match=r"No unit of a\.tmx has both en and fr"):
        cli.main(["evaluate", "a.tmx", "--source", "en", "--target", "fr"])
