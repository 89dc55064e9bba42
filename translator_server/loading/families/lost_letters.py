"""The letters that a family's vocabulary lacks, with the places where spelling leaves no doubt."""

from translator_server.bundle import LostLetters

# T5 has no Ä, Ö, À or œ. In these patterns, U+FFFD stands for the model's unknown token.
T5_LOST_LETTERS: LostLetters = {
    "de": [
        # As in `Öffnung`, `Ökonomie` and `Österreich`.
        ("Ö", r"(?<!\w)\ufffd(?=ff|l(?![t])|k[ou]|st(?!h)|rt|fe|de|se|l\b|[A-Z]{1,3}\b)"),
        # As in `Änderung`.
        ("Ä", r"(?<!\w)\ufffd(?=[a-zäöüß])"),
    ],
    "fr": [
        # As in `À Paris`.
        ("À", r"(?<!\S)\ufffd(?= [\w«])"),
        # As in `Ça`.
        ("Ç", r"(?<!\w)\ufffd(?=a\b)"),
        # As in `Être`.
        ("Ê", r"(?<!\w)\ufffd(?=t(?:re|es)\b)"),
        # As in `œil` and `cœur`.
        ("œ", r"\ufffd(?=il|u[frvdx])"),
        # As in `naïf`.
        ("ï", r"(?<=[a-zA-Z][aou])\ufffd(?=[a-km-z])"),
        # As in `Noël`.
        ("ë", r"(?<=[a-zA-Z][ao])\ufffd(?=l)"),
    ],
    "ro": [
        # As in `Țara`.
        ("Ț", r"(?<!\w)\ufffd(?=ar[aăi]|ăr|in[eutţț])"),
        # As in `Și` and `Școala`.
        ("Ș", r"(?<!\w)\ufffd(?=i\b|t|[ceo][^\W\d]|a[nps])"),
    ],
}
