"""How a broken law is reported."""


def require(holds: object, law: str) -> None:
    if not holds:
        raise AssertionError(law)
