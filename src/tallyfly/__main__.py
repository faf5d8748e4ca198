"""`python -m tallyfly`."""

from tallyfly.cli.app import main

main()
