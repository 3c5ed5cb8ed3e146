"""How a reader says that what it was given is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class UnreadableFile(ValueError):
    """An error whose message is complete but for the file's name, as in "is cut short"."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def is_count(number: Any, least: int = 0, most: int = 2**63 - 1) -> bool:
    return type(number) is int and least <= number <= most


@contextmanager
def errors_naming_file(name: str) -> Iterator[None]:
    """Turn whatever stops a reader into a ValueError that names the file.

    Entries that are absent or of the wrong type surface as Python's own errors. Only values need explicit checks.
    """
    try:
        yield
    except UnreadableFile as error:
        raise ValueError(f"{name} {error}.") from None
    except ValueError as error:
        raise ValueError(f"{name} is damaged: {str(error).removesuffix('.')}.") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: an entry is absent or has the wrong form ({error!r:.200}).") from error
