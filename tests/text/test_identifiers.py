import pytest

from translator_server.text.identifiers import codes_in


@pytest.mark.parametrize(
    ("codes", "words"),
    [
        ("NO SE DK", ""),
        ("no de fr", ""),
        ("red-shirt blue-hat green-cap socks", "Slug"),
        ("TRUE FALSE NaN #DIV/0! 1.25E+01", ""),
        ("RED-XL inStock A4 red-shirt-2 en-GB", "Shirt Hat Socks Cap Coat Tie Belt NO well-known"),
        ("", "YES NO"),
        ("", "yes no"),
        ("", "RED BLUE GREEN"),
        ("", "E-MAIL SIGN-IN e-mail Sign-in 2nd 3-day e.g. Wait... Yes/No"),
        ("", "to"),
    ],
)
def test_a_column_of_codes_is_told_from_one_of_words(codes, words):
    assert codes_in(f"{codes} {words} 12".split()) == set(codes.split())
