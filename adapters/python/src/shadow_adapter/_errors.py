"""What can go wrong between the adapter and the engine."""


class EngineError(RuntimeError):
    """The engine could not do what was asked. The message is for the operator."""


class Unreachable(EngineError):
    """There was no answer, so the request may or may not have taken effect."""


class Refused(EngineError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
