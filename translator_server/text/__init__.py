"""Pure functions on text, which know no model.

A text passes through the modules in this order. `prose` defines the form that they share.

1. `markdown` splits a page into passages. Any other text is one passage.
2. `markup` (with `elements`), `spellings`, `access_keys`, `syntax`, `wraps`, `glossary` and
   `characters` fold all that must not change into markers. `pipeline/reading.py` calls them.
3. `sentences` finds the sentences, and `capitals` tags their runs of capital letters.
4. `masking` writes each sentence as the model will read it.
5. `checks`, `loops` and `quantities` find the faults of the model's output.
6. `restoring` (with `placing`, `alignment` and `escaping`) puts back what the markers stand for.

Steps 1 to 3 see whole items. They search through `scanning`, and spend the request's `budget`.
"""
