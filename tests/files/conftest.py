from tests.support.command import translate  # noqa: F401
