"""Every failure that a caller can see. A message gives the cause, then the remedy."""

from pydantic import ValidationError


class ServerModelError(Exception):
    """Base of all errors. Each kind carries its HTTP status and a stable code."""

    status = 500
    code = "internal_error"


class ConfigError(ServerModelError):
    status = 400
    code = "bad_config"


class BadRequestError(ServerModelError):
    status = 400
    code = "bad_request"


class UnsupportedLanguageError(BadRequestError):
    code = "unsupported_language"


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
    """A sound request that is not possible now, such as a move to a GPU that is not there."""

    status = 409
    code = "conflict"


class TooLargeError(ServerModelError):
    status = 413
    code = "too_large"


class OverloadedError(ServerModelError):
    status = 429
    code = "overloaded"


class ClientGoneError(ServerModelError):
    """Seen only in logs and metrics, under nginx's status: nobody is left to read the reply."""

    status = 499
    code = "client_gone"


class EngineError(ServerModelError):
    code = "engine_failed"


class HookError(ServerModelError):
    code = "hook_failed"


class LoadError(ServerModelError):
    status = 503
    code = "load_failed"


class UnavailableError(ServerModelError):
    status = 503
    code = "unavailable"


class DeadlineError(ServerModelError):
    status = 504
    code = "deadline_exceeded"


def missing_extra(feature: str, extra: str) -> LoadError:
    return LoadError(
        f"{feature} needs the '{extra}' extra. "
        f"In the translator-server folder, run: pip install '.[{extra}]'"
    )


def explain(error: ValidationError, root: str = "") -> str:
    """Each wrong key and what is wrong with it, without the values: they may be keys or text."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        steps = (
            f"[{step}]" if isinstance(step, int) else f".{step:.60}" for step in problem["loc"]
        )
        where = (root + "".join(steps)).lstrip(".")
        what = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
        problems.append(f"{where}: {what}" if where else what)
    return "; ".join(problems).rstrip(".") + "."
