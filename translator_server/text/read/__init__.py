"""From an item's text to sentences of prose. `pipeline/read.py` calls these in order.

1. `markdown` splits a page into passages. Any other text is one passage.
2. `markup` (with `elements`), `spellings`, `access_keys`, `syntax`, `wraps`, `glossary` and
   `characters` fold all that must not change into markers, and `atoms` merges those that touch.
3. `sentences` finds the sentences.

They see whole items, so they search and count through `bounds`.
"""
