"""Every table of syntaxes, and the way to read their examples."""

import re

from translator_server.text.read.syntax import markup, spans
from translator_server.text.read.syntax.table import Table

TABLES = [
    each for module in (markup, spans) for each in vars(module).values() if type(each) is Table
]
SYNTAXES = [syntax for table in TABLES for syntax in table.syntaxes]


def plain(example):
    return re.sub("[⟦⟧]", "", example)


def marked(example):
    return re.findall("⟦(.*?)⟧", example, re.DOTALL)
