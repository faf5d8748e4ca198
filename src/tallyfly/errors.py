"""Every refusal is one of these."""


class TallyflyError(Exception):
    """The base of every refusal."""


class InvalidValueError(TallyflyError, ValueError):
    """A parameter, a row or a request that cannot be honoured."""


class InvalidTypeError(InvalidValueError, TypeError):
    """Input of a kind that cannot be read."""


class InvalidFileError(InvalidValueError):
    """A file that is damaged, of another kind, or not ours."""


class MergeError(InvalidValueError):
    """Shares that cannot be added up.

    Parameters
    ----------
    message : str
        What is wrong, and what to do.
    party : str, optional
        The one at fault, if there is one. It is also an attribute.
    """

    def __init__(self, message: str, *, party: str | None = None) -> None:
        super().__init__(message)
        self.party = party


class BudgetError(InvalidValueError):
    """A private release that the party's budget does not allow."""


class DrownedError(InvalidValueError):
    """A private release that would buy little but noise."""


class FileAccessError(TallyflyError, OSError):
    """A file that the system would not read or write."""


class MissingPackageError(TallyflyError, ModuleNotFoundError):
    """Work that needs a package which is not installed."""


class TallyflyWarning(UserWarning):
    """Something was done as asked, but is unlikely to serve."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidValueError(message)


def how_to_install(extra: str) -> str:
    return f'in tallyfly\'s folder, run: pip install ".[{extra}]"'


def require_at_most(value: int, limit: int, name: str) -> None:
    require(value <= limit, f"{name} is {value:,}, which is too large: the limit is {limit:,}")
