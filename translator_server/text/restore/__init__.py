"""Takes a sentence's markers past a model that knows only words.

`masking` (with `capitals`) writes the sentence as the model will read it. `restoring` (with
`placing`, `alignment`, `ordinals` and `writing`) puts the markers into the model's output, and
`form` gives that the source's capital, ending and spacing.
"""
