"""IR as C-like text: for messages about macro bodies, for traces, and for reading what was lowered."""

from __future__ import annotations

from collections.abc import Iterable

from kscan.cpp.ir import nodes as ir


def _list(nodes: Iterable[ir.Node]) -> str:
    return ", ".join(map(text, nodes))


def _operand(node: ir.Node) -> str:
    return f"({text(node)})" if isinstance(node, ir.Binary | ir.Choice | ir.Assign) else text(node)


def _templated(name: str, arguments: tuple[ir.Node, ...] | None) -> str:
    return name if arguments is None else f"{name}<{_list(arguments)}>"


def text(node: ir.Node) -> str:
    """One expression or type, on one line."""
    match node:
        case ir.Number() | ir.Decimal():
            return str(node.value)
        case ir.Name():
            return "::".join(map(_templated, node.parts, node.arguments))
        case ir.TypeName():
            base = f"decltype({text(node.base)})" if node.of_expression else text(node.base)
            dims = "".join(f"[{text(dim)}]" for dim in node.dims)
            return f"{'const ' * node.constant}{base}{'*' * node.pointers}{'&' * node.reference}{dims}"
        case ir.Unary():
            return f"sizeof({text(node.operand)})" if node.op == "sizeof" else node.op + _operand(node.operand)
        case ir.Binary():
            chained = isinstance(node.left, ir.Binary) and node.left.op in (node.op, "*")
            return f"{text(node.left) if chained else _operand(node.left)} {node.op} {_operand(node.right)}"
        case ir.Assign():
            return f"{text(node.target)} {node.op}= {text(node.value)}"
        case ir.Choice():
            return f"{_operand(node.condition)} ? {_operand(node.then)} : {_operand(node.otherwise)}"
        case ir.Cast():
            return f"({text(node.type)}){_operand(node.operand)}"
        case ir.Member():
            return f"{_operand(node.owner)}.{_templated(node.name, node.arguments)}"
        case ir.Index():
            return f"{_operand(node.base)}[{text(node.index)}]"
        case ir.Call():
            return f"{text(node.callee)}({_list(node.arguments)})"
        case ir.Launch():
            return f"{text(node.kernel)}<<<{_list(node.shape)}>>>({_list(node.arguments)})"
        case ir.Braces():
            return f"{{{_list(node.items)}}}"
        case ir.Variable():
            return f"{text(node.type)} {node.name}" + (f" = {text(node.value)}" if node.value else "")
        case ir.Unpack():
            return f"auto [{', '.join(node.names)}] = {text(node.value)}"
        case ir.Alias():
            return f"using {node.name} = {text(node.type)}"
        case ir.BuildFlag():
            return f"#({node.text})"
        case ir.Jump():
            return node.kind + (f" {text(node.value)}" if node.value else "")
    return "..."


def lines(node: ir.Node | ir.Function, indent: str = "") -> list[str]:
    """A declaration or statement, a line for each step."""

    def nested(head: str, *bodies: ir.Node | ir.Function | None) -> list[str]:
        return [indent + head, *(line for body in bodies if body for line in lines(body, indent + "  "))]

    match node:
        case ir.Function():
            return nested(f"{node.kind} {node.name}({_list(node.parameters)})", node.body)
        case ir.Record():
            return nested(f"struct {node.name}", *node.members)
        case ir.Block():
            return [line for statement in node.statements for line in lines(statement, indent)]
        case ir.If():
            otherwise = nested("else", node.otherwise) if node.otherwise else []
            return nested(f"if {text(node.condition)}", node.then) + otherwise
        case ir.Loop():
            return nested(f"while {text(node.condition) if node.condition else 1}", node.body, node.step)
        case ir.Each():
            return nested(f"for {text(node.variable)} in {text(node.source)}", node.body)
        case ir.Switch():
            return nested(f"switch {text(node.subject)}", *node.cases)
        case ir.Case():
            return nested(f"case {text(node.label)}" if node.label else "default", node.body)
    return nested(text(node), *(child.function for child in ir.children(node) if isinstance(child, ir.Lambda)))
