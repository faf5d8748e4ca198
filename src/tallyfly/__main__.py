"""`tallyfly`, and `python -m tallyfly`."""

import sys

from tallyfly.base.packages import needing_packages
from tallyfly.errors import MissingPackageError


def main() -> None:
    try:
        with needing_packages("the command line", "or install tallyfly with all its dependencies"):
            from tallyfly.cli import app

            app.main()
    except MissingPackageError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
