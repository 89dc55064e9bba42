"""Pure functions on text, which know no model.

`read` turns an item into sentences of `prose`, the form that all three packages share. `restore`
hides a sentence's markers from a model and puts them back, and `checks` finds a translation's
faults.
"""
