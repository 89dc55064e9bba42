"""The parts of a printf directive, for all the patterns that read one."""

# Matches the flags, the width and the precision, as in `-08.2` and `*.*`.
SIZE = r"[-+0#,']{0,3}(?:\*(?:\d{1,2}\$)?|\d{0,3})(?:\.(?:\*(?:\d{1,2}\$)?|\d{1,3}))?"
# Matches the length of the argument's type, such as `ll`, or nothing.
LENGTH = r"(?:ll|hh|I64|[lhzZjtL])?"
# Matches gettext's spelling of a type of <inttypes.h>, such as `<PRIu64>`.
MACRO = r"<PRI[diouxX]\w{1,8}>"
# Matches what follows the percent sign of a common directive that takes an argument: `-8.2lf`.
DIRECTIVE = rf"{SIZE}(?:{LENGTH}[sdifuxXoeEgGcpr@]|{MACRO})"
