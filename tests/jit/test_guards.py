"""Whatever a trace has read, or has looked for in vain, may change without a stale result."""

import abc
import builtins
import dataclasses
import enum
import importlib.util
import pickle
import types
import typing

import numpy as np
import pytest

import lazyarr as xp
from lazyarr.jitting.compiled import Compiled


def world():
    class Base:
        rate = 1.0

        def method(self):
            return 1.0

        @staticmethod
        def static():
            return 1.0

        @classmethod
        def of_class(cls):
            return 1.0

    class Middle(Base):
        pass

    class Model(Middle):
        def inherited(self):
            return super().method()

    class Mode(enum.Enum):
        FAST = 1

        def __init__(self, value):
            self.gain = 1.0

    class Pair(typing.NamedTuple):
        a: float

    @dataclasses.dataclass
    class Record:
        a: float = 1.0

    def function(a=1.0):
        return a

    return types.SimpleNamespace(
        **{kind.__name__: kind for kind in (Base, Middle, Model, Mode, Pair, Record)},
        Abstract=abc.ABCMeta("Abstract", (), {}),
        model=Model(),
        other=Model(),
        function=function,
        jitted=xp.jit(function),
        module=types.ModuleType("module"),
    )


def three(*args):
    return 3.0


def set_and_read(w):
    w.model.time = 3.0
    return getattr(w.other, "time", 1.0)


def set_on_a_new_object(w):
    model = w.Model()
    model.level = 1.0
    return model.level


def count_on_the_class(w):
    w.Middle.count = 1.0
    return w.model.count


def put(place, name, value):
    return lambda w, patch: patch.setattr(getattr(w, place), name, value, raising=False)


CASES = {
    "class attribute": (lambda w: w.model.rate, put("Base", "rate", 3.0)),
    "override": (lambda w: w.Model.rate, put("Middle", "rate", 3.0)),
    "shadow in the instance": (lambda w: w.model.method(), put("model", "method", three)),
    "static method": (lambda w: w.Model.static(), put("Middle", "static", staticmethod(three))),
    "class method": (lambda w: w.model.of_class(), put("Model", "of_class", classmethod(three))),
    "super": (lambda w: w.model.inherited(), put("Middle", "method", three)),
    "absent from a class": (lambda w: getattr(w.Model, "k", 1.0), put("Base", "k", 3.0)),
    "absent from an object": (lambda w: getattr(w.model, "k", 1.0), put("Base", "k", 3.0)),
    "absent from a new object": (lambda w: getattr(w.Model(), "k", 1.0), put("Base", "k", 3.0)),
    "assigned class attribute": (count_on_the_class, put("Model", "count", 3.0)),
    "property": (set_on_a_new_object, put("Base", "level", property(three, three))),
    "truth": (lambda w: 1.0 if w.model else 3.0, put("Base", "__len__", lambda self: 0)),
    "equality": (lambda w: w.model == w.other, put("Base", "__eq__", lambda a, b: True)),
    "named tuple": (lambda w: 2.0 in w.Pair(1.0), put("Pair", "__contains__", three)),
    "initialiser": (
        lambda w: w.Model().rate,
        put("Base", "__init__", lambda self: setattr(self, "rate", 3.0)),
    ),
    "dataclass": (
        lambda w: w.Record(1.0).a,
        put("Record", "__init__", lambda self, a: setattr(self, "a", 3.0)),
    ),
    "default of a dataclass": (
        lambda w: w.Record().a,
        lambda w, patch: patch.setattr(w.Record.__init__, "__defaults__", (3.0,)),
    ),
    "field of a named tuple": (lambda w: w.Pair(1.0).a, put("Pair", "a", property(three))),
    "method of a named tuple": (lambda w: w.Pair(1.0).count(1.0), put("Pair", "count", three)),
    "truth of an enum": (
        lambda w: 1.0 if w.Mode.FAST else 3.0,
        put("Mode", "__bool__", lambda x: False),
    ),
    "member of an enum": (
        lambda w: w.Mode.FAST.gain,
        lambda w, patch: patch.setattr(w.Mode.FAST, "gain", 3.0),
    ),
    "registration": (
        lambda w: isinstance(w.model, w.Abstract),
        lambda w, patch: w.Abstract.register(w.Base),
    ),
    "function attribute": (lambda w: getattr(w.function, "k", 1.0), put("function", "k", 3.0)),
    "jitted attribute": (lambda w: getattr(w.jitted, "k", 1.0), put("jitted", "k", 3.0)),
    "default": (lambda w: w.jitted(), put("function", "__defaults__", (3.0,))),
    "code": (lambda w: w.function(), put("function", "__code__", three.__code__)),
    "builtins": (
        lambda w: TIME_STEP,  # noqa: F821
        lambda w, patch: patch.setattr(builtins, "TIME_STEP", 3.0),
    ),
    "global over a built-in": (
        lambda w: abs(-1.0),
        lambda w, patch: patch.setitem(globals(), "abs", three),
    ),
    "built-in function": (
        lambda w: abs(len(oct(1))),
        lambda w, patch: patch.setattr(builtins, "oct", str),
    ),
    "shared dict": (set_and_read, lambda w, patch: setattr(w.other, "__dict__", vars(w.model))),
}


@pytest.mark.parametrize("name", CASES)
def test_a_change_is_seen(name, monkeypatch):
    read, change = CASES[name]
    monkeypatch.setattr(builtins, "TIME_STEP", 1.0, raising=False)
    w, x = world(), np.ones(2)
    jitted = xp.jit(lambda x: x * read(w))
    before = jitted(x)[0]
    assert "plain:" not in str(jitted.explain(x))
    assert before == read(w)
    change(w, monkeypatch)
    assert jitted(x)[0] == read(w) != before


def test_guards_can_be_printed_and_stored():
    def scaled(x, options):
        return x * getattr(options, "scale", 2.0)

    jitted, arguments = xp.jit(scaled), (np.ones(2), types.SimpleNamespace())
    trace = Compiled(scaled).capture(arguments, {})
    guards = [x for x in trace.captured.sources.guards.values() if "options" in repr(x)]
    shown = ["type(options) is SimpleNamespace", "'scale' not in options.__dict__"]
    assert [repr(x) for x in pickle.loads(pickle.dumps(guards))][:2] == shown
    assert jitted(*arguments)[0] == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("return -x", "return +x"),
        ("return x.sum(axis=0)", "return x.sum(dtype=0)"),
        ("return [x, x]", "return (x, x)"),
        ("assert len(x) > 0; return x", "assert len(x) < 0; return x"),
        ("def g(k=1): return x * k\n    return g()", "def g(k=2): return x * k\n    return g()"),
        ("return f'{\"a\"!r}'", "return f'{\"a\"!s}'"),
    ],
)
def test_an_edited_file_is_not_compiled(before, after, tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(f"def f(x):\n    {before}\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text(f"def f(x):\n    {after}\n")
    assert repr(xp.jit(module.f)(np.ones(2))) == repr(module.f(np.ones(2)))
