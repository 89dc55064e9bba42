"""The syntaxes that stand in running text, such as placeholders, BBCode and LaTeX.

`markup` and `spans` list them as data, and `table` applies such a list. ICU's plurals nest, which
no pattern can follow, so `icu` reads them. `protect` applies the operator's own patterns.
`printf` has the parts of a directive, which the filters of localisation files need too.
"""
