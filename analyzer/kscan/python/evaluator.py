"""The machine, with the meaning of each node wired in."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Arguments, Free
from kscan.python.run import calls, expressions, loops, statements
from kscan.symbolic.values import Value

_STATEMENTS = statements.HANDLERS | loops.HANDLERS


class Evaluator(Machine):
    def evaluate(self, node: ast.expr) -> Value:
        handler = expressions.HANDLERS.get(type(node))
        return handler(self, node) if handler else Free()

    def execute(self, body: Sequence[ast.stmt]) -> None:
        outer = self.current
        for statement in body:
            if self.alive and (handler := _STATEMENTS.get(type(statement))):
                self.step()
                self.current = self.scope, getattr(statement, "test", statement)
                if self.launch is not None and not self.quiet:
                    self.task.executed.add(statement)
                handler(self, statement)
        self.current = outer

    def call(self, callee: Value, arguments: Arguments, node: ast.expr | None) -> Value:
        return calls.call(self, callee, arguments, node)
