"""Every failure that a caller can see. A message gives the cause, and then the remedy."""

from pydantic import ValidationError

_MAX_EXPLAINED_PROBLEMS = 5


class ServerModelError(Exception):
    """The base of all errors. Each kind has an HTTP status and a code that never changes."""

    status = 500
    code = "internal_error"
    # After this many seconds, the same request may succeed.
    retry_after: int | None = None

    def __init__(self, *args: object, retry_after: int | None = None) -> None:
        super().__init__(*args)
        if retry_after is not None:
            self.retry_after = retry_after


class ConfigError(ServerModelError):
    status = 400
    code = "bad_config"


class BadRequestError(ServerModelError):
    status = 400
    code = "bad_request"


class UnsupportedLanguageError(BadRequestError):
    code = "unsupported_language"


class UnsupportedFileError(BadRequestError):
    code = "unsupported_file"


class UnauthorizedError(ServerModelError):
    status = 401
    code = "unauthorized"


class ForbiddenError(ServerModelError):
    status = 403
    code = "forbidden"


class NotFoundError(ServerModelError):
    status = 404
    code = "not_found"


class MethodNotAllowedError(ServerModelError):
    status = 405
    code = "method_not_allowed"


class ConflictError(ServerModelError):
    """The request is valid but not possible now, such as a move to a GPU that is not there."""

    status = 409
    code = "conflict"


class TooLargeError(ServerModelError):
    status = 413
    code = "too_large"


class OverloadedError(ServerModelError):
    status = 429
    code = "overloaded"
    retry_after = 1


class RateLimitedError(ServerModelError):
    status = 429
    code = "rate_limited"


class QuotaExceededError(ServerModelError):
    status = 429
    code = "quota_exceeded"


class ClientGoneError(ServerModelError):
    """Nobody is left to read the reply, so only logs and metrics show it. nginx also uses 499."""

    status = 499
    code = "client_gone"


class EngineError(ServerModelError):
    code = "engine_failed"


class HookError(ServerModelError):
    code = "hook_failed"


class LoadError(ServerModelError):
    status = 503
    code = "load_failed"


class UnfitEngineError(LoadError):
    """The engine cannot run the model on this machine, though another engine may."""


class UnavailableError(ServerModelError):
    status = 503
    code = "unavailable"


class StoreError(UnavailableError):
    """The database cannot be read or written. Only what needs it fails."""


class StoreBusyError(StoreError):
    """Other transactions have kept the database locked, which soon passes."""


class DeadlineError(ServerModelError):
    status = 504
    code = "deadline_exceeded"


def missing_extra(feature: str, extra: str) -> LoadError:
    """Make the error for a feature whose optional dependencies are not installed."""
    return LoadError(
        f"{feature} needs the '{extra}' extra. "
        f"In the translator-server folder, run: pip install '.[{extra}]'"
    )


def explain(error: ValidationError, root: str = "") -> str:
    """Name each wrong key and its fault, as in "items[1].src: Input should be a valid string."

    The values are left out, because they may be API keys or a user's text.
    """
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:_MAX_EXPLAINED_PROBLEMS]:
        path = root
        for step in problem["loc"]:
            # A caller chooses the keys, so a long one is cut.
            path += f"[{step}]" if isinstance(step, int) else f".{step[:60]}"
        path = path.lstrip(".")
        # What the schema calls a tuple is a list in the JSON that the user wrote.
        fault = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
        problems.append(f"{path}: {fault}" if path else fault)
    return "; ".join(problems).rstrip(".") + "."
