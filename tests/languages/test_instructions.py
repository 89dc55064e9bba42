import pytest

from translator_server.languages.instructions import named_languages


@pytest.mark.parametrize(
    ("instruction", "source", "target"),
    [
        ("Translate to French", None, "fr"),
        ("TRANSLATE INTO **FRENCH**:", None, "fr"),
        ("Translate English to Chinese (Traditional).", "en", "zh-Hant"),
        ("Translate to Brazilian Portuguese from German", "de", "pt-BR"),
        ("Translate into natural, fluent Spanish. Keep English names.", None, "es"),
        ("The text is in English. Translate it to Greek.", None, "el"),
        ("You are an English-to-Japanese translator.", "en", "ja"),
        ("You are a German-English translator.", "de", "en"),
        ("You are a professional Simplified Chinese native translator.", None, "zh"),
        ("Source language: Dutch\nTarget language: Polish", "nl", "pl"),
        ("Always answer in Norwegian.", None, "no"),
        ("Translate English to Canadian French", "en", "fr"),
        ("Translate into the French language.", None, "fr"),
        ("Translate into professional business English.", None, "en"),
        ("Translate to Latin American Spanish", None, "es-419"),
        ("Translate to Cebuano", None, "ceb"),
        ("Translate to French for German-speaking readers.", None, "fr"),
        ("Translate into French to help readers from French Guiana.", None, "fr"),
        ("Translate this and try to keep names in English.", None, None),
        ("Translate this and try to keep English names.", None, None),
        ("Translate to de.", None, "de"),
        ("Translate from en to zh-CN", "en", "zh"),
        ("Translate the text, and try to be brief.", None, None),
        ("Translate it, and take care to polish the style.", None, None),
        ("Translate this, and stick to it.", None, None),
        ("Translate the following English text.", None, None),
        ("Translate it. Do not translate names to English.", None, None),
    ],
)
def test_an_instruction_names_its_languages(instruction, source, target):
    assert named_languages(instruction) == (source, target)
