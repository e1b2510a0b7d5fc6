"""One Python file: its tree, its functions, and the statements that bind each name."""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from kscan.errors import LimitExceeded
from kscan.source import SourceText, with_line_feeds

Located = ast.expr | ast.stmt | ast.arg
Bindings = dict[str, list[ast.stmt]]
STRING_OR_COMMENT = re.compile(
    r"""\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#[^\n]*""", re.DOTALL
)
_NOT_A_LINE_END = re.compile(r"[^\n]")
_DEVICE_CODE = re.compile(r"\btl\.(?:program_id|load|store)\(")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


@dataclass(eq=False, slots=True)
class Node:
    """A node with its character offsets."""

    lo: int
    hi: int
    tree: Located


class Function:
    """A `def`, a `lambda` or a `class`."""

    def __init__(self, module: Module, tree: ast.FunctionDef | ast.ClassDef | ast.Lambda, parent: Function | None):
        self.module = module
        self.tree = tree
        self.parent = parent
        self.name = "<lambda>" if isinstance(tree, ast.Lambda) else tree.name
        self.decorators = [] if isinstance(tree, ast.Lambda) else tree.decorator_list
        self.lo, self.hi = module.node(tree).lo, module.node(tree).hi

    @property
    def first_line(self) -> int:
        return (self.decorators[0] if self.decorators else self.tree).lineno

    @property
    def is_class(self) -> bool:
        return isinstance(self.tree, ast.ClassDef)

    @property
    def owner(self) -> Function | None:
        """The class of a method."""
        return self.parent if self.parent and self.parent.is_class else None

    @property
    def qualified_name(self) -> str:
        return f"{self.owner.name}.{self.name}" if self.owner else self.name

    @property
    def only_forwards(self) -> bool:
        """It takes `*args`, and names no argument but perhaps `self`."""
        takes_any = isinstance(self.tree, ast.FunctionDef) and self.tree.args.vararg is not None
        return takes_any and len(self.parameters) <= (self.owner is not None)

    @property
    def code(self) -> str:
        return self.module.bare[self.lo : self.hi]

    @cached_property
    def parameters(self) -> list[ast.arg]:
        """Those that can be given by position."""
        return [] if isinstance(self.tree, ast.ClassDef) else [*self.tree.args.posonlyargs, *self.tree.args.args]

    @cached_property
    def named_parameters(self) -> list[ast.arg]:
        return [] if isinstance(self.tree, ast.ClassDef) else [*self.parameters, *self.tree.args.kwonlyargs]

    @cached_property
    def defaults(self) -> dict[str, ast.expr]:
        if isinstance(self.tree, ast.ClassDef):
            return {}
        given = self.tree.args
        pairs = [
            *zip(self.parameters[::-1], given.defaults[::-1], strict=False),
            *zip(given.kwonlyargs, given.kw_defaults, strict=True),
        ]
        return {parameter.arg: default for parameter, default in pairs if default}

    @cached_property
    def bindings(self) -> Bindings:
        return {} if isinstance(self.tree, ast.Lambda) else _bindings(self.tree.body)

    @cached_property
    def wrappers(self) -> list[ast.expr]:
        """Its decorators, and those that `f = wrap(f)` applies later. Outermost first."""
        found = list(self.decorators)
        for statement in (self.parent or self.module).bindings.get(self.name, ()):
            value, applied = getattr(statement, "value", None), list[ast.expr]()
            while isinstance(value, ast.Call) and value.args:
                applied.append(value.func)
                value = value.args[0]
            found = applied + found if isinstance(value, ast.Name) and value.id == self.name else found
        return found

    @cached_property
    def has_device_code(self) -> bool:
        return not self.is_class and "def " not in self.code[1:] and _DEVICE_CODE.search(self.code) is not None

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in nodes(self.tree) if isinstance(node, ast.Call)]

    @cached_property
    def launches(self) -> list[ast.Call]:
        """And whatever else is written like one."""
        return [call for call in self.calls if isinstance(call.func, ast.Subscript)]

    def is_decorated(self, name: str) -> bool:
        return any(dotted(decorator).rpartition(".")[2] == name for decorator in self.decorators)


def dotted(node: ast.expr | None) -> str:
    """`a.b.c`, of that or of a call of it."""
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return dotted(node.func) if isinstance(node, ast.Call) else node.id if isinstance(node, ast.Name) else ""


def nodes(tree: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, in a third of the time: it does not look into names and constants, which most nodes are."""
    found = [tree]
    for node in found:
        if type(node) not in (ast.Name, ast.Constant):
            for child in vars(node).values():
                if type(child) is list:
                    found += [item for item in child if isinstance(item, ast.AST)]
                elif isinstance(child, ast.AST):
                    found.append(child)
    return found


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """All that run in one scope, however deep in branches and loops."""
    for statement in body:
        yield statement
        if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Assign | ast.Expr):
            for field in ("body", "orelse", "finalbody"):
                yield from statements(getattr(statement, field, ()))
            for part in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
                yield from statements(part.body)


def targets(statement: ast.stmt) -> list[ast.expr]:
    """What a statement assigns, with tuples taken apart."""
    pending = list(statement.targets) if isinstance(statement, ast.Assign) else []
    if isinstance(statement, ast.AugAssign | ast.For) or (isinstance(statement, ast.AnnAssign) and statement.value):
        pending = [statement.target]
    for target in pending:
        pending += target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return [target for target in pending if not isinstance(target, ast.Tuple | ast.List)]


def assigned(body: Sequence[ast.stmt]) -> dict[str, ast.stmt]:
    """Each variable, with the last statement that assigns it."""
    return {t.id: statement for statement in statements(body) for t in targets(statement) if isinstance(t, ast.Name)}


def _bindings(body: Sequence[ast.stmt]) -> Bindings:
    found = defaultdict(list)
    for statement in statements(body):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            names = [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
        else:
            names = [target.id for target in targets(statement) if isinstance(target, ast.Name)]
        for name in names:
            found[name].append(statement)
    return dict(found)


class Module:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.source = SourceText(text)
        self._nodes: dict[Located, Node] = {}
        self._functions: dict[ast.AST, Function] = {}

    @cached_property
    def _text(self) -> str:
        """As Python reads it, and of the same length as the source."""
        return _NOT_UTF8.sub("?", with_line_feeds(self.source.text))

    @cached_property
    def _parsed(self) -> ast.Module | str:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the scanned code, such as a stray backslash
                return ast.parse(self._text)
        except SyntaxError as error:
            return f"this Python cannot parse line {error.lineno}: {error.msg}"
        except (RecursionError, MemoryError):  # the parser's own stack
            return "it nests too deeply"

    @property
    def body(self) -> list[ast.stmt]:
        """Empty if the file cannot be parsed."""
        return [] if isinstance(self._parsed, str) else self._parsed.body

    def require_parsed(self) -> None:
        if isinstance(self._parsed, str):
            raise LimitExceeded(self._parsed)

    @cached_property
    def code(self) -> str:
        return STRING_OR_COMMENT.sub(lambda match: " " * len(match[0]) if match[0][0] == "#" else match[0], self._text)

    @cached_property
    def bare(self) -> str:
        """With strings blanked too, which may hold what looks like code."""
        return STRING_OR_COMMENT.sub(lambda match: _NOT_A_LINE_END.sub(" ", match[0]), self._text)

    @cached_property
    def bindings(self) -> Bindings:
        return _bindings(self.body)

    def _offset(self, line: int, byte: int) -> int:
        start = self.source.offset(line, 1)
        head = self._text[start : start + byte]
        return start + (byte if head.isascii() else len(head.encode()[:byte].decode()))

    def node(self, tree: Located) -> Node:
        found = self._nodes.get(tree)
        if found is None:
            end = self._offset(tree.end_lineno or tree.lineno, tree.end_col_offset or 0)
            found = self._nodes[tree] = Node(self._offset(tree.lineno, tree.col_offset), end, tree)
        return found

    def written(self, tree: Located) -> str:
        node = self.node(tree)
        return self.source.text[node.lo : node.hi]

    def function(self, tree: ast.FunctionDef | ast.ClassDef | ast.Lambda, parent: Function | None) -> Function:
        if tree not in self._functions:
            self._functions[tree] = Function(self, tree, parent)
        return self._functions[tree]

    @cached_property
    def _outline(self) -> tuple[list[Function], list[ast.stmt]]:
        functions, everything = [], []

        def visit(body: Sequence[ast.stmt], parent: Function | None) -> None:
            for statement in statements(body):
                everything.append(statement)
                if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    functions.append(self.function(statement, parent))
                    visit(statement.body, functions[-1])

        visit(self.body, None)
        return functions, sorted(everything, key=lambda statement: (statement.lineno, statement.col_offset))

    @property
    def functions(self) -> list[Function]:
        """Every `def` and `class`, outer ones first."""
        return self._outline[0]

    def function_at(self, offset: int) -> Function | None:
        return next((function for function in reversed(self.functions) if function.lo <= offset < function.hi), None)

    def statement_at(self, offset: int) -> ast.stmt:
        """The last one that starts at or before an offset."""
        everything = self._outline[1]
        return everything[max(bisect_right(everything, offset, key=lambda each: self.node(each).lo) - 1, 0)]

    def lines_around(self, line: int) -> range:
        """Of the statement that a line is in, without the body of a branch or a loop."""
        statement = self.statement_at(self.source.offset(line, 1) + len(self.source.line(line)))
        inner = getattr(statement, "body", None)
        return range(statement.lineno, inner[0].lineno if inner else (statement.end_lineno or line) + 1)

    def statement_start(self, offset: int) -> int:
        return self.node(self.statement_at(offset)).lo

    def is_built_for(self, platform: str, offset: int) -> bool:
        return True
