"""The values of names and attributes."""

from __future__ import annotations

import ast
import re
from functools import partial

from kscan.python.device import language
from kscan.python.host import library, sequences, tensors
from kscan.python.machine import convert, dtypes
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    FLOAT,
    NONE,
    Arguments,
    Dims,
    Dtype,
    Float,
    Free,
    Instance,
    Library,
    Method,
    Number,
    Package,
    Routine,
    Row,
    Scope,
    Table,
    Tensor,
    Window,
    exact,
    join,
)
from kscan.python.run import entry_values
from kscan.python.source.index import Meaning, Variable, outside
from kscan.python.source.module import Function, Module, statements, targets
from kscan.symbolic import terms
from kscan.symbolic.values import Cell, Pointer, Value

_MOST_ASSIGNMENTS = 3
_NAMELESS = re.compile(r"(?:.*\))?(?:\[\w+\])*")  # the result of a call, or an item of one


def _library(name: str) -> Value:
    package, _, last = name.rpartition(".")
    if package in ("torch", "tl") and last in dtypes.CODES:
        return Dtype(dtypes.CODES[last])
    return FLOAT if name in ("math.pi", "math.e", "math.inf") else Library(name)


def _variable(m: Machine, variable: Variable) -> Value:
    """What else may assign it is not known, so with several assignments, any may count."""
    module, name, owner = variable.module, variable.name, variable.owner
    if owner is not None and not owner.is_class:
        return Free(name, "scalar")  # of a function that is not running
    found = (owner or module).bindings[name]
    values, launch, m.launch = [], m.launch, None
    with m.aside(quiet=True), m.within(Scope(module, owner)):
        for statement in found[:_MOST_ASSIGNMENTS]:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                m.execute([statement])
                values.append(m.local(name).value or Free(name))
    m.launch = launch
    if not values or f"global {name}" in module.bare:
        return Free(name, optional=True)
    value = values.pop()
    for other in reversed(values):
        value = join(m.flag(""), other, value)
    return value


def value_of(m: Machine, meaning: Meaning) -> Value:
    if isinstance(meaning, str):
        return _library(meaning)
    if meaning not in m.globals:
        if isinstance(meaning, Variable):
            m.globals[meaning] = Free(meaning.name)  # in case it refers to itself
            m.globals[meaning] = _variable(m, meaning)
        else:
            m.globals[meaning] = Package(meaning) if isinstance(meaning, Module) else Routine(meaning)
    return m.globals[meaning]


def lookup(m: Machine, name: str) -> Value:
    scope: Scope | None = m.scope
    while scope is not None:
        if (cell := scope.names.get(name)) and cell.value is not None:
            return cell.value
        scope = scope.outer
    key = (m.scope.function or m.scope.module, name)
    if key not in m.globals:
        within = m.scope.function
        if within is not None and not within.is_class:
            within = within.owner.parent if within.owner else within.parent
        meaning = m.index.lookup(m.scope.module, name, within)
        m.globals[key] = value_of(m, meaning or name)
    return m.globals[key]


def _setters(m: Machine, owner: Function, name: str) -> list[Function]:
    """The methods that assign a field, the constructor first."""
    found = []
    for each in m.index.lineage(owner):
        for method in each.module.functions:
            if method.owner is each and f".{name}" in method.code and isinstance(method.tree, ast.FunctionDef):
                written = (target for statement in statements(method.tree.body) for target in targets(statement))
                found += [method] * any(isinstance(t, ast.Attribute) and t.attr == name for t in written)
    return sorted(found, key=lambda method: method.name != "__init__")


def _set_earlier(m: Machine, instance: Instance, name: str) -> None:
    """An entry point's `self` has what some other method left in it."""
    running = {frame.function for frame in m.frames()}
    for method in _setters(m, instance.of, name)[:1] if instance.of and not instance.constructed else ():
        if method not in running and not m.repeats[instance, method]:
            m.repeats[instance, method] += 1
            with m.aside(quiet=True):
                m.task.leads, leads = {method}, m.task.leads
                m.call(Routine(method, bound=(instance,)), entry_values.arguments(m, method, "external", 1), None)
                m.task.leads = leads
                left = {key: cell.value for key, cell in instance.fields.items() if cell.value and m.alive}
            instance.unset = left | instance.unset


def _of_class(m: Machine, owner: Function, name: str, instance: Instance | None) -> Value | None:
    meaning = m.index.attribute(owner, name)
    if not isinstance(meaning, Function) or meaning.is_class or meaning.is_decorated("staticmethod"):
        return value_of(m, meaning) if meaning else None
    if meaning.is_decorated("classmethod"):
        return Routine(meaning, bound=(Routine(owner),))
    method = Routine(meaning, bound=(instance,) if instance else ())
    is_property = meaning.is_decorated("property") or meaning.is_decorated("cached_property")
    return m.call(method, Arguments([]), None) if is_property else method


def _field(m: Machine, instance: Instance, name: str) -> Value:
    if (cell := instance.fields.get(name)) and cell.value is not None:
        return cell.value
    if name == "save_for_backward":
        return Method(instance, name)
    if name not in instance.unset:
        declared = _of_class(m, instance.of, name, instance) if instance.of else None
        if declared is not None and (instance.constructed or isinstance(declared, Routine)):
            return declared
        _set_earlier(m, instance, name)
        if instance.unset.get(name, NONE) is NONE:
            instance.unset[name] = declared or Free(f"{instance.name}.{name}", "external", optional=True)
    return instance.unset[name]


def _on_device(m: Machine, owner: Value, name: str) -> Value:
    if name in ("dtype", "type"):
        return language.dtype_of(owner)
    if name == "shape" and isinstance(owner, Number) and owner.tile:
        return Row(tuple(map(exact, owner.tile)))
    if name in ("shape", "numel", "block_shape"):
        return Free(name)
    return owner if name in ("T", "value") else Method(owner, name)


def _attribute(m: Machine, owner: Value, name: str) -> Value:
    match owner:
        case Library():
            return _library(outside(f"{owner.name}.{name}"))
        case Package():
            return value_of(m, m.index.member(owner.module, name))
        case Instance():
            return _field(m, owner, name)
        case Routine() if owner.function.is_class:
            return _of_class(m, owner.function, name, None) or Method(owner, name)
        case Routine():
            return owner if name in ("fn", "__wrapped__") else Method(owner, name)
        case Dtype() if name in ("element_ty", "scalar"):
            return owner
        case Dtype() if name in ("itemsize", "primitive_bitwidth"):
            return exact(terms.mul(tensors.item_size(m, owner.code), terms.const(1 if name == "itemsize" else 8)))
        case Table() if name == "kwargs":  # a `triton.Config`
            return owner
        case Table() if name not in ("get", "pop", "copy", "keys", "values", "items", "update", "setdefault"):
            return library.entry(owner, name)
        case Number() | Float() | Pointer() | Window() if m.launch is not None:
            return _on_device(m, owner, name)
        case Free() if m.launch is not None and name in ("to", "cast", "dtype", "type", "value", "load", "store"):
            return _on_device(m, owner, name)
        case Table() | Row() | Dims() | Number():
            return Method(owner, name)
        case Free() if owner.tensor is None and not m.models.is_a("tensor_members", name):
            return sequences.member(owner, name, f"{owner.name}.{name}".lstrip("."))
    if isinstance(owner, Free) or convert.is_tensor(owner):
        return tensors.attribute(m, convert.tensor(m, owner), name)
    return Free(name)


def attribute(m: Machine, owner: Value, name: str) -> Value:
    owner = convert.present(m, owner)
    if isinstance(owner, Free) and owner.is_required and not any(frame.tests for frame in m.frames()):
        owner.optional &= m.known_flag((owner, None)) is not None  # `None` has no attributes
    if convert.is_tensor(owner) and m.launch is None:
        return tensors.attribute(m, convert.tensor(m, owner), name)
    return convert.each(m, owner, partial(_attribute, m, name=name))


def set_attribute(m: Machine, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Instance):
        m.write(owner.fields.setdefault(name, Cell(None)), value)
    elif isinstance(owner, Free):
        m.write(owner.members.setdefault(name, Cell(None)), value)


def named(value: Value, name: str) -> Value:
    """What has no name yet takes that of its first variable."""
    if (isinstance(value, Free) and _NAMELESS.fullmatch(value.name) and value.number is None) or (
        isinstance(value, Tensor) and not value.name
    ):
        value.name = name
    return value
