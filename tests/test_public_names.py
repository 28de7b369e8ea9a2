"""The library's public names are documented, and lead only to types that are public too."""

import inspect
import runpy
import typing
from pathlib import Path

import retinalign as ra
from retinalign.lazy import cached_property

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))
listed = SCRIPT["listed"]


def exported():
    return {name: getattr(ra, name) for name in ra.__all__ if name != "__version__"}


def public_callables():
    """By name, each function, method and constructor, with the object whose docstring describes it."""
    for name, value in exported().items():
        if not inspect.isclass(value):
            yield name, value, value
        elif listed(value, "Parameters"):
            yield name, value.__init__, value
        for method in listed(value, "Methods"):
            yield f"{name}.{method}", getattr(value, method), getattr(value, method)


def hints(annotated):
    return typing.get_type_hints(annotated, localns={"Plot": ra.Plot})


def attribute_type(owner, name):
    member = inspect.getattr_static(owner, name, None)
    if isinstance(member, property | cached_property):
        return hints(member.fget if isinstance(member, property) else member.func)["return"]
    return owner if isinstance(member, owner) else hints(owner)[name]


def project_types(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("retinalign"):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from project_types(part)


def test_docstrings_list_every_parameter_and_the_result():
    faults = set()
    for name, function, documented in public_callables():
        parameters = set(inspect.signature(function).parameters) - {"self"}
        if parameters != set(listed(documented, "Parameters", "Other Parameters")):
            faults.add(name)
        if hints(function)["return"] is not type(None) and not listed(documented, "Returns", "Yields"):
            faults.add(name)
    for name, value in exported().items():
        is_own_class = inspect.isclass(value) and value not in (ra.Plot, ra.RetinalignError)
        if is_own_class and not listed(value, "Parameters", "Attributes"):
            faults.add(name)
    assert faults == set()


def test_every_type_of_a_public_signature_or_attribute_is_exported():
    public = list(exported().values())
    used = [hint for _, function, _ in public_callables() for hint in hints(function).values()]
    used += [attribute_type(owner, name) for owner in public for name in listed(owner, "Attributes")]
    assert {each for each in project_types(used) if each not in public} == set()


def test_the_reference_is_complete_and_current():
    assert sorted(" ".join(SCRIPT["GROUPS"].values()).split()) == sorted(ra.__all__)
    assert SCRIPT["PAGE"].read_text("utf-8") == SCRIPT["reference"](), "Run python docs/make_reference.py"
