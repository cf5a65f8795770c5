"""How a request or an operation is refused."""


class ServiceError(Exception):
    """Refuses a request, or one operation in it."""

    def __init__(self, status: int, reason: str = "") -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason
