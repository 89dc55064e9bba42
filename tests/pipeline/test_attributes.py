"""The attributes of HTML, which are translated only for an item that asks."""

import pytest

from tests.support.word_model import Model, backwards, says


def translated(src, model=None, **fields):
    fields = {"format": "html", "translate_attributes": True} | fields
    return (model or Model()).text(src, **fields)


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ('<img alt="red car" src="red car.png">', '<img alt="redo caro" src="red car.png">'),
        ("<a TITLE='go' aria-label=up>on</a>", "<a TITLE='goo' aria-label=\"upo\">ono</a>"),
        ('<textarea placeholder="go">it</textarea>', '<textarea placeholder="goo">it</textarea>'),
        ('<meta content="go" name="Description">', '<meta content="goo" name="Description">'),
        ('<img alt="go &amp; {n}" title="">', '<img alt="goo &amp; {n}" title="">'),
        *(
            (same, same)
            for same in (
                '<meta name="robots" content="index">',
                '<img data-alt="go" class="alt=go">',
                '<p translate="no" title="go"><img alt="go"></p>',
                "<pre><img alt='go'></pre>",
                "<script>'<img alt=\"go\">'</script><!-- <a title='go'> -->",
            )
        ),
    ],
)
def test_attributes_that_a_reader_sees_are_translated(src, expected):
    assert translated(src) == expected


def test_a_request_that_does_not_ask_keeps_its_attributes(fake_client):
    client = fake_client({"model": "one", "text": "document", "source": "en", "target": "de"})
    item = {"src": '<html lang="en"></html>', "format": "html"}
    [[kept, changed]] = client.post(
        "/translator/translate", json=[item, item | {"translate_attributes": True}]
    ).json
    assert (kept["tgt"], changed["tgt"]) == (item["src"], '<html lang="de"></html>')


def test_a_value_moves_with_its_tag_and_cannot_end_its_quotes():
    src = 'one <a title="red car">two</a>'
    assert translated(src, Model(backwards)) == '<a title="caro redo">twoo</a> oneo'
    quoting = Model(says('"l\'a" >'))
    assert translated('<img alt="go">', quoting) == '<img alt="&quot;l\'a&quot; &gt;">'
    assert translated("<img alt='go'/>", quoting, format="xml") == "<img alt='\"l&#39;a\" &gt;'/>"


@pytest.mark.parametrize(
    ("src", "target", "expected"),
    [
        ("<html>", "de", '<html lang="de">'),
        ("<html id=a>", "arb_Arab", '<html lang="ar" dir="rtl" id=a>'),
        ('<html dir="rtl" xml:lang="en" lang=en>', "de", '<html dir="ltr" xml:lang="de" lang=de>'),
        ('<p lang="en-GB" dir="auto"><q lang="fr">', "he", '<p lang="he" dir="auto"><q lang="fr">'),
    ],
)
def test_lang_and_dir_are_set(src, target, expected):
    assert translated(src, target=target) == expected
