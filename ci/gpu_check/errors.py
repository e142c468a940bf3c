"""The error that ends a command on the GPU machine, where there is no tenure-release."""


class CannotRun(Exception):
    """What is wrong with the arguments or the machine, and a tip that says how to fix it."""

    def __init__(self, problem: str, tip: str) -> None:
        super().__init__(f"{problem}\n{tip}")
