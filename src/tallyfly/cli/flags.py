"""The library names options as Python does, in backticks. Here they become the command line's."""

import re

_OPTION = re.compile(r"`([a-z_]+)=([^`]*)`")
_RENAMED = {
    "by_cuts": "by_cut",
    "by_values": "by_value",
    "categorical": "category",
    "classes": "class",
    "groups": "person",
    "keyholders": "keyholder",
    "parties": "party_key",
}


def with_flags(message: str) -> str:
    message = message.replace("`with_classes`", "tallyfly widen")
    return _OPTION.sub(lambda found: _as_flag(_RENAMED.get(found[1], found[1]), found[2]), message)


def _as_flag(name: str, value: str) -> str:
    if (name, value) == ("ledger", "False"):
        return "--experiment"
    if (name, value) == ("epsilon", "None"):
        return "--no-privacy"
    is_one_word = re.fullmatch(r"'[\w.,-]+'", value)
    value = value.strip("'") if is_one_word else value
    if _is_a_parameter(name):
        return f"--set {name}={value}"
    flag = "--" + name.replace("_", "-")
    return flag if value in ("", "True") else f"{flag} {value}"


def _is_a_parameter(name: str) -> bool:
    """Of an estimator, which `--set` gives."""
    from tallyfly.plans.families import FAMILIES  # slow to import, and `--help` does not need it

    return any(name in family.defaults for family in FAMILIES.values())
