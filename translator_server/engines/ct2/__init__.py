"""The CTranslate2 engine, and the writer of the files that it opens."""
