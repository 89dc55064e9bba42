"""The table of spans that come out byte for byte: placeholders, addresses, commands and names."""

from translator_server.text.prose import BREAK, MARKERS, UNSPACED
from translator_server.text.read.syntax import printf
from translator_server.text.read.syntax.table import Role, Syntax, Table

# These are the characters that may stand in an identifier, between braces, and in a URL.
_WORD = "A-Za-z0-9_"
_IN_BRACES = rf"[^{{}}\n{MARKERS}]"
_IN_URL = rf"[^\s<>\"`()\[\]“”„«»\u3000-\u303f\uff00-\uff65{MARKERS}]"
_LINE_START = rf"(?<![^\n{BREAK}])"
# Matches a letter that is no capital of the Latin, Greek or Cyrillic alphabet, such as `a`.
_SMALL_LETTER = rf"[^\W\d_A-ZÀ-ÞΑ-ΩЀ-Я{UNSPACED}]"
# Matches `[gallery size="large"]` and `[user=12]`.
_SHORTCODE = rf"\[[a-z][\w-]{{0,40}}(?: [\w-]{{1,40}})?=[^\[\]\n{MARKERS}]{{1,500}}\]"
# Matches `:smile:` and `:material-check:`.
_ICON = r":[a-z_][a-z0-9_+-]{1,60}:"
# Matches the arguments of a LaTeX command, such as `[width=5cm]{house.png}`.
_LATEX_ARGUMENTS = rf"(?:\[[^\[\]\n{MARKERS}]{{0,100}}\]|\{{{_IN_BRACES}{{0,300}}\}}){{0,5}}"
# Matches a field of a date's pattern, such as `yyyy`, `MMM` or `mm`.
_DATE_FIELD = r"(?:yyyy|YYYY|yy|YY|M{1,4}|d{1,4}|D{1,2}|E{1,4}|[hH]{1,2}|mm|ss|S{2,3})"
# Matches a dot, an arrow, a shape or a dingbat, such as `•`, `→`, `►` or `✓`.
_BULLET = "[•·‣⁃←-⇿■-➿]"
_FILE_SUFFIXES = (
    "com|org|net|edu|gov|io|dev|eu|uk|de|fr|txt|pdf|json|ya?ml|toml|xml|html?|css|js|py|sh|md|csv"
    "|png|jpe?g|zip|exe|docx?|xlsx?|log|conf|ini"
)

# A template's conditions and loops must keep their order, and the words between them.
_BLOCKS = (
    Syntax(
        "Handlebars block",
        r"\{",
        rf"\{{\{{~? ?(?:[#/^]|else\b){_IN_BRACES}{{0,200}}\}}\}}",
        "⟦{{#each items}}⟧Go home⟦{{else}}⟧Stay here⟦{{/each}}⟧",
        Role.BREAK,
    ),
    Syntax(
        "Jinja or Liquid block",
        r"\{",
        rf"\{{%-? ?(?:if|unless|for|el|end|case|when|block){_IN_BRACES}{{0,200}}%\}}",
        "⟦{% if user %}⟧Go home⟦{% endif %}⟧",
        Role.BREAK,
    ),
    Syntax(
        "shortcode or icon before a sentence",
        r"\[|:\w",
        rf"{_LINE_START}(?:{_SHORTCODE}|{_ICON})(?= {{0,20}}[A-Z])",
        '⟦[gallery size="large"]⟧ Go home.\n⟦:material-check:⟧ Stay there.',
        Role.BREAK,
    ),
    Syntax(
        "BBCode or shortcode with no mate",
        r"\[",
        r"\[(?:\*|hr|br|/[a-z][\w-]{0,40})\]",
        "⟦[*]⟧Red apples⟦[*]⟧Green pears⟦[/list]⟧",
        Role.BREAK,
    ),
    Syntax(
        # As a character that the model lacks, it would be a word, which may move.
        "bullet",
        _BULLET,
        rf"(?:{_LINE_START}[ \t]{{0,40}}{_BULLET}|(?<!\S)[•·])(?!\S)",
        "⟦✓⟧ Go home\n⟦  ►⟧ Stay there ⟦•⟧ Press the ► key",
        Role.BREAK,
    ),
    Syntax(
        # A model would reorder the steps.
        "path through menus",
        "→",
        r"(?<= )(?P<open>→)(?= [^\n.]{1,60}? (?P<close>→) )",
        "Open Settings ⟦→⟧ Your account ⟦→⟧ Privacy ⟦→⟧ Cookies",
        Role.PAIR_OF_BREAKS,
    ),
    Syntax(
        "LaTeX structure",
        r"\\",
        r"\\(?:begin|end|item|par|newline|newpage|noindent|hline|maketitle|centering|documentclass"
        rf"|usepackage|includegraphics|(?:re)?newcommand)(?![A-Za-z])\*?{_LATEX_ARGUMENTS}"
        r"|\\\\(?=\s|$)",
        "⟦\\begin{itemize}⟧ ⟦\\item⟧ Go home ⟦\\\\⟧ Stay there ⟦\\end{itemize}⟧",
        Role.BREAK,
    ),
)
_ADDRESSES = (
    Syntax(
        "URL",
        r":/|:\w|\.\w",
        rf"(?<![{_WORD}+.-])(?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}://|www\.|mailto:)"
        rf"(?={_IN_URL}|[(\[]){_IN_URL}*"
        rf"(?:(?:\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\]){_IN_URL}*){{0,100}}"
        r"(?<![.,;:!?'’*])",
        "See ⟦https://example.org/a_(b)⟧, or ⟦www.example.org⟧.",
    ),
    Syntax(
        "e-mail address",
        "@",
        rf"(?<![\w.+%@-])@?[\w.+%-]{{1,64}}(?:'\w{{1,30}})?@[\w-]{{1,63}}(?:\.[{_WORD}-]{{1,63}}){{1,20}}",
        "Write to ⟦o'neil@example.org⟧ now.",
    ),
    Syntax(
        "Windows path",
        r"\\",
        rf"(?<![\w\\])(?:[A-Za-z]:|\\)\\[^\s<>\"{MARKERS}]+(?<![.,;:!?)])",
        "Open ⟦C:\\temp\\a.txt⟧ or ⟦\\\\server\\share⟧.",
    ),
    Syntax(
        "Unix path",
        "/",
        r"(?<![\w/.~)])(?:~|\.{1,2})?(?:/[\w.-]{1,255}){2,100}/?(?<!\.)",
        "Open ⟦/usr/bin⟧ or ⟦~/notes/a.txt⟧.",
    ),
)
_PLACEHOLDERS = (
    Syntax(
        "double braces",
        r"\{",
        rf"[$%#]?\{{\{{\{{?{_IN_BRACES}{{0,200}}\}}\}}\}}?",
        "Ask ⟦{{a.b}}⟧ for ⟦${{ secrets.key }}⟧ now.",
    ),
    Syntax(
        "template tag",
        "%",
        rf"\{{%{_IN_BRACES}{{0,200}}%\}}|<%[^<>\n{MARKERS}]{{0,200}}%>",
        "Ask ⟦<%= name %>⟧ at ⟦{% now x %}⟧ again.",
    ),
    Syntax(
        "interpolation",
        r"\{",
        rf"[$%#]\{{{_IN_BRACES}{{0,200}}\}}",
        "Ask ⟦${name}⟧ for ⟦#{thing}⟧ now.",
    ),
    Syntax(
        "Swift interpolation",
        r"\\",
        rf"\\\((?:[^()\\\n{MARKERS}]|\([^()\n{MARKERS}]{{0,100}}\)){{1,200}}\)",
        "Ask ⟦\\(user.name())⟧ now.",
    ),
    Syntax(
        "ASS code",
        r"\{",
        rf"\{{\\{_IN_BRACES}{{1,300}}\}}",
        "⟦{\\an8}⟧Go ⟦{\\c&H00FF00&}⟧home.",
        Role.HIDDEN,
    ),
    Syntax(
        # Four or more plain words in braces are prose.
        "braces",
        r"\{",
        rf"\{{(?!(?:[^\W\d_]{{1,30}} ){{3}}){_IN_BRACES}{{0,200}}\}}",
        "Ask ⟦{name}⟧ on ⟦{d, date, short}⟧ again.",
    ),
    Syntax(
        "code between backticks",
        "`",
        rf"`[^`\n{MARKERS}]{{1,500}}`",
        "Run ⟦`make test`⟧ now.",
    ),
    Syntax(
        "mail merge field",
        r"%|@|#|\*\||<|\(\(",
        r"%%\w{1,60}%%|@@\w{1,60}@@|##\w{1,60}##|\*\|[\w:]{1,60}\|\*"
        rf"|<<[^<>\s{MARKERS}]{{1,60}}>>|\(\( ?\w[\w.-]{{0,60}}(?: [\w.-]{{1,30}}){{0,2}} ?\)\)",
        "Ask ⟦%%name%%⟧ or ⟦*|NAME|*⟧ or ⟦<<name>>⟧ or ⟦((first name))⟧ now.",
    ),
    Syntax(
        # This is a tag that was escaped, or that the tag scanner did not accept.
        "angle brackets",
        "<",
        rf"</?[\w!?][^\s<>{MARKERS}]{{0,80}}"
        rf"(?: /| [a-z]{{1,20}}| [\w-]{{1,40}}=[^<>\n{MARKERS}]{{0,200}})?>",
        "Type ⟦<your name>⟧ here.",
    ),
    Syntax(
        "strftime pattern",
        "%",
        r"%-?[A-Za-z](?:[-/.:T]%-?[A-Za-z]){1,10}(?![A-Za-z])",
        "Use ⟦%Y-%m-%d⟧ here.",
    ),
    Syntax(
        "percent and a name",
        "%",
        r"%(?:\d{1,2}\$)?#@[\w.-]{1,60}@|%[A-Za-z_]\w{1,60}%(?!\w)|%%|%<\w{1,60}>[a-z]?"
        r"|%(?:arg|Ln)\b",
        "Ask ⟦%USER%⟧ for ⟦%#@files@⟧, ⟦%2$#@old.files@⟧ and ⟦%arg⟧ now.",
    ),
    Syntax(
        "printf with a position or a key",
        "%",
        rf"%(?:\d{{1,2}}\$|\([\w.]{{1,60}}\)){{1,2}}{printf.SIZE}"
        rf"(?:{printf.LENGTH}[A-Za-z@]|{printf.MACRO})",
        "Ask ⟦%1$s⟧ or ⟦%1$(name)@⟧ for ⟦%(count)d⟧ files of ⟦%2$.*3$Lf⟧ bytes.",
    ),
    Syntax(
        # After a digit only %s, %d and %o count.
        "printf",
        "%",
        rf"%(?:(?<!\d%)|(?=[sdo](?![a-z])))(?!'s){printf.DIRECTIVE}",
        "Ask ⟦%s⟧ for ⟦%.2f⟧ and ⟦%-*jd⟧ at 50%off.",
    ),
    Syntax("percent and a letter", "%", r"%(?<!\d%)[A-Za-z](?!\w)", "Ask ⟦%n⟧ now."),
    Syntax("Qt argument", "%", r"%(?<!\d%)L?\d{1,2}(?!\d)", "Ask ⟦%1⟧ now."),
    Syntax(
        "square brackets",
        r"\[",
        rf"\[X\d{{1,6}}X\]|\[\[[^\[\]\n{MARKERS}]{{1,100}}\]\]|\[/?[A-Z][A-Z_0-9]{{1,40}}\]"
        rf"|\[![\w-]{{1,40}}\]|{_SHORTCODE}",
        "Ask ⟦[USER_NAME]⟧ for ⟦[[page]]⟧ at ⟦[phone id=2]⟧ now.",
    ),
    Syntax(
        "dollar and a name",
        r"\$",
        rf"\$(?<!\w\$)(?:t\([\w.:-]{{1,100}}, ?\{{[^()\n{MARKERS}]{{0,300}}\}} ?\)"
        r"|t?\([\w.:-]{1,100}\)|[A-Za-z_]\w{0,60}\$?)",
        'Open ⟦$HOME⟧ for ⟦$t(item, {"count": 2})⟧ now.',
    ),
    Syntax(
        "dollar and a digit",
        r"\$",
        r"\$(?<!\w\$)[1-9](?![\w-]|[.,]\d|\s(?:[mb]|tr)illion)",
        "Pay ⟦$1⟧ the $3.50 or the $2 million.",
    ),
    Syntax(
        "vue-i18n's linked message",
        "@",
        r"@(?<!\w@)(?:\.[a-z]{1,20})?:\w{1,60}(?:[.-]\w{1,60}){0,10}",
        "Open ⟦@:menu.home⟧ or ⟦@.lower:page⟧.",
    ),
    Syntax(
        "colon and a name",
        r":\w",
        rf"(?<![\w:/])(?:{_ICON}|:[a-z_][a-z0-9_+]{{1,40}})",
        "Ask ⟦:name⟧ for a ⟦:smile:⟧ now.",
    ),
    Syntax(
        "emoticon",
        "[:;][-()DP]",
        rf"(?<![^\s{MARKERS}])[:;]-?(?:\){{1,9}}|[(DP])(?![^\s.,!?{MARKERS}])",
        "Thank you ⟦:)⟧ and sorry ⟦:-(⟧",
    ),
    Syntax(
        "pattern of a date",
        "yy|YY|MM|dd[-/.]|DD|HH|:mm|:ss",
        r"(?<![\w'’])(?:(?:yyyy|YYYY)MM\w{0,12}|(?=[\w ,./:-]{0,12}?(?:yy|YY|MM|dd|DD|HH|:mm|:ss))"
        rf"{_DATE_FIELD}(?:(?:[-/.: T]|[,.] |'T'){_DATE_FIELD}){{1,10}}(?: a(?! ?\w)| ?Z| tt)?"
        r"|yyyy|YYYY)(?!\w)",
        "Use ⟦dd/MM/yyyy HH:mm⟧ or ⟦MMM d, yyyy⟧ for 5 mm.",
    ),
    Syntax(
        "pattern of a number",
        "XX|xx|##",
        r"(?<![\w#])(?:\(?([Xx#])\1{1,15}\)?(?:[-./ ]\1{2,16}){1,10}|X{4,40}"
        r"|#,##[#0](?:\.[#0]{1,9})?)"
        r"(?![\w#])",
        "Enter ⟦XXXX-XXXX⟧ or ⟦#,##0.00⟧ here.",
    ),
    Syntax(
        "UUID or hash",
        "|".join(f"{digit}(?:[a-f]|(?<=[a-f].))" for digit in range(10)),
        rf"(?<![{_WORD}-])(?=[a-f-]{{0,40}}\d)(?=[\d-]{{0,40}}[a-f])[0-9a-f-]{{12,}}(?![{_WORD}])",
        "Open ⟦123e4567-e89b-12d3-a456-426614174000⟧ now.",
    ),
)
_ESCAPES = (
    Syntax(
        # A command that starts like `\n`, `\r` or `\t` counts only if it is a known one.
        "LaTeX command",
        r"\\",
        r"\\(?:(?![nrthN])[A-Za-z]{2,40}|ref|texttt|today|theta|times|href|hspace)(?![A-Za-z])"
        rf"\*?{_LATEX_ARGUMENTS}",
        "See ⟦\\cite[p. 2]{old house}⟧ on ⟦\\LaTeX⟧ now.",
    ),
    Syntax(
        "LaTeX's fixed space",
        r"\\",
        r"~(?<=[\w.]~)(?=\\[a-z])",
        "See Figure⟦~⟧⟦\\ref{house}⟧ now.",
        Role.SPACE,
    ),
    Syntax(
        "escaped symbol",
        r"\\|&&",
        rf"(?:\\(?!%(?:\d\$)?{printf.DIRECTIVE})|&(?=&))(?P<hint>[%&$#])",
        "Save 5⟦\\%⟧ ⟦&&⟧ go home.",
    ),
    Syntax(
        "escaped line end in a sentence",
        r"\\",
        rf"(?:\\[nrt]){{1,20}}(?={_SMALL_LETTER})|\\h|(?<=[\w,])\\N(?![-–\\])",
        "I never⟦\\n⟧said that to⟦\\N⟧Ann.",
        Role.SPACE,
    ),
    Syntax(
        "escaped line end",
        r"\\",
        r"(?:\\[nrtN]){1,20}",
        "Go home⟦\\r\\n⟧Stay there.⟦\\N⟧- Why?",
        Role.BREAK,
    ),
    Syntax(
        "terminal colour",
        "\x1b",
        r"\x1b\[[\d;]{0,30}m",
        "⟦\x1b[32m⟧All⟦\x1b[0m⟧ done",
        Role.HIDDEN,
    ),
    Syntax("footnote", r"\[", r"\[\^[\w-]{1,40}\]", "Go⟦[^1]⟧ home.", Role.HIDDEN),
)
_NAMES = (
    Syntax(
        "mention or hashtag",
        "@|#",
        r"[@#](?<![\w@#&].)[^\W\d]\w{1,60}",
        "Ask ⟦@bob⟧ for ⟦#news⟧ now.",
        Role.NAME,
    ),
    Syntax(
        "clause's number",
        r"\d\(",
        r"(?<![\w.])\d{1,4}(?:\.\d{1,3}){0,5}(?:\((?:\d{1,2}|[A-Za-z]|[ivx]{2,5})\)){1,6}(?!\w)",
        "See ⟦12.3(a)(ii)⟧ and ⟦6(1)⟧ now.",
        Role.NAME,
    ),
    Syntax(
        # Without a lone letter, they may be words or abbreviations that have a translation.
        "list of sizes",
        "/[A-Z]",
        r"(?<![\w/])(?=[A-Z/]{0,20}\b[A-Z]\b)[A-Z]{1,4}(?:/\d?[A-Z]{1,4}){2,12}(?![\w/])",
        "Choose ⟦XS/S/M/L⟧ now.",
        Role.NAME,
    ),
    Syntax("flag", "--", r"--(?<![\w-]--)[a-z][\w-]{0,60}", "Add ⟦--force⟧ now.", Role.NAME),
    Syntax(
        "call", r"\(\)", rf"(?<![\w.])[{_WORD}.]{{1,80}}\(\)", "Call ⟦server.run()⟧ now.", Role.NAME
    ),
    Syntax(
        "domain or file name",
        r"\.[a-z]{2}",
        rf"(?<![\w.-])[{_WORD}.-]{{1,80}}\.(?:{_FILE_SUFFIXES})(?!\w)(?:/{_IN_URL}*(?<![.,;:!?']))?",
        "Open ⟦conf.json⟧ at ⟦example.org/about⟧.",
        Role.NAME,
    ),
    Syntax(
        "identifier with an underscore",
        "_",
        rf"(?<![{_WORD}])(?=[A-Za-z0-9]{{0,60}}_)[{_WORD}]{{2,}}(?:\.[{_WORD}]+){{0,100}}",
        "Set ⟦max_length⟧ in ⟦__init__⟧ now.",
        Role.NAME,
    ),
)

SPANS = Table(*_BLOCKS, *_ADDRESSES, *_PLACEHOLDERS, *_ESCAPES, *_NAMES, within_lines=True)
