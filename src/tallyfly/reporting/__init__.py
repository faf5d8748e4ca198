"""A study's report: its facts, as JSON can hold them, and one page made from those alone."""

from typing import Any

Facts = dict[str, Any]
