"""Reads a body as JSON, and refuses what would cost far more than its size suggests."""

import json
from typing import Any, NoReturn

from translator_server.errors import BadRequestError, TooLargeError

# The parser holds the GIL from start to end, and a value as short as `[],` takes it 70 bytes.
# 50,000 items of eight keys each stay within this. A larger body may have more, in proportion.
MAX_VALUES = 500_000
_BYTES_FOR_EACH_FURTHER_VALUE = 10
# Hooks copy an item and Ray pickles it. Both recurse, so deeper JSON could overflow the stack.
_MAX_DEPTH = 200
_SLICE_CHARACTERS = 65536


def read_json(data: bytes) -> Any:
    """The body may be in any Unicode encoding."""
    try:
        text = data.decode(json.detect_encoding(data), "surrogatepass")
        _limit_values(text)
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise _not_json(f"{cause} at line {error.lineno} column {error.colno}") from None
    except UnicodeDecodeError as error:
        cause = f"byte {error.start + 1} is not valid {error.encoding.upper()}"
        raise _not_json(f"{cause}. Encode it as UTF-8") from None
    except ValueError:
        # Python refuses to convert an integer of more than 4,300 digits.
        raise _not_json("a number has too many digits") from None
    except RecursionError:
        raise _too_deep() from None
    _refuse_surrogates_and_deep_nesting(value)
    return value


def _limit_values(text: str) -> None:
    """Count, without parsing, the commas and opening brackets that stand outside strings."""
    limit = max(MAX_VALUES, len(text) // _BYTES_FOR_EACH_FURTHER_VALUE)
    if len(text) <= limit:
        return
    # With these two escapes gone, each quotation mark opens or closes a string.
    text = text.replace("\\\\", "").replace('\\"', "")
    values = 0
    quotation_marks = 0
    for start in range(0, len(text), _SLICE_CHARACTERS):
        parts = text[start : start + _SLICE_CHARACTERS].split('"')
        outside = "".join(parts[quotation_marks % 2 :: 2])
        quotation_marks += len(parts) - 1
        values += sum(map(outside.count, ",[{"))
        if values > limit:
            raise TooLargeError(f"The body has over {limit} JSON values. Send less at a time.")


def _refuse_constant(name: str) -> NoReturn:
    raise _not_json(f"JSON has no {name}")


def _number(digits: str) -> int:
    """A long integer is slow to convert. In a Python function, other threads get their turn."""
    return int(digits)


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_int=_number)


def _refuse_surrogates_and_deep_nesting(value: object) -> None:
    """The `json` module accepts both, but later stages could not encode or copy them."""
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        below: list[object] = []
        for member in level:
            if isinstance(member, str):
                try:
                    member.encode()
                except UnicodeEncodeError:
                    raise _not_json(
                        "a string holds half of a surrogate pair. Send whole characters"
                    ) from None
            elif isinstance(member, list):
                below += member
            elif isinstance(member, dict):
                below += member.keys()
                below += member.values()
        if not below:
            return
        level = below
    raise _too_deep()


def _not_json(cause: str) -> BadRequestError:
    return BadRequestError(f"The body is not valid JSON: {cause}.")


def _too_deep() -> BadRequestError:
    return _not_json(f"it is nested more than {_MAX_DEPTH} deep")
