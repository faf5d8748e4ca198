"""`help()` is enough to work from, and the reference says the same."""

import doctest
import inspect
import re
import runpy

import pytest
from conftest import ROOT

from tallyfly.base.docstrings import parameters_of

reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))
PUBLIC = dict(reference["public_objects"]())
for cls in filter(inspect.isclass, list(PUBLIC.values())):
    PUBLIC |= {f"{owner.__name__}.{name}": member for owner, name, member in reference["members"](cls)}
MAIN = [name for name, each in PUBLIC.items() if "." not in name and not name.endswith(("Error", "Warning"))]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    target = PUBLIC[name]
    text = inspect.getdoc(target)
    assert text
    is_a_record = hasattr(target, "__dataclass_fields__")  # which callers never build
    is_a_plain_error = inspect.isclass(target) and issubclass(target, Exception) and "__init__" not in vars(target)
    if callable(target) and not is_a_record and not is_a_plain_error:
        section = re.search(r"(?s)Parameters\n-+\n(.*?)(\n\n|$)", text)
        described = re.findall(r"(?m)^\**(\w+) : ", section[1]) if section else []
        assert described == [parameter.name for parameter in parameters_of(target)]


@pytest.mark.parametrize("name", sorted({*MAIN, *(name for name in PUBLIC if ">>>" in inspect.getdoc(PUBLIC[name]))}))
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_reference_is_current():
    assert reference["PAGE"].read_text("utf-8") == reference["page"](), "run python docs/make_reference.py"
