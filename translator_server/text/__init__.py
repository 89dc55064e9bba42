"""Pure functions on text, which know no model.

A text passes through the modules in this order. `prose` defines the form that they share.

1. `markup` (with `elements` and `markdown`), `placeholders` (with `icu`), `glossary` and
   `characters` fold all that must not change into markers.
2. `sentences` finds the sentences, and `capitals` tags their runs of capital letters.
3. `masking` writes each sentence as the model will read it.
4. `checks` finds the faults of the model's output.
5. `restoring` (with `placing` and `alignment`) puts back what the markers stand for.
"""
