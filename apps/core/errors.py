class ApiError(Exception):
    """A refusal with its HTTP status and, where scripts branch on it, a stable code."""

    def __init__(
        self, status: int, message: str, code: str | None = None, *, parameter: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.code, self.parameter = status, message, code, parameter


class RateLimitedError(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
