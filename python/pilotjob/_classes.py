"""What cloudpickle loses of a class that travels by value."""

import enum
from typing import Any

from pilotjob._packing import annotations_of

_OF_EVERY_MEMBER = ("_value_", "_name_", "_sort_order_", "_inverted_", "__objclass__")


def _has_own_new(kind: Any) -> bool:
    return any("__new_member__" in vars(base) for base in kind.__mro__ if base.__module__ != "enum")


def _members_with_data(kind: Any) -> dict[str, Any]:
    """With its own __new__, a member may be one number or text, and have another as its value."""

    def new(cls: Any, both: Any) -> Any:
        data, value = both[0] if cls._member_type_ is tuple else both
        member = cls._member_type_.__new__(cls, *data)
        member._value_ = value
        return member

    data_of = kind._member_type_.__getnewargs__
    members = {name: [data_of(each), each._value_] for name, each in kind.__members__.items()}
    return {"__new__": new, "__init__": lambda *_: None, **members}


def _mend_enumeration(kind: Any, args: tuple[Any, ...], state: dict[str, Any]) -> tuple[Any, Any]:
    """cloudpickle leaves out aliases, named combinations of flags, and the members' attributes."""
    members = kind.__members__
    values = {name: member._value_ for name, member in members.items()}
    has_data = kind._member_type_ in (int, float, complex, str, bytes, tuple)
    if has_data and _has_own_new(kind):
        values = _members_with_data(kind)
    attributes = {
        name: {key: value for key, value in vars(member).items() if key not in _OF_EVERY_MEMBER}
        for name, member in members.items()
    }
    others = {name: value for name, value in state.items() if name not in members}
    return (*args[:3], values, *args[4:]), (others, attributes)


def mend_class(kind: type, make: Any, args: tuple[Any, ...], state: Any, *rest: Any) -> Any:
    """Adds to cloudpickle's reduction of a class what some of its versions leave out."""
    if vars(kind).get("__annotate_func__"):  # From Python 3.14 on, this makes the annotations.
        state[0]["__annotations__"] = annotations_of(kind)
        state[0].pop("__annotations_cache__", None)
    if isinstance(kind, enum.EnumMeta):
        return make, *_mend_enumeration(kind, args, state[0]), *rest
    metaclass, name, bases, namespace, *others = args
    if kind.__bases__ == (tuple,):  # typing.NamedTuple cannot make an empty class.
        bases = kind.__bases__
    if "__slots__" in vars(kind) and not issubclass(kind, tuple):
        namespace = {**namespace, "__slots__": vars(kind)["__slots__"]}
    return make, (metaclass, name, bases, namespace, *others), state, *rest
