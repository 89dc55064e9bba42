"""PowerPoint presentations: slides, speaker notes, comments, tables, diagrams and charts."""

from translator_server.files.inline import translate_plain
from translator_server.files.kinds.office import ooxml, xlsx
from translator_server.files.kinds.office.fitting import Fitter
from translator_server.files.kinds.office.ooxml_language import set_language
from translator_server.files.package import Package

# The members of these folders are templates for slides, notes and handouts.
_TEMPLATES = ("Layouts/", "Masters/")
# A template's placeholders of these types show their own text on the slides.
_SHOWN_PLACEHOLDERS = ("hdr", "ftr")


def translate(package: Package) -> None:
    members = ooxml.text_members(package, "ppt/")
    fitter = Fitter(package)
    for part in package.edit(members):
        translator = ooxml.translator_for(part)
        is_template = any(folder in str(part.member) for folder in _TEMPLATES)
        for element in ooxml.find(part, {"text", "sp", *ooxml.SHARED_TEXTS}):
            placeholder = ooxml.placeholder(element) if is_template else None
            if placeholder and placeholder.get("type") not in _SHOWN_PLACEHOLDERS:
                # This is a prompt, such as "Click to add a title".
                continue
            if element.name == "text":
                # This is a comment's text.
                translate_plain(part, element)
            elif element.name != "sp":
                ooxml.translate_shared(translator, element)
            elif str(part.member).startswith("ppt/slides/"):
                fitter.fit(part, element)
    set_language(package, members)
    xlsx.translate_embedded(package)
