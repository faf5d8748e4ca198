"""Why one field cannot be read. Whoever knows its file, row and column turns this into a refusal."""


class Unreadable(ValueError):
    """Its message goes after the field's text."""


class Ambiguous(Unreadable):
    """It can be read in two ways, and its message says how to settle which."""
