"""Attributes, methods and properties, by Python's rules of lookup, and making instances."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import enum
import functools
import inspect
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.api.arrays.array import Array, Kind
from lazyarr.capture import (
    calls,
    containers,
    library,
    memory,
    numbers,
    operators,
    outside,
    scopes,
    signatures,
)
from lazyarr.capture.branches import branch, is_choice, split
from lazyarr.capture.context import CannotCapture, current, refuse
from lazyarr.capture.deferred import draws, ragged
from lazyarr.capture.values import (
    FROZEN_PACKAGES,
    HEAP_TYPE,
    TEXT_METHODS,
    UNBOUND,
    Absent,
    Attributes,
    BuiltinMethod,
    Instance,
    OneOf,
    Outside,
    Partial,
    Raised,
    Range,
    Recipe,
    Super,
    Symbolic,
    Transparent,
    UserFunction,
    is_constant,
    is_python_number,
    is_users_class,
    like_tuple,
    own_methods,
    package_of,
    type_of,
)

_MISSING = object()
_TUPLE_FIELD = type(vars(Recipe)["args"])
_RESULTS = {f"__{kind.__name__}__": kind for kind in (bool, int, float, complex)}
_NO_OPERATORS = frozenset({"__contains__", "__reversed__", "__call__", "__bool__", "__getattr__"})
_ARRAY_FIELDS = frozenset(
    {"shape", "ndim", "size", "dtype", "T", "mT", "real", "imag", "itemsize", "nbytes"}
    | {"device", "flat"}
)


def get_attribute(owner: Any, name: str) -> Any:
    if is_choice(owner):
        return split(lambda option: get_attribute(option, name), owner)
    if isinstance(owner, Array | ragged.Ragged):
        return _of_array(owner, name)
    if isinstance(owner, types.ModuleType):
        return _of_module(owner, name)
    if isinstance(owner, type):
        return _of_class(owner, name)
    if isinstance(owner, Super):
        return _of_super(owner, name)
    if isinstance(owner, Range) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, UserFunction) and name == "__name__":
        return (
            get_attribute(owner.wrapped, name)
            if owner.wrapped is not None
            else owner.definition.name
        )
    if outside.is_container(owner) or isinstance(owner, list | dict | set | draws.Stream):
        return _of_builtin(owner, name)
    if isinstance(owner, Instance | Outside):
        is_field = isinstance(owner, Instance) and name in owner.attributes
        kind = type_of(owner)
        if package_of(kind) == "lazyarr" and not (is_field or issubclass(kind, Transparent)):
            return library.adopted(getattr(library.opened(owner), name))
        if (method := library.scipy_attribute(owner, name)) is not None:
            return method
        return _of_object(owner, name)
    if isinstance(owner, enum.Enum):
        home, entry = _find(type(owner).__mro__, name)
        if home is enum.Enum and name in ("name", "value"):
            return outside.lift_fixed(getattr(owner, name), name)
        if entry is _MISSING or home.__flags__ & HEAP_TYPE:  # and so is no method of `int`
            return _of_object(owner, name)
    elif isinstance(owner, tuple) and type(owner) is not tuple:
        return _of_object(owner, name)
    if isinstance(owner, Symbolic):
        refuse(f"it reads `{name}` of {containers.describe(owner)}")
    value = calls.natively(getattr, owner, name)
    if isinstance(value, types.BuiltinMethodType | types.MethodType) and value.__self__ is owner:
        return BuiltinMethod(owner, name)
    return library.adopted(value)


def _absent(name: str) -> Any:
    raise Raised(AttributeError(name))


def _of_builtin(owner: Any, name: str) -> Any:
    kind = type_of(owner)
    if name == "__class__":
        return kind
    if not hasattr(kind, name):
        return _absent(name)
    if not callable(getattr(kind, name)):
        refuse(f"it reads `{name}` of a {kind.__name__}")
    return BuiltinMethod(owner, name)


def _of_array(array: Any, name: str) -> Any:
    if name == "__class__":
        return type_of(array)
    if not hasattr(type(array), name):
        if hasattr(type_of(array), name):
            refuse(f"the attribute `{name}` of an array is not compiled")
        return _absent(name)
    is_number = is_python_number(array) and current().token is not None  # not under a transform
    if is_number and not hasattr(type_of(array), name):
        return _absent(name)
    if name not in _ARRAY_FIELDS:
        return BuiltinMethod(array, name)
    if name in ("real", "imag") and isinstance(array, Array):
        return memory.part(array, name)
    return memory.keeping_scalar(array, getattr(array, name))


def _of_module(module: types.ModuleType, name: str) -> Any:
    if package_of(module) in FROZEN_PACKAGES and module is not builtins:
        return outside.lift_fixed(calls.natively(getattr, module, name), name)
    if name not in vars(module):
        refuse(f"the module {module.__name__} has no variable `{name}`")
    return outside.read_global(outside.namespace_of(vars(module)), name)


def _find(classes: Sequence[type], name: str) -> tuple[type, Any]:
    """Return the first class that defines `name`, and the entry in its dict."""
    for kind in classes:
        if name in vars(kind):
            return kind, vars(kind)[name]
    return object, _MISSING


def _state(constant: type | enum.Enum) -> Outside:
    """Return what holds the attributes of a class or of an enum's member."""
    capture, key = current(), ("attributes", id(constant))
    if key not in capture.lifted:
        is_class = isinstance(constant, type)
        label = constant.__name__ if isinstance(constant, type) else str(constant._name_)
        source = capture.sources.fixed(constant, label)
        capture.lifted[key] = Outside(constant, source, is_static=not is_class)
    state: Outside = capture.lifted[key]
    return state


def _guard_absence(classes: Sequence[type], name: str) -> None:
    """Guard that the classes before the first that defines `name` go on lacking it."""
    capture = current()
    for kind in classes:
        if name in vars(kind):
            break
        if is_users_class(kind):
            entries = capture.shared.setdefault(("entries", id(kind)), vars(kind))  # a live view
            key, holder = map(capture.sources.constant, (sys.intern(name), entries))
            capture.sources.guard(f"{key} not in {holder}")


def class_has(kind: type, name: str) -> bool:
    """Return whether a class defines `name`, and guard that."""
    _guard_absence(kind.__mro__, name)
    home, entry = _find(kind.__mro__, name)
    if entry is not _MISSING and is_users_class(home):
        sources = current().sources
        sources.guard(f"{sources.constant(name)} in {sources.constant(vars(home))}")
    return entry is not _MISSING


def _assigner(classes: Sequence[type], name: str) -> Outside | None:
    """Return the state of the class whose `name` the function has assigned, if that one counts."""
    for kind in classes:
        state: Outside | None = current().lifted.get(("attributes", id(kind)))
        if state is not None and name in state.assigned:
            _guard_absence(classes[: classes.index(kind)], name)
            return state
        if name in vars(kind):
            break
    return None


def _entry(kind: type, name: str, classes: Sequence[type] | None = None) -> Any:
    """Return what a class has under `name`, lifted: a descriptor as an `Outside`."""
    bases = classes or kind.__mro__

    def stored() -> Any:
        home, entry = _find(bases, name)
        is_itself = type(entry) in (types.FunctionType, property) or not _is_descriptor(entry)
        if is_itself and entry is not _MISSING and not classes:
            # Python's own lookup also notices an override in a subclass.
            return outside.read(_state(kind), name, entry)
        _guard_absence(bases, name)
        if entry is _MISSING:
            return _absent(name)
        state, key = _state(home), current().sources.constant(name)
        return outside.read(state, name, entry, f"{state.source.variable}.__dict__[{key}]")

    state = _assigner(bases, name)
    return stored() if state is None else outside.assigned_or(state, name, stored)


def _is_descriptor(entry: Any) -> bool:
    return _find(type(entry).__mro__, "__get__")[1] is not _MISSING


def _is_data_descriptor(entry: Any) -> bool:
    return hasattr(type(entry), "__set__") or hasattr(type(entry), "__delete__")


def _bind(entry: Any, lifted: Any, instance: Any, kind: type) -> Any:
    """Apply the descriptor protocol. `instance` is `_MISSING` for a lookup on the class."""
    if isinstance(entry, staticmethod | classmethod):
        function = outside.read(lifted, "__func__", entry.__func__)
        is_static = isinstance(entry, staticmethod)
        if own_methods(type(entry)) or not (is_static or callable(entry.__func__)):
            refuse(f"it uses a {type(entry).__name__} of {kind.__name__}")
        return function if is_static else Partial(function, (outside.lift_fixed(kind),))
    if not _is_descriptor(entry) or (isinstance(entry, Transparent) and not entry._binds):
        return lifted
    if instance is _MISSING:
        if package_of(type(entry)) in FROZEN_PACKAGES:
            return lifted
        instance = None
    if isinstance(entry, types.FunctionType | Transparent) or package_of(entry) == "lazyarr":
        return Partial(lifted, (instance,))
    if type(entry) in (property, enum.property):
        return calls.call(outside.read(lifted, "fget", entry.fget), [instance], {})
    if type(entry) is functools.cached_property and isinstance(instance, Instance | Outside):
        assert entry.attrname
        value = calls.call(outside.read(lifted, "func", entry.func), [instance], {})
        store(instance, entry.attrname, value)
        return value
    if isinstance(entry, types.WrapperDescriptorType) and entry.__objclass__ is object:
        return Partial(BuiltinMethod(object, entry.__name__), (instance,))
    if (getter := special_method(lifted, "__get__")) is not None:
        return calls.call(getter, [instance, outside.lift_fixed(kind)], {})
    refuse(f"it uses a {type(entry).__name__} of {kind.__name__}")


def _of_class(kind: type, name: str) -> Any:
    if not is_users_class(kind):
        value = calls.natively(getattr, kind, name)
        if not callable(value) or is_constant(value):
            return value
        return BuiltinMethod(kind, name)
    if name in ("__name__", "__qualname__", "__module__"):
        return outside.read(_state(kind), name, getattr(kind, name))
    if name == "_fields" and issubclass(kind, tuple):
        return calls.natively(getattr, kind, name)
    if isinstance(kind, enum.EnumType) and name in kind.__members__:
        return kind.__members__[name]
    entry, meta = _find(kind.__mro__, name)[1], _find(type.mro(type(kind)), name)[1]
    if meta is not _MISSING and (entry is _MISSING or _is_data_descriptor(meta)):
        refuse(f"it reads `{name}` of a class")
    _guard_absence(type.mro(type(kind)), name)
    return _bind(entry, _entry(kind, name), _MISSING, kind)


def _of_super(owner: Super, name: str) -> Any:
    is_class = isinstance(owner.instance, type)
    kind = owner.instance if is_class else type_of(owner.instance)
    classes = kind.__mro__[kind.__mro__.index(owner.after) + 1 :]
    instance = _MISSING if is_class else owner.instance
    return _bind(_find(classes, name)[1], _entry(kind, name, classes), instance, kind)


def _of_object(owner: Any, name: str) -> Any:
    kind = type_of(owner)
    home, entry = _find(kind.__mro__, name)
    if name == "__class__" and home is object:
        return outside.lift_fixed(kind)
    _refuse_foreign(owner)
    if not isinstance(kind.__getattribute__, types.WrapperDescriptorType):
        refuse(f"{kind.__name__} has its own `__getattribute__`")
    if isinstance(owner, tuple) and not isinstance(owner, enum.Enum):
        if type(entry) is _TUPLE_FIELD or name == "_fields":
            return getattr(owner, name)
        is_inherited = home is tuple or package_of(entry) == "collections"
        if is_inherited and name in ("_replace", "_asdict", "index", "count"):
            return BuiltinMethod(owner, name)
    holder = _state(owner) if isinstance(owner, enum.Enum) else owner
    if kind is types.FunctionType and name == "__name__":
        return outside.read(holder, name, holder.value.__name__)
    is_slot = type(entry) is types.MemberDescriptorType
    if _is_data_descriptor(entry) and not is_slot:
        if not _is_descriptor(entry):
            refuse(f"it uses a {type(entry).__name__} of {kind.__name__}")
        try:
            return _bind(entry, _entry(kind, name), owner, kind)
        except Raised as raised:
            if isinstance(raised.exception, AttributeError) and hasattr(kind, "__getattr__"):
                refuse(f"`{name}` raises, so that Python goes on to `__getattr__`")
            raise

    def of_class() -> Any:
        if (entry is not _MISSING and not is_slot) or _assigner(kind.__mro__, name) is not None:
            return _bind(entry, _entry(kind, name), owner, kind)
        _guard_absence(kind.__mro__, name)
        if (fallback := special_method(owner, "__getattr__")) is not None:
            return calls.call(fallback, [name], {})
        if isinstance(holder, Outside):
            sources = current().sources
            sources.guard(f"not hasattr({holder.source.variable}, {sources.constant(name)})")
        return _absent(name)

    def original() -> Any:
        holder.looked_up.add(name)
        if is_slot and hasattr(kind, "__getattr__"):
            refuse(f"{kind.__name__} has both slots and `__getattr__`")
        own = vars(holder.value) if kind.__dictoffset__ else {}
        if hasattr(holder.value, name) if is_slot else name in own:
            value = object.__getattribute__(holder.value, name)
            return outside.read(holder, name, value, _own(holder, name))
        if kind.__dictoffset__:
            sources = current().sources
            sources.guard(f"{sources.constant(name)} not in {holder.source.variable}.__dict__")
        return of_class()

    if isinstance(holder, Outside):
        return outside.assigned_or(holder, name, original)
    value = owner.attributes.get(name, UNBOUND) if isinstance(owner, Instance) else UNBOUND
    if type(value) is OneOf and any(option is UNBOUND for option in value.options):
        return split(lambda option: of_class() if option is UNBOUND else option, value)
    return of_class() if value is UNBOUND else value


def _refuse_foreign(owner: Any) -> None:
    if isinstance(owner, Outside) and isinstance(owner.value, type | enum.Enum):
        refuse(f"`{owner.source.label}` is a class or an enum with special methods of its own")
    if isinstance(owner, Outside) and signatures.has_own_meaning(type(owner.value)):
        reason = f"it uses {containers.describe(owner)}, which has arithmetic of its own"
        raise CannotCapture(reason, is_certain=True)
    if isinstance(owner, Outside) and type(owner.value) is np.ndarray:
        refuse(f"it uses `{owner.source.label}`, an array of dtype {owner.value.dtype}")


def _own(owner: Outside, name: str) -> str | None:
    """Return how to read an instance's own attribute without running the user's code."""
    kind, sources = type(owner.value), current().sources
    entry = _find(kind.__mro__, name)[1]
    if (hasattr(kind, "__getattr__") or _is_descriptor(entry)) and (
        name in getattr(owner.value, "__dict__", ())
    ):
        return f"{owner.source.variable}.__dict__[{sources.constant(name)}]"
    return None


def special_method(owner: Any, name: str) -> Any:
    """Return a method such as `__len__`, which Python looks up on the class, or None."""
    kind = type_of(owner)
    _refuse_foreign(owner)
    home, entry = _find(kind.__mro__, name)
    if entry is _MISSING or home is object:
        _guard_absence(kind.__mro__, name)
        return None
    if not isinstance(entry, types.FunctionType | Transparent | staticmethod | classmethod):
        refuse(f"it uses {containers.describe(owner)}")
    return _bind(entry, _entry(kind, name), owner, kind)


def is_object(value: Any, name: str) -> bool:
    """Return whether the special method `name` of `value` is to be looked up in its class."""
    if isinstance(value, tuple) and type(value) is not tuple:
        _guard_absence(type(value).__mro__, name)
        return name in own_methods(type(value))
    return isinstance(value, Instance | Outside) and not outside.is_container(value)


def call_special(owner: Any, name: str, *args: Any) -> Any:
    """Call a special method, and treat its result as Python does."""
    method = special_method(owner, name)
    if method is None:
        if name in _RESULTS:  # Python goes on to `__index__`
            refuse(f"it converts {containers.describe(owner)}")
        raise Raised(None)
    return split(functools.partial(_checked, name), calls.call(method, args, {}))


def _checked(name: str, result: Any) -> Any:
    if name == "__len__":
        result = numbers.as_index(result)
        return branch(operators.truth(operators.compare(ast.Lt, result, 0)), _fail, lambda: result)
    if name in _RESULTS and type_of(result) is not _RESULTS[name]:
        if issubclass(type_of(result), _RESULTS[name]):
            refuse(f"`{name}` returns a {type_of(result).__name__}, of which Python warns")
        raise Raised(None)
    return result


def _fail() -> None:
    raise Raised(None)


def has_python_operators(kind: type) -> bool:
    return bool(own_methods(kind) - TEXT_METHODS - _NO_OPERATORS)


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if is_choice(owner):
        split(lambda option: set_attribute(option, name, value), owner)
    elif isinstance(owner, Array) and name in ("real", "imag", "flat"):
        # The write makes an earlier `owner.real` stale, and in `z.real += 1` that is the value.
        setattr(owner, name, value.copy() if type(value) is Array else library.opened(value))
    elif name == "shape" and _is_own_array(owner):
        owner.shape = containers.as_constant(value, "it sets a shape to")
    elif isinstance(owner, types.ModuleType) and package_of(owner) not in FROZEN_PACKAGES:
        outside.assign(outside.namespace_of(vars(owner)), name, ragged.stored(value))
    elif type(owner) is type and is_users_class(owner) and not callable(value):
        if _is_descriptor(_find(owner.__mro__, name)[1]) or name.startswith("__"):
            refuse(f"it replaces `{name}` of a class")
        outside.assign(_state(owner), name, ragged.stored(value))
    elif not isinstance(owner, Instance | Outside):
        refuse(f"it assigns `{name}` of {containers.describe(owner)}")
    elif type_of(owner) is not types.SimpleNamespace and (
        (setter := special_method(owner, "__setattr__")) is not None
    ):
        calls.call(setter, [name, value], {})
    else:
        set_as_object(owner, name, value)


def _is_own_array(value: Any) -> bool:
    """Return whether this is a C-ordered array that the function has made, on every path."""
    capture = current()
    if type(value) is not Array or value._kind is not Kind.ARRAY or len(capture.scopes) > 1:
        return False
    is_shared = scopes.partners(value._cell) or any(x is value for x in capture.lifted.values())
    is_listed = value._cell in capture.read_only
    return memory.is_c_ordered(value) and not (is_shared or is_listed)


def set_as_object(owner: Instance | Outside, name: str, value: Any) -> None:
    """Do what `object.__setattr__` does."""
    kind = type_of(owner)
    entry = _find(kind.__mro__, name)[1]
    if type(entry) is property and entry.fset is not None:
        calls.call(outside.read(_entry(kind, name), "fset", entry.fset), [owner, value], {})
    elif type(entry) is types.MemberDescriptorType and kind.__flags__ & HEAP_TYPE:
        store(owner, name, value)
    elif _is_data_descriptor(entry) or not kind.__dictoffset__:
        refuse(f"it assigns `{name}` of {containers.describe(owner)}")
    else:
        if isinstance(owner, Instance) or name not in owner.reads:
            _guard_absence(kind.__mro__, name)
        store(owner, name, value)


def _note_order(owner: Instance | Outside, name: str) -> None:
    """Note which attributes come before one that is new on this path, for `check_order`."""
    box = owner.assigned if isinstance(owner, Outside) else owner.attributes
    old = vars(owner.value) if isinstance(owner, Outside) and type_of(owner).__dictoffset__ else ()

    def is_there(key: str) -> bool:
        value = box.get(key, UNBOUND)
        options = value.options if type(value) is OneOf else [value]
        return not any(isinstance(option, Absent) for option in options)

    is_sure_to_be_last = name not in box and len(current().scopes) == 1
    if not (is_sure_to_be_last or name in old or is_there(name)):
        earlier = {key for key in box if key not in old and is_there(key)}
        current().shared.setdefault("orders", []).append((box, earlier, name))


def check_order() -> None:
    """A run stores new attributes in one order, which must be that of every path."""
    for box, earlier, name in current().shared.get("orders", ()):
        if name in box and not earlier.isdisjoint([*box][[*box].index(name) :]):
            refuse(f"where `{name}` comes among an object's new attributes depends on values")


def store(owner: Instance | Outside, name: str, value: Any) -> None:
    _note_order(owner, name)
    if isinstance(owner, Outside):
        outside.assign(owner, name, ragged.stored(value))
    else:
        scopes.touch(owner.attributes)[name] = ragged.stored(value)


def new_instance(kind: type, attributes: Any = ()) -> Instance:
    return scopes.born(Instance(kind, scopes.born(Attributes(attributes))))


def instantiate(kind: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and _is_generated(kind.__new__):
        if kind.__init__ is not object.__init__ or type(kind) is not type:
            refuse(f"it makes an instance of {kind.__name__}")
        names: tuple[str, ...] = kind._fields  # type: ignore[attr-defined]
        if missing := set(names[len(args) :]) - kwargs.keys():
            defaults, _ = calls.defaults_of(outside.lift_fixed(kind.__new__, kind.__name__))
            pairs = zip(reversed(names), reversed(defaults))
            kwargs = kwargs | {name: value for name, value in pairs if name in missing}
        made = calls.natively(kind, *map(ragged.stored, args), **kwargs)
        return like_tuple(made, tuple.__iter__(made))
    if kind is types.SimpleNamespace and not args:
        return new_instance(kind, kwargs)
    is_ordinary = kind.__new__ is object.__new__ and type(kind).__call__ is type.__call__
    if not is_ordinary or hasattr(kind, "__del__") or inspect.isabstract(kind):
        refuse(f"it makes an instance of {kind.__name__}")
    _guard_absence(kind.__mro__, "__new__")
    instance = new_instance(kind)
    if hasattr(kind, "__dataclass_fields__") and _is_generated(_find(kind.__mro__, "__init__")[1]):
        sources = current().sources
        sources.guard(f"{sources.constant(kind)}.__init__ is {sources.constant(kind.__init__)}")
        _initialise_dataclass(instance, args, kwargs)
    elif (initialiser := special_method(instance, "__init__")) is not None:
        if calls.call(initialiser, args, kwargs) is not None:
            raise Raised(None)
    elif args or kwargs:
        raise Raised(None)
    return instance


def _is_generated(function: Any) -> bool:
    """Return whether `dataclass` or `namedtuple` wrote a method. `exec` names the same file."""
    if type(function) is not types.FunctionType:
        return False
    is_of_tuple = str(function.__globals__.get("__name__")).startswith("namedtuple_")
    return is_of_tuple or function.__code__.co_qualname.startswith("__create_fn__.")


def _initialise_dataclass(instance: Instance, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """The `__init__` of a dataclass has no source."""
    kind: Any = instance.kind
    code, fields = kind.__init__.__code__, dataclasses.fields(kind)
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    if set(names) != {field.name for field in fields if field.init}:
        refuse(f"{kind.__name__} has an `InitVar`, or the `__init__` of another dataclass")
    given = dict(zip(names, args))
    if len(args) >= code.co_argcount or kwargs.keys() - (set(names) - given.keys()):
        raise Raised(None)
    given |= kwargs
    has_slots = "__slots__" in vars(_find(kind.__mro__, "__init__")[0])
    assign = store if kind.__dataclass_params__.frozen else set_attribute
    for field in fields:
        if field.name in given:
            assign(instance, field.name, given[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            factory = outside.lift_fixed(field.default_factory, field.name)
            assign(instance, field.name, calls.call(factory, [], {}))
        elif field.default is not dataclasses.MISSING and (field.init or has_slots):
            assign(instance, field.name, outside.lift_fixed(field.default, field.name))
        elif field.init:
            raise Raised(None)
    if "__post_init__" in code.co_names:
        calls.call(get_attribute(instance, "__post_init__"), [], {})


def fields_of(owner: Instance | Outside) -> dict[str, Any]:
    """Return all that an instance holds."""
    if isinstance(owner, Instance):
        return {name: get_attribute(owner, name) for name in owner.attributes}
    value, sources = owner.value, current().sources
    names = (
        [field.name for field in dataclasses.fields(value)]
        if dataclasses.is_dataclass(value)
        else []
    )
    if hasattr(value, "__dict__"):
        sources.guard(
            f"(*{owner.source.variable}.__dict__,) == {sources.constant(tuple(vars(value)))}"
        )
        names += vars(value)
    known = dict.fromkeys([*(name for name in names if hasattr(value, name)), *owner.assigned])
    return {name: _of_object(owner, name) for name in known}
