"""conf.json: its schema, its `opt` keys, and reading it."""
