r"""The tables of lightweight markup: code, formulas, and the pairs that go around words.

They are applied before `spans`, so that nothing inside a formula is taken for a placeholder.
"""

from translator_server.text.prose import MARKERS, UNSPACED
from translator_server.text.read.syntax import printf
from translator_server.text.read.syntax.table import Role, Syntax, Table

# Plain text may hold these blocks of Markdown. They are folded before its tags are.
CODE = Table(
    Syntax(
        "fenced code",
        "```|~~~",
        r"^[ \t]{0,8}(```|~~~)[^`\n]{0,1000}\n(?s:.*?)(?:^[ \t]{0,8}\1|\Z)",
        "Run this:\n⟦```sh\nmake the test\n```⟧\nThen wait.",
        Role.BREAK,
    ),
    Syntax(
        "YAML front matter",
        "---",
        r"\A---\r?\n(?=[\w-]+:)(?:(?:[\w-]+:|[ #-]).*\n|\r?\n){1,200}?---\r?$",
        "⟦---\ntitle: The house\n---⟧\nGo home.",
        Role.BREAK,
    ),
    Syntax(
        "TOML front matter",
        r"\+\+\+",
        r"\A\+\+\+\r?\n(?=\[|[\w.-]+ ?=)(?:.*\n){1,200}?\+\+\+\r?$",
        '⟦+++\ntitle = "The house"\n+++⟧\nGo home.',
        Role.BREAK,
    ),
    Syntax(
        "link definition",
        r"\]:",
        r"^ {0,3}\[[^\[\]\n]{1,100}\]: {1,20}"
        r"(?=\S{0,200}?[/.#]\S)\S{1,2000}(?= {1,20}[\"'(]| *\r?$)",
        "Go home.\n⟦[the-id]: guide.md#first-steps⟧",
        Role.BREAK,
    ),
    Syntax(
        "admonition with a title",
        r"!!!|\?\?\?|===",
        r'^[ \t]{0,40}(?P<open>(?:!!!|\?\?\?\+?|===)(?: [\w-]{1,40}){0,3} ").{1,300}(?P<close>")',
        '⟦!!! warning "⟧Open door⟦"⟧\n    Go home.',
        Role.PAIR_OF_BREAKS,
    ),
    Syntax(
        "admonition",
        r"!!!|\?\?\?|:::",
        r"^[ \t]{0,40}(?:(?:!!!|\?\?\?\+?) [a-z][\w-]{0,40}(?: inline(?: end)?)?(?= *\r?$)"
        r"|:{3,10} ?\{?[a-z][\w-]{0,40}\}?)",
        "⟦!!! note⟧\n    Go home.\n\n⟦:::tip⟧ Stay there",
        Role.BREAK,
    ),
    Syntax(
        "reStructuredText directive",
        "::",
        r"^[ \t]{0,40}\.\. [a-z][\w-]{0,40}::",
        "⟦.. note::⟧ Go home.",
        Role.BREAK,
    ),
    Syntax(
        "printf with a macro, which looks like a tag",
        "<PRI",
        rf"%(?:\d{{1,2}}\$)?{printf.SIZE}{printf.MACRO}",
        "Copy ⟦%<PRIu64>⟧ bytes.",
    ),
    Syntax(
        "reStructuredText link",
        ">`",
        r"(?P<open>(?P<role>:(?:ref|doc|term|numref|download|any):)?`)[^`<>\n]{1,300}"
        r"(?P<close> <[^`<>\n]{1,500}>`(?(role)|__?))",
        "See ⟦:ref:`⟧the plans⟦ <house-plans>`⟧ or ⟦`⟧this page⟦ <a.html>`_⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "inline code",
        "`",
        r"``[^`\n](?:[^`\n]|`(?!`)){0,500}``|`[^`\n]{1,500}`",
        "Run ⟦`cat <in>`⟧ now.",
    ),
)

_SCRIPT_TEXT = r"(?:[^\s<>]{1,12}|<i>[^\s<>]{1,12}</i>|<em>[^\s<>]{1,12}</em>)"
# These match `<sub>max</sub>` and `<sup>2</sup>`, but not the ending of `1<sup>st</sup>`.
_SUBSCRIPT = rf"<sub(?: [^<>/]{{0,80}})?>{_SCRIPT_TEXT}</sub>"
_SUPERSCRIPT = rf"<sup(?: [^<>/]{{0,80}})?>(?!(?:st|nd|rd|th|[eè]?re?|è?me)<){_SCRIPT_TEXT}</sup>"
_SCRIPT = f"(?:{_SUBSCRIPT}|{_SUPERSCRIPT})"
# Matches `<ruby>東京<rt>Tokyo</rt></ruby>`.
_RUBY = (
    rf"<ruby>(?=(?:<rb>)?[{UNSPACED}])"
    r"(?:[^<>]|<(?P<part>r[tpb])>[^<>]{0,80}</(?P=part)>){1,200}</ruby>"
)
_SPACED_LETTER = rf"[^\W\d_{UNSPACED}]"
# These elements are part of a word. They are folded before the other tags are.
NOTATION = Table(
    Syntax(
        "number or unit with an exponent",
        "<sup",
        rf"(?<![\w&#])(?P<hint>\d{{1,20}}|[kcm]m|ft){_SUPERSCRIPT}",
        "It has 10 ⟦km<sup>2</sup>⟧ now.",
    ),
    Syntax(
        "symbol with an index",
        "<su",
        rf"(?<![\w&#])(?:<(i|em)>\w{{1,3}}</\1>|{_SPACED_LETTER}"
        rf"|(?:\w{{2}}|(?:[A-Z][a-z]?){{2,9}})(?=<sub))"
        rf"{_SCRIPT}(?:(?:[A-Z][a-z]?){{0,9}}{_SCRIPT}){{0,20}}(?:[A-Z][a-z]?){{0,9}}(?!{_SPACED_LETTER})",
        "The value ⟦V<sub>a</sub>⟧ of ⟦H<sub>2</sub>O⟧ is ⟦e<sup>x</sup>⟧ here.",
    ),
    Syntax(
        "index of a word",
        "<su",
        rf"(?<=[^\W\d]{{2}}){_SCRIPT}",
        "The price⟦<sub>max</sub>⟧ is low.",
        Role.HIDDEN,
    ),
    Syntax(
        # Amid Chinese or Japanese, the annotated word is translated like its neighbours.
        "ruby amid another script",
        "<ruby",
        rf"(?P<after_word>(?<={_SPACED_LETTER} )|(?<={_SPACED_LETTER}[, ][ (\"“]))?{_RUBY}"
        rf"(?(after_word)|(?=,? {_SPACED_LETTER}))",
        "We saw ⟦<ruby>東京<rt>Tokyo</rt></ruby>⟧ in spring.",
    ),
)

_FORMULA_ENVIRONMENTS = (
    "equation|align|alignat|gather|multline|eqnarray|displaymath|math|split|cases|[pbv]?matrix"
    "|verbatim|lstlisting|minted|tikzpicture"
)
_IN_FORMULA = rf"[^$`{MARKERS}]"
FORMULAS = Table(
    Syntax(
        "LaTeX environment without prose",
        r"\\begin",
        rf"\\begin\{{((?:{_FORMULA_ENVIRONMENTS})\*?)\}}(?s:.*?)(?:\\end\{{\1\}}|\Z)",
        "We get\n⟦\\begin{equation}\nforce = mass\n\\end{equation}⟧\nGo home.",
        Role.BREAK,
    ),
    Syntax(
        # In "$$ for a meal and $$", words stand between the signs, and nothing of a formula.
        "displayed formula",
        r"\$\$|\\\[",
        rf"\$\$(?=[^$]{{0,300}}[\\=^_+]){_IN_FORMULA}{{1,2000}}\$\$(?!\$)"
        rf"|\$\$(?![\w ,.]{{0,80}} \$\$\$){_IN_FORMULA}{{1,2000}}(?<![a-z]{{2}} )\$\$"
        rf"|\\\[(?=[^\]]{{0,80}}[\\=^_+](?!\]))(?:(?!\\\[){_IN_FORMULA}){{1,2000}}?\\\]",
        "We get ⟦$$ area = width \\times height $$⟧, ⟦$$ab$$⟧ and ⟦\\[ mass = 2 \\]⟧ here.",
    ),
    Syntax(
        "formula in round brackets",
        r"\\\(",
        rf"\\\((?![A-Za-z ]{{4,80}}\\\))(?:(?!\\\()[^\n`{MARKERS}]){{1,500}}?\\\)",
        "The angle ⟦\\(\\theta = 0.5\\)⟧ is small.",
    ),
    Syntax(
        # As in Pandoc, no space stands inside a dollar sign, so "$5 or $6" is prose.
        "formula between dollar signs",
        r"\$",
        rf"\$(?<![\w$\\]\$)(?![\s{{]|[\d.,]{{1,20}}\w? [a-z]{{2}})[^$`\n{MARKERS}]{{1,300}}"
        r"(?<![\s\\])\$(?![\w${(])",
        "The formula ⟦$price = cost + tax$⟧ gives $5 or $6.",
    ),
)

_BRACKET_ATTRIBUTES = rf"(?:[= ][^\[\]\n{MARKERS}]{{0,500}})?"
_BRACKET_BLOCKS = "quote|list|ul|ol|li|table|tr|td|th|center|left|right|h[1-6]|p|caption|tabs?|row"
_LATEX_OPTION = rf"(?:\[[^\[\]\n{MARKERS}]{{0,100}}\])?"
_LATEX_ARGUMENT = rf"\{{[^{{}}\n{MARKERS}]{{0,300}}\}}"
# These match the two ends of a placeholder, as in `%{a}`, `{{a}}`, `{$a}` and `$a$`.
_BRACE = r"(?:[%$]?\{\{?\$?|\$)"
_NAME_END = r"\w{0,70}(?:\}\}?|\$)"


def _bracket_pair(names: str) -> str:
    """Make a pattern for either half of `[name=value]…[/name]`."""
    return (
        rf"(?i)(?=\[/?(?P<key>{names})[\]= ])"
        rf"(?:(?P<close>\[/(?P=key)\])|(?P<open>\[(?P=key){_BRACKET_ATTRIBUTES}\]))"
    )


def _latex_pair(opening: str) -> str:
    """Make a pattern for the opening of a command's argument, and for all other braces."""
    return rf"(?P<open>{opening})|(?<!\\)(?:(?P<other>\{{)|(?P<close>\}}))"


PAIRS = Table(
    Syntax(
        "BBCode without prose",
        r"\[/",
        rf"(?i)\[(img|url(?=\])|email(?=\])|video|audio|youtube|embed|attach|icode)"
        rf"{_BRACKET_ATTRIBUTES}\][^\[\n{MARKERS}]{{0,2000}}\[/\1\]",
        "See ⟦[img]red house.png[/img]⟧ now.",
    ),
    Syntax(
        "BBCode's code",
        r"\[/",
        r"(?i)\[(code|php|noparse|pre)(?:=\w{1,40})?\](?![(:])(?s:.*?)(?:\[/\1\]|\Z)",
        "Run this:⟦[code]make the test[/code]⟧Then wait.",
        Role.BREAK,
    ),
    Syntax(
        "block of BBCode or shortcodes",
        r"\[/",
        _bracket_pair(rf"{_BRACKET_BLOCKS}|[a-z]{{1,20}}[_-][\w-]{{1,40}}"),
        "⟦[quote=Ann]⟧Go home⟦[/quote]⟧⟦[one_half]⟧Stay here⟦[/one_half]⟧",
        Role.PAIR_OF_BREAKS,
    ),
    Syntax(
        "BBCode or shortcode around words",
        r"\[/",
        _bracket_pair(r"[a-z]\w{0,40}"),
        "It is ⟦[color=red]⟧very ⟦[i]⟧late⟦[/i]⟧⟦[/color]⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "placeholders that start and close an element",
        "(?i:start|begin)",
        rf"(?i)(?={_BRACE}(?:start|begin|close|end)_?(?P<key>[a-z_]{{1,60}}?)(?:_\d+)?[}}$])"
        rf"(?:(?P<open>{_BRACE}(?:start|begin){_NAME_END})|(?P<close>{_BRACE}{_NAME_END}))",
        "Read ⟦{$START_LINK_1}⟧the guide⟦{$CLOSE_LINK}⟧ or ⟦$BEGIN_B$⟧this⟦$END_B$⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "placeholders that end in start and end",
        "(?i:start|open)",
        rf"(?i)(?={_BRACE}(?P<key>[a-z_]{{1,60}}?)(?:start|open|end|close)[}}$])"
        rf"(?:(?P<open>{_BRACE}(?P=key)(?:start|open){_NAME_END})|(?P<close>{_BRACE}{_NAME_END}))",
        "Read ⟦%{link_start}⟧the guide⟦%{link_end}⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "ASS style",
        r"\{\\",
        r"(?=\{\\(?P<key>[ibus]))(?:(?P<close>\{\\\w0\})|(?P<open>\{\\\w1\}))",
        "It is ⟦{\\i1}⟧very⟦{\\i0}⟧ late.",
        Role.PAIR,
    ),
    Syntax(
        "LaTeX heading or note",
        r"\\[a-z]",
        _latex_pair(
            r"\\(?:(?:sub){0,2}(?:section|paragraph|title)|chapter|part|caption|footnote|frametitle)"
            rf"\*?{_LATEX_OPTION}\{{"
        ),
        "⟦\\section{⟧The old house⟦}⟧ Go home.",
        Role.PAIR_OF_BREAKS,
    ),
    Syntax(
        "LaTeX style",
        r"\\[a-z]",
        _latex_pair(
            r"\\(?:text(?:bf|it|sl|sc|sf|rm|up)?|emph|underline|enquote|mbox"
            rf"|(?:href|textcolor){_LATEX_ARGUMENT})\{{|\{{\\(?:em|bf|it|bfseries|itshape) "
        ),
        "It is ⟦\\textbf{⟧very⟦}⟧ late.",
        Role.PAIR,
    ),
)

_LINK_TEXT = r"[^\[\]\n]{1,300}"
# Markdown that is sent as such uses these too, for a link that is defined in another text.
LINKS = Table(
    Syntax(
        "wiki link with a label",
        r"\]\]",
        r"(?<!!)(?P<open>\[\[[^\[\]|:\n]{1,200}\|)[^\[\]|\n]{1,300}(?P<close>\]\])",
        "We live in ⟦[[House plans|⟧the red house⟦]]⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "link to a definition",
        r"\]\[",
        rf"(?<![\w\]])(?P<open>!?\[)(?!X\d){_LINK_TEXT}(?P<close>\]\[[^\[\]\n]{{0,100}}\])",
        "Read ⟦[⟧the guide⟦][the-id]⟧ now.",
        Role.PAIR,
    ),
    Syntax(
        "link or image",
        r"\]\(",
        rf"(?P<open>!?\[){_LINK_TEXT}(?P<close>\]\((?:[^()\n]|\([^()\n]{{0,80}}\)){{1,2000}}\))",
        "Read ⟦[⟧the guide⟦](guide.md)⟧ now.",
        Role.PAIR,
    ),
)

# Plain text may hold Markdown's emphasis.
EMPHASIS = Table(
    Syntax(
        "emphasis with stars",
        r"\*|~~",
        r"(?<![\w*~])(?P<open>\*{1,3}|~~)[^\s*~|\]](?:[^*~\n]{0,300}[^\s*~])?"
        r"(?P<close>(?P=open))(?![\w*])",
        "It is ⟦**⟧very⟦**⟧ late.",
        Role.PAIR,
    ),
    Syntax(
        # A name such as __init__ or _TOTAL_ does not match, nor does part of a URL.
        "emphasis with underscores",
        "_",
        rf"(?<![^\s(\"“*{MARKERS}])(?P<open>_(?=[^_\n]{{0,300}}[a-z])|__(?=[^_\n]{{1,300}} ))"
        r"[^\s_](?:[^_\n]{0,300}[^\s_])?(?P<close>(?P=open))(?![\w/@]|\.\w)",
        "It is ⟦_⟧very⟦_⟧ late.",
        Role.PAIR,
    ),
)

# Documentation sites add these to Markdown. They are folded before a paragraph is parsed.
MARKDOWN_EXTENSIONS = Table(
    Syntax(
        "line of a template or an alert",
        r"\{|\[!",
        r"^ {0,200}(?:\{[{%][^`\n]{1,500}[%}]\}(?= {0,9}\r?$)|\[![\w-]{1,40}\][+-]?(?![(\[]))",
        "⟦[!NOTE]⟧\nGo home\n\n⟦{{< note >}}⟧\nStay there",
        Role.BREAK,
    ),
    Syntax(
        "attributes of a block",
        r"\{",
        r"(?<!\S)\{(?:[:#]| ?[#.])[^{}`\n]{1,300}\}(?= {0,9}\r?$)",
        "## Go home ⟦{#go-home}⟧",
        Role.BREAK,
    ),
    Syntax("footnote", r"\[\^", r"\[\^[^\s\[\]`]{1,100}\]", "Go⟦[^a]⟧ home.", Role.HIDDEN),
)
