"""Random kernels with their launchers, as small trees that can be printed as CUDA and run by `interpreter`.

An expression is a tuple that starts with its operator. Every statement has a line of its own.
"""

import random
from dataclasses import dataclass, field

INT, UNSIGNED, LONG = "int", "unsigned", "int64_t"
SIZES = ("a", "b", "c")
_SMALL = (1, 2, 3, 4, 7, 32, 256)
_CAPS = (8, 1024, 46340, 46341, 65535, 65536, 2**20, 2**30, 2**31 - 1)
_THREADS = ("threadIdx.x", "blockIdx.x", "blockIdx.y", "blockDim.x", "gridDim.x")
# Elements and fields that every function declares, and that are then used as any other variable.
SLOTS = ("pair.x", "pair.y", "list[0]", "list[1]")
PRELUDE = """\
#include <torch/extension.h>
struct Pair { int x; int y; };
"""


@dataclass
class Statement:
    kind: str
    name: str = ""
    parts: tuple = ()  # expressions
    body: list = field(default_factory=list)
    other: list = field(default_factory=list)  # an `else`, or the step of a `for`
    op: str = ""
    type: str = INT
    line: int = 0


@dataclass
class Function:
    prefix: str
    name: str
    parameters: list  # of types and names; a type that ends in `&` is a reference
    body: list


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.on_device = True
        self.helpers = []

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def variable(self, names):
        return ("name", self.pick(*names[-3:] if self.chance(0.4) else names))

    def leaf(self, names):
        if self.chance(0.2):
            return ("number", self.pick(*_SMALL, *_CAPS[:6]))
        return ("name", self.pick(*_THREADS)) if self.on_device and self.chance(0.2) else self.variable(names)

    def expression(self, names, depth=2):
        if not depth or self.chance(0.2):
            return self.leaf(names)
        op = self.pick(*"+++***--//%&|", "<<", ">>", "min", "max", "?", "cast", "round", "element")
        a, b = self.expression(names, depth - 1), self.expression(names, self.pick(0, depth - 1))
        if op in ("<<", ">>"):
            return (op, a, ("number", self.pick(1, 2, 5, 16)))
        if op == "?":
            return (op, self.condition(names), a, b)
        if op == "cast":
            return (op, self.pick(INT, UNSIGNED, LONG), a)
        if op == "round":
            return ("/", ("-", ("+", a, b), ("number", 1)), b)
        if op == "element":
            return (op, ("%", a, ("number", 2))) if SLOTS[0] in names else a
        return (op, a, b)

    def condition(self, names):
        if self.chance(0.15):
            return (self.pick("&&", "||"), self.condition(names), self.condition(names))
        right = ("number", self.pick(*_SMALL, *_CAPS)) if self.chance(0.4) else self.leaf(names)
        return (self.pick("<", "<", "<=", ">", ">=", "==", "!="), self.expression(names, self.pick(0, 0, 1)), right)

    def update(self, names, target):
        op = self.pick("", "", "+", "+", "+", "-", "*", "/", ">>", "<<", "%")
        value = self.expression(names, 1) if op in ("", "+") and self.chance(0.6) else self.leaf(names)
        return Statement("assign", target, (("number", 1) if op in ("<<", ">>") else value,), op=op)

    def use(self, value):
        """`one` is an argument, so that the sum is a site even where the value is a constant."""
        return Statement("use", "measured", (("+", value, ("name", "one")),))

    def block(self, names, writable, depth, in_loop=False, length=None):
        names, writable, found = [*names], [*writable], []
        for _ in range(length or self.random.randint(1, 3)):
            kind = self.pick(*["let"] * 4, "assign", "assign", "if", "loop", "loop", "leave", "call", "scatter")
            if kind == "assign" and writable:
                found.append(self.update(names, self.pick(*writable)))
            elif kind == "if" and depth:
                then, otherwise = (self.block(names, writable, depth - 1, in_loop) for _ in range(2))
                found.append(Statement("if", "", (self.condition(names),), then, otherwise * self.chance(0.4)))
            elif kind == "loop" and depth:
                found += self.loop(names, writable, depth - 1)
            elif kind == "leave":
                jump = self.pick("break", "continue", "return") if in_loop else "return"
                found.append(Statement("if", "", (self.condition(names),), [Statement(jump)]))
            elif kind == "call" and self.on_device and self.helpers and SLOTS[0] in names:
                arguments = ("name", self.pick(*SLOTS, "total")), self.leaf(names), self.leaf(names)
                found.append(Statement("call", self.pick(*self.helpers).name, arguments))
            elif kind == "call" and not self.on_device:
                found.append(self.check(names))
            elif kind == "scatter" and SLOTS[0] in names:
                found.append(Statement("scatter", "", (("%", self.leaf(names), ("number", 2)), self.leaf(names))))
            else:
                name, type_ = self.fresh(), self.pick(INT, INT, INT, UNSIGNED, LONG)
                found.append(Statement("let", name, (self.expression(names),), type=type_))
                found += [self.use(("name", name))] if self.on_device else []
                names.append(name)
                writable.append(name)
        if self.on_device:
            found.append(Statement("use", "", ((self.pick(*"+*"), self.variable(names), self.leaf(names)),)))
            found += [self.use(("name", self.pick(*writable or names))) for _ in range(2)]
        return found

    def loop(self, names, writable, depth):
        name, form = self.fresh(), self.pick("count", "count", "stride", "down", "double", "halve")
        counter, start, bound = ("name", name), self.leaf(names), self.leaf(names)
        relation, op, step = self.pick("<", "<", "<", "<=", "!="), "+", ("number", 1)
        if form == "count":
            start = self.pick(start, ("number", 0), ("number", 0))
        elif form == "stride":
            step = self.expression(names, 1)
        elif form == "double":
            start, op, step = ("number", self.pick(1, 3, 32)), "*", ("number", 2)
        else:
            relation, bound = self.pick(">", ">="), self.pick(("number", 1), bound)
            op, step = ("-", self.pick(step, self.leaf(names))) if form == "down" else ("/", ("number", 2))
        tested = (self.pick(*"+*"), counter, self.leaf(names)) if self.chance(0.15) else counter
        condition = (relation, tested, bound)
        condition = ("&&", condition, self.condition([*names, name])) if self.chance(0.1) else condition
        body = self.block([*names, name], writable if self.chance(0.6) else [], depth, in_loop=True)
        advance, kind = Statement("assign", name, (step,), op=op), self.pick("for", "for", "for", "while", "do")
        steps = [advance]
        if kind != "for":
            body.insert(self.pick(0, len(body), len(body)), steps.pop())
        elif writable and self.chance(0.2):
            steps.append(self.update([*names, name], self.pick(*writable)))
        names.append(name)
        first = Statement("let", name, (start,), type=self.pick(INT, INT, UNSIGNED, LONG))
        return [first, Statement(kind, name, (condition,), body, steps)]

    def slots(self, names):
        first = [Statement("slots"), Statement("let", "total", (self.pick(("number", 0), self.leaf(names)),))]
        return [*first, *(Statement("assign", slot, (self.leaf(names),)) for slot in SLOTS)]

    def helper(self):
        names = ["target", "p", "q"]
        body = [*self.block(names, names, 1), self.update(names, "target")]
        parameters = [(self.pick("int&", "int&", INT), "target"), (INT, "p"), (self.pick(INT, LONG), "q")]
        return Function("__device__", f"helper{self.fresh()}", parameters, body)

    def check(self, names):
        a, b = ("name", self.pick(*names)), ("name", self.pick(*names))
        wide = ("cast", LONG, a) if self.chance(0.85) else a
        value = self.pick(a, a, ("*", wide, b), ("*", wide, b), ("+", wide, b), self.expression(names, 1))
        limit = self.pick(*[("number", self.pick(*_CAPS))] * 4, self.variable(names))
        return Statement("check", "", ((self.pick("<", "<="), value, limit),))

    def launch(self, names):
        size, threads = self.variable(names), ("number", self.pick(1, 32, 256, 1024))
        blocks = ("/", ("+", ("cast", LONG, size), ("number", threads[1] - 1)), threads)
        x = self.pick(size, blocks, blocks, ("min", blocks, ("number", 4096)))
        y = self.pick(("number", 1), self.variable(names))
        sizes = [("name", name) if self.chance(0.7) else self.leaf(names) for name in SIZES]
        return Statement("launch", "kernel", (x, y, threads, *sizes))

    def program(self):
        self.helpers = [self.helper() for _ in range(self.pick(0, 1, 1))]
        names = [*SIZES, *SLOTS, "total"]
        index = ("+", ("*", ("name", "blockIdx.x"), ("name", "blockDim.x")), ("name", "threadIdx.x"))
        body = [*self.slots(SIZES), Statement("let", "i", (index,), type=self.pick(INT, UNSIGNED, LONG))]
        if self.chance(0.7):
            body.append(Statement("if", "", ((">=", ("name", "i"), self.variable(SIZES)),), [Statement("return")]))
        body += self.block([*names, *SIZES, "i"], [*SLOTS, "total", "total", "c"], 2, length=4)
        kernel = Function("__global__", "kernel", [(self.pick(INT, INT, UNSIGNED, LONG), n) for n in SIZES], body)

        self.on_device = False
        caps = [("<=", ("name", name), ("number", self.pick(*_CAPS[:2], *_CAPS))) for name in SIZES]
        body = [Statement("check", "", (cap,)) for cap in caps if self.chance(0.6)]
        body += [Statement("check", "", (("<=", ("name", "one"), ("number", 1)),))]
        body += [self.check(SIZES) for _ in range(self.pick(0, 1, 2))]
        body += self.block(SIZES, SIZES[2:], 2) if self.chance(0.7) else []
        names = [*SIZES, *(statement.name for statement in body if statement.kind == "let")]
        body += [self.check(names) for _ in range(self.pick(0, 1, 2))]
        for _ in range(self.pick(1, 1, 2)):
            arms = ([*[self.check(names)] * self.chance(0.5), self.launch(names)] for _ in range(2))
            body += [Statement("if", "", (self.condition(names),), *arms)] if self.chance(0.3) else next(arms)
        return [*self.helpers, kernel, Function("", "run", [(self.pick(INT, LONG), n) for n in SIZES], body)]


def spelled(expression):
    op, *parts = expression
    if op in ("name", "number"):
        return str(parts[0])
    if op == "cast":
        return f"static_cast<{parts[0]}>({spelled(parts[1])})"
    texts = [spelled(part) for part in parts]
    if op in ("min", "max"):
        return f"{op}({texts[0]}, {texts[1]})"
    if op == "element":
        return f"list[{texts[0]}]"
    return "({} ? {} : {})".format(*texts) if op == "?" else f"({texts[0]} {op} {texts[1]})"


def _print(statements, lines, indent):
    for statement in statements:
        statement.line = len(lines) + 1
        kind, name, parts = statement.kind, statement.name, [spelled(part) for part in statement.parts]
        listed = ", ".join(parts)
        if kind == "for":
            lines.append(f"{indent}for (; {listed};")
            _print(statement.other, lines, indent + "     ")
            lines[statement.line :] = [line[:-1] + "," for line in lines[statement.line :]]
            lines[-1] = lines[-1][:-1] + ") {"
        elif kind == "launch":
            x, y, threads, *sizes = parts
            lines.append(f"{indent}{name}<<<dim3({x}, {y}), {threads}>>>(out, one, {', '.join(sizes)});")
        elif kind == "scatter":
            lines.append(f"{indent}list[{parts[0]}] = {parts[1]};")
        else:
            forms = {
                "let": f"{statement.type} {name} = {listed};",
                "assign": f"{name} {statement.op}= {listed};",
                "use": f"out[{listed}] = 0;",
                "call": f"{name}(out, one, {listed});",
                "check": f"TORCH_CHECK({listed});",
                "slots": "Pair pair; int list[2];",
                "if": f"if ({listed}) {{",
                "while": f"while ({listed}) {{",
                "do": "do {",
            }
            lines.append(indent + forms.get(kind, f"{kind};"))
        if statement.body:
            _print(statement.body, lines, indent + "  ")
            if kind == "if" and statement.other:
                lines.append(indent + "} else {")
                _print(statement.other, lines, indent + "  ")
            lines.append(indent + (f"}} while ({listed});" if kind == "do" else "}"))
            statement.line = len(lines) if kind == "do" else statement.line


def source(functions):
    """This also gives each statement its line."""
    lines = PRELUDE.splitlines()
    for function in functions:
        parameters = ", ".join(f"{type_} {name}" for type_, name in function.parameters)
        lines.append(f"{function.prefix} void {function.name}(char* out, int one, {parameters}) {{".lstrip())
        _print(function.body, lines, "  ")
        lines.append("}")
    return "\n".join(lines) + "\n"
