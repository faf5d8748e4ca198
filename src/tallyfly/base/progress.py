"""How long work tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float], None]  # hears the part of the work that is done
