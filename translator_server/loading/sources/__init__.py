"""One module for each kind of thing that a config can name as its model."""
