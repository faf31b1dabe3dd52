class ApiError(Exception):
    """A refusal with its HTTP status and, where scripts branch on it, a stable code."""

    def __init__(
        self, status: int, message: str, code: str | None = None, retry_after: int = 1
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code
        self.retry_after = retry_after
