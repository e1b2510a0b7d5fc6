"""Inside the user's command: find where Python hands tensors to a project's kernels, and watch the calls there.

The places are the functions of a compiled extension, operators in `torch.ops`, the `apply` of an autograd
function, and Python functions that name one of the findings' kernels, as a Triton launcher does.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import msgspec
import torch

from kscan_validate.recorded.recorder import Callee, Recorder
from kscan_validate.recorded.recording import REQUEST, Request

_HEAD_BYTES = 2**23  # of a library, which hold the names of those that it needs
_NOT_THE_PROJECT = frozenset({"torch", "triton", "kscan", "kscan_validate", "__main__", *sys.stdlib_module_names})


class Hooks:
    def __init__(self, folder: Path, importing: Sequence[ModuleType]) -> None:
        """`importing` holds the modules that are being imported at any moment, outermost first."""
        self._request = msgspec.json.decode((folder / REQUEST).read_bytes(), type=Request)
        self._recorder = Recorder(folder, self._request.device)
        self._importing = importing
        self._known_operators = _operator_names()
        self._registered: dict[str, Callee] = {}  # what makes each of the project's operators exist
        self._watch_registration()
        self._watch_operators()
        self._watch_autograd_functions()
        for module in list(sys.modules.values()):  # an extension that does not link to torch may have come first
            if type(module) is ModuleType and isinstance(module.__loader__, ExtensionFileLoader):
                self.imported(module)

    def imported(self, module: ModuleType) -> None:
        if not _is_projects(module):
            return
        if isinstance(module.__loader__, ExtensionFileLoader):
            if not self._request.entries.keys().isdisjoint(vars(module)) or _links_to_torch(module.__loader__.path):
                self._claim_new_operators(_owned_by(module))
                self._watch_extension(module, module, _name(module))
            return
        for name, value in list(vars(module).items()):
            if type(value) is FunctionType and value.__module__ == module.__name__ and self._is_launcher(name, value):
                callee = _owned_by(module)._replace(function=f"{_name(module)}.{name}", parameters=_parameters(value))
                setattr(module, name, self._watched(callee, value))

    def _watched(self, callee: Callee, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            return self._recorder.call(callee, function, args, kwargs)

        vars(watched)["__prepare_scriptable__"] = lambda: function  # TorchScript compiles the function itself
        return watched

    def _is_launcher(self, name: str, function: Any) -> bool:
        code = getattr(inspect.unwrap(function), "__code__", None)
        return name in self._request.entries or bool(code and not self._request.kernels.isdisjoint(_names_in(code)))

    def _watch_extension(self, extension: ModuleType, module: ModuleType, path: str) -> None:
        for name, value in list(vars(module).items()):
            if inspect.ismodule(value) and value.__name__ == f"{module.__name__}.{name}":
                self._watch_extension(extension, value, f"{path}.{name}")
            elif inspect.isbuiltin(value):
                parameters = self._request.entries.get(name, ())
                callee = _owned_by(extension)._replace(function=f"{path}.{name}", parameters=parameters)
                # Like the compiled function, and unlike a Python one, a partial does not bind to an instance.
                setattr(module, name, functools.wraps(value)(functools.partial(self._watched(callee, value))))

    def _importer(self) -> Callee | None:
        return _owned_by(self._importing[-1]) if self._importing and _is_projects(self._importing[-1]) else None

    def _claim_new_operators(self, owner: Callee) -> None:
        names = _operator_names()
        self._registered = dict.fromkeys(names - self._known_operators, owner) | self._registered
        self._known_operators = names

    def _watch_registration(self) -> None:
        operators, library = type(torch.ops), torch.library.Library
        load_library, define = operators.load_library, library.define

        def loading(ops: Any, path: Any) -> None:
            self._known_operators = _operator_names()
            load_library(ops, path)  # type: ignore[no-untyped-call]
            self._claim_new_operators(self._importer() or Callee("", (), library=str(Path(path).resolve())))

        def defining(owner: Any, *args: Any, **kwargs: Any) -> Any:
            name = define(owner, *args, **kwargs)  # type: ignore[no-untyped-call]
            if importer := self._importer():
                self._registered[f"{owner.ns}::{name.rpartition('::')[2].partition('.')[0]}"] = importer
            return name

        _patch(operators, "load_library", loading)
        _patch(library, "define", defining)

    def _watch_operators(self) -> None:
        def watch(kind: type[Any], describe: Callable[[Any], tuple[str, str]]) -> None:
            call = kind.__call__

            def calling(operator: Any, /, *args: Any, **kwargs: Any) -> Any:
                name, overload = describe(operator)
                if name not in self._registered:
                    return call(operator, *args, **kwargs)
                function = f"torch.ops.{name.replace('::', '.')}{f'.{overload}' if overload else ''}"
                callee = self._registered[name]._replace(function=function, parameters=_schema_names(name, overload))
                return self._recorder.call(callee, functools.partial(call, operator), args, kwargs)

            _patch(kind, "__call__", calling)

        watch(torch._ops.OpOverloadPacket, lambda packet: (packet._qualified_op_name, ""))
        watch(torch._ops.OpOverload, lambda overload: (overload._schema.name, overload._schema.overload_name))

    def _watch_autograd_functions(self) -> None:
        apply = vars(torch.autograd.Function)["apply"].__func__

        @functools.wraps(apply)
        def applying(cls: Any, *args: Any, **kwargs: Any) -> Any:
            module = sys.modules.get(cls.__module__)
            if module is None or not _is_projects(module) or "<locals>" in cls.__qualname__:
                return apply(cls, *args, **kwargs)
            parameters = _parameters(cls.forward)[cls.setup_context is torch.autograd.Function.setup_context :]
            function = f"{_name(module)}.{cls.__qualname__}.apply"
            callee = _owned_by(module)._replace(function=function, parameters=parameters)
            return self._recorder.call(callee, functools.partial(apply, cls), args, kwargs)

        torch.autograd.Function.apply = classmethod(applying)  # type: ignore[method-assign, assignment]


def _patch(owner: type[Any], name: str, replacement: Callable[..., Any]) -> None:
    setattr(owner, name, functools.wraps(getattr(owner, name))(replacement))


def _links_to_torch(library: str) -> bool:
    with open(library, "rb") as file:
        return b"libc10" in file.read(_HEAD_BYTES)


def _name(module: ModuleType) -> str:
    return module.__spec__.name if module.__spec__ else module.__name__


def _is_projects(module: ModuleType) -> bool:
    """Whether a script could import it, and it is neither Python's nor torch's."""
    has_file = bool(module.__spec__ and module.__spec__.has_location)
    parts = _name(module).split(".")
    return has_file and parts[0] not in _NOT_THE_PROJECT and all(map(str.isidentifier, parts))


def _owned_by(module: ModuleType) -> Callee:
    assert module.__spec__ is not None
    file = Path(module.__spec__.origin or "").absolute()
    depth = _name(module).count(".") + (file.stem == "__init__")
    return Callee("", (), module=_name(module), root=str(file.parents[min(depth, len(file.parents) - 1)]))


@functools.cache
def _parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a compiled one has none
        return []
    return [item.name for item in parameters if item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)]


@functools.cache
def _schema_names(name: str, overload: str) -> list[str]:
    schemas = sorted(torch._C._jit_get_schemas_for_operator(name), key=lambda schema: schema.overload_name != overload)
    return [argument.name for schema in schemas[:1] for argument in schema.arguments]


def _operator_names() -> set[str]:
    return {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
