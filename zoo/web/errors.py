"""The error that ends a request."""

from zoo.errors import UserError


class RefusedError(UserError):
    """A refused request, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
