"""Run a generated program with C's types and exact arithmetic, for one thread of each launch."""

import operator
from dataclasses import dataclass

from tests.ledger.programs import INT, LONG, SLOTS, UNSIGNED

LARGEST = {INT: 2**31 - 1, UNSIGNED: 2**32 - 1, LONG: 2**62}
_RANK = (INT, UNSIGNED, LONG)
_MOST_TRIPS = 70
_MOST_STEPS = 600
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "%": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "&": operator.and_,
    "|": operator.or_,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "min": min,
    "max": max,
}


class Refused(Exception):
    """By a check, or because the run left what a proof speaks of: it wrapped below zero, or divided by zero."""


class Overflow(Exception):
    """A wrong value has reached an address, a condition or a launch. The argument says how, by line."""


class _Jump(Exception):
    pass


@dataclass
class Variable:
    type: str
    value: int
    wrong: dict | None = None  # the overflows that it comes from, by line


def _names(expression):
    if expression[0] == "name":
        return {expression[1]}
    return set().union(*(_names(part) for part in expression[1:] if isinstance(part, tuple)))


def _changes_nothing(statements, own=frozenset()):
    """Nothing outside them, and they do not end their loop."""
    own = own | {statement.name for statement in statements if statement.kind == "let"}
    return all(
        statement.kind not in ("call", "scatter", "break", "return")
        and (statement.kind != "assign" or statement.name in own)
        and _changes_nothing(statement.body, own)
        and _changes_nothing(statement.other, own)
        for statement in statements
    )


class Run:
    """It ends where a wrong value is first used, since what follows is no longer the program's meaning."""

    def __init__(self, functions, random):
        self.functions = {function.name: function for function in functions}
        self.random = random
        self.threads = {}
        self.line = self.steps = 0
        self.reached = set()  # lines
        self.indexes = {}  # the largest, by line

    def fit(self, value, type_, what):
        if value < (0 if type_ == UNSIGNED else -LARGEST[type_]) or (type_ == LONG and value > LARGEST[LONG]):
            raise Refused
        if value > LARGEST[type_]:
            return Variable(type_, 1, {self.line: f"{what} gives {value}, past {type_}"})
        return Variable(type_, value)

    def convert(self, number, type_):
        return Variable(type_, 1, number.wrong) if number.wrong else self.fit(number.value, type_, "a conversion")

    def used(self, number):
        if number.wrong:
            raise Overflow(number.wrong)
        return number.value

    def operate(self, op, a, b):
        type_ = a.type if op in ("<<", ">>") else max(a.type, b.type, key=_RANK.index)
        if a.wrong or b.wrong:
            if op == "&":  # the low bits are right
                raise Refused
            return Variable(type_, 1, {**(a.wrong or {}), **(b.wrong or {})})
        x, y = self.convert(a, type_).value, self.convert(b, type_).value
        if op in _COMPARISONS:
            return Variable(INT, int(_COMPARISONS[op](x, y)))
        if op in ("/", "%") and y == 0:
            raise Refused
        return self.fit(_OPERATORS[op](x, y), type_, f"{x} {op} {y}")

    def type_of(self, expression, scope):
        op, *parts = expression
        if op in ("name", "number"):
            return self.evaluate(expression, scope).type
        if op in ("cast", "element"):
            return parts[0] if op == "cast" else INT
        operands = parts[:1] if op in ("<<", ">>") else parts[-2:]
        return max((self.type_of(operand, scope) for operand in operands), key=_RANK.index)

    def evaluate(self, expression, scope):
        op, *parts = expression
        if op == "number":
            return Variable(INT, parts[0])
        if op == "name":
            return Variable(INT, 1) if parts[0] == "one" else scope.get(parts[0]) or self.threads[parts[0]]
        if op == "cast":
            return self.convert(self.evaluate(parts[1], scope), parts[0])
        first = self.evaluate(parts[0], scope)
        if op == "element":
            return self.element(first, scope)
        if op == "?":
            taken = parts[1 if self.used(first) else 2]
            return self.convert(self.evaluate(taken, scope), self.type_of(expression, scope))
        if op in ("&&", "||"):
            return self.evaluate(parts[1], scope) if self.used(first) == (op == "&&") else first
        return self.operate(op, first, self.evaluate(parts[1], scope))

    def element(self, index, scope):
        if self.used(index) < 0:
            raise Refused
        return scope[f"list[{index.value}]"]

    def block(self, statements, scope):
        scope = {**scope}
        for statement in statements:
            self.execute(statement, scope)

    def execute(self, statement, scope):
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise Refused
        kind, self.line = statement.kind, statement.line
        if kind in ("for", "while", "do"):
            return self.loop(statement, scope)
        values = [self.evaluate(part, scope) for part in statement.parts]
        if kind == "let":
            scope[statement.name] = self.convert(values[0], statement.type)
        elif kind in ("assign", "scatter"):
            target = scope[statement.name] if kind == "assign" else self.element(values[0], scope)
            value = self.operate(statement.op, target, values[0]) if statement.op else values[-1]
            vars(target).update(vars(self.convert(value, target.type)))
        elif kind == "slots":
            scope.update({slot: Variable(INT, 0) for slot in SLOTS})
        elif kind == "use":
            index = self.used(values[0])
            self.indexes |= {self.line: max(index, self.indexes.get(self.line, index))} if statement.name else {}
        elif kind == "check" and not self.used(values[0]):
            raise Refused
        elif kind == "if":
            self.block(statement.body if self.used(values[0]) else statement.other, scope)
        elif kind == "call":
            self.call(statement.name, values)
        elif kind == "launch":
            self.launch(statement.name, values)
        elif kind in ("break", "continue", "return"):
            raise _Jump(kind)
        self.reached.add(statement.line)
        return None

    def skip_ahead(self, loop, scope):
        """To one of the last trips, if the earlier ones leave no trace."""
        (relation, tested, bound), steps = loop.parts[0], loop.other
        plain = len(steps) == 1 and steps[0].op == "+" and relation in ("<", "<=") and tested == ("name", loop.name)
        if plain and loop.name not in _names(bound) | _names(steps[0].parts[0]) and _changes_nothing(loop.body):
            counter, self.line = scope[loop.name], loop.line
            if self.used(self.evaluate(loop.parts[0], scope)):
                end = min(self.evaluate(bound, scope).value, LARGEST[counter.type])
                self.line = steps[0].line
                step = self.evaluate(steps[0].parts[0], scope)
                if step.value > 0 and not step.wrong:
                    counter.value += max((end - counter.value) // step.value - 1, 0) * step.value

    def loop(self, loop, scope):
        self.skip_ahead(loop, scope)
        for trip in range(_MOST_TRIPS):
            self.line = loop.line
            if (trip or loop.kind != "do") and not self.used(self.evaluate(loop.parts[0], scope)):
                return
            try:
                self.block(loop.body, scope)
            except _Jump as jump:
                if jump.args[0] == "return":
                    raise
                if jump.args[0] == "break":
                    return
            self.block(loop.other, scope)
        raise Refused

    def call(self, name, arguments):
        function = self.functions[name]
        pairs = zip(function.parameters, arguments, strict=True)
        self.line = function.body[0].line - 1  # a narrowed argument is a site at its parameter
        scope = {n: value if type_.endswith("&") else self.convert(value, type_) for (type_, n), value in pairs}
        try:
            self.block(function.body, scope)
        except _Jump:
            return

    def launch(self, name, values):
        x, y, threads = map(self.used, values[:3])
        if min(x, y) < 1:
            raise Refused
        if x > LARGEST[INT] or y > 65535:
            raise Overflow({self.line: f"the grid is {x} by {y}"})
        counts = {"threadIdx.x": threads, "blockIdx.x": x, "blockIdx.y": y}
        numbers = {key: self.random.choice((0, n - 1, n - 1, self.random.randrange(n))) for key, n in counts.items()}
        self.threads = {
            key: Variable(UNSIGNED, number)
            for key, number in {**numbers, "blockDim.x": threads, "gridDim.x": x}.items()
        }
        self.call(name, values[3:])
