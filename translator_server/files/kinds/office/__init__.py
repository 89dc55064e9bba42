"""Office documents. `ooxml` serves the three kinds of Microsoft, and `formulas` spreadsheets."""
