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
_FLAGS = frozenset(
    [
        "allow_noisy",
        "allow_outside",
        "allow_unknown",
        "allow_unusual",
        "budget",
        "by",
        "by_cut",
        "by_value",
        "category",
        "class",
        "date_order",
        "decimal",
        "delta",
        "encoding",
        "epsilon",
        "expected_parties",
        "expected_rows",
        "holdout",
        "ignore",
        "keep",
        "key",
        "keyholder",
        "label",
        "leave_out",
        "ledger",
        "max_bytes",
        "max_rows",
        "max_share_bytes",
        "max_total_rows",
        "min_parties",
        "missing",
        "name",
        "new_people",
        "only_new",
        "onto",
        "party",
        "party_key",
        "person",
        "positive",
        "protect_rows",
        "public",
        "rows_per_person",
        "schema",
        "sensitivity",
        "separator",
        "sheet",
        "since",
        "take_out",
        "threshold",
        "trust",
        "version",
    ]
)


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
    if name not in _FLAGS:  # an estimator's parameter
        return f"--set {name}={value}"
    flag = "--" + name.replace("_", "-")
    return flag if value in ("", "True") else f"{flag} {value}"
