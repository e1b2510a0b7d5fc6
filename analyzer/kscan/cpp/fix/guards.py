"""Refuse the inputs that trigger a fault, by a check on the host."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from kscan.cpp.fix import checks, inserting
from kscan.cpp.fix.facts import Facts
from kscan.cpp.fix.hoisting import Hoisting
from kscan.cpp.fix.inserting import Check
from kscan.cpp.fix.placing import Placing
from kscan.cpp.fix.program import Item, Unfit, name_of
from kscan.cpp.fix.static_types import DIM3, Pointer, is_narrow
from kscan.cpp.frontend.tokens import WORD
from kscan.cpp.index.callers import is_private
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.explain import ceilings
from kscan.explain.ceilings import Formula, Limit, Named, Unnamed
from kscan.findings import Edit
from kscan.judge.launches import Excess
from kscan.judge.survey import Survey
from kscan.judge.wraps import Wrap
from kscan.symbolic import grids
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import IntType
from kscan.symbolic.observations import Hazard, Launch, Observations
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Object, Value

Guard = list[Check]
Shape = tuple[Item, str]  # a grid or a block: an expression, and the field of it that is meant, if any
_NO_GRID = "its grid is not written at its launch"


class Guards:
    def __init__(self, facts: Facts, platforms: Sequence[str], runs: Mapping[Hazard, Observations]) -> None:
        self.facts, self.program, self.types = facts, facts.program, facts.types
        self.placing, self.platforms, self.runs = Placing(facts), platforms, runs
        self.hoisting = Hoisting(self.placing)
        self._risen: dict[object, tuple[Item, list[Item], Limit]] = {}
        self._texts: dict[Item, str] = {}

    def for_wrap(self, wrap: Wrap) -> Guard:
        """With the other launches that reach it, and its consequences, as far as they allow. Raises Unfit."""
        main = self._for_hazard(wrap.hazard, wrap)
        found: defaultdict[object, dict[Limit, Check]] = defaultdict(dict)
        found[wrap.hazard.site.node, wrap.hazard.kind, main.unit.path, main.origin, main.message][main.limit] = main
        for hazard in (*wrap.twins, *wrap.dependents):
            if hazard.term.high > hazard.limit and hazard in self.runs:
                with suppress(Unfit):
                    check = self._for_hazard(hazard, wrap)
                    found[hazard.site.node, hazard.kind, check.unit.path, check.origin, check.message][check.limit] = (
                        check
                    )
        # The limit of one instantiation would refuse inputs that another takes.
        if len(next(iter(found.values()))) > 1:
            raise Unfit("its limit differs from one instantiation to another")
        return [check for each in found.values() if len(each) == 1 for check in each.values()]

    def _for_hazard(self, hazard: Hazard, wrap: Wrap) -> Check:
        launch, seen = hazard.activation.launch if hazard.activation else None, self.runs.get(hazard)
        is_argument = hazard.source is not None and getattr(hazard.source.function, "kind", "") == "host"
        if seen and (launch is None or is_argument):
            return self._on_the_host(hazard, seen)
        if seen is None or launch is None or launch.site is None:
            raise Unfit("its launch is not in the tree")
        node = self.program.at(launch.site)
        try:
            limit = ceilings.limit_for(hazard, seen, self._names(launch, node, hazard), wrap.evidence.point)
        except Unnamed:
            raise Unfit("its launcher has no name for a size that it depends on") from None
        if isinstance(limit.value, int):
            raise Unfit("no input decides it")
        return self._placed(node, limit, f"{launch.kernel} indexes in 32 bits, and this input is too large")

    def _on_the_host(self, hazard: Hazard, seen: Observations) -> Check:
        if hazard.kind not in ("narrowing", "product", "round-up", "operation"):
            raise Unfit("it grows in a loop on the host")
        node = self.program.at(hazard.source or ceilings.whole_offset(hazard, seen).site)
        if hazard.in_helper or (hazard.source and is_narrow(self.types.of(node))):
            raise self.facts.unfit(node, "is cut short before a check could see it")
        value = self._named(node) if hazard.source else self._formula(node)
        return self._placed(
            node, Limit(value, hazard.limit), "a size or a stride of this input does not fit in 32 bits"
        )

    def for_launch(self, excess: Excess) -> Guard:
        """Raises Unfit."""
        platform = "rocm" if excess.what in AXES else "cuda"
        by_limit: defaultdict[Limit, list[Item]] = defaultdict(list)
        for launch in {
            launch.site.node: launch for launch in (*excess.siblings, excess.launch) if launch.site
        }.values():
            assert launch.site is not None
            node = self.program.at(launch.site)
            for what, term, most in grids.limits(launch, platform):
                if what == excess.what or (term.high > most and "block" not in what):
                    limit = Limit(self._extent(node, what, platform), most)
                    if not isinstance(limit.value, Named) or 2**limit.value.bits - 1 > most:
                        by_limit[limit].append(node)
        message = "this input needs a larger launch than " + ("ROCm" if platform == "rocm" else "CUDA") + " allows"
        return [
            self._placed(node, limit, message, platform, nodes) for limit, nodes in by_limit.items() for node in nodes
        ]

    def _extent(self, launch: Item, what: str, platform: str) -> Formula:
        grid, block = self._shape(launch)
        if platform == "rocm":
            return ceilings.combine("*", self._axis(grid, what), self._axis(block, what))
        if what[-1] in AXES:
            return self._axis(grid if what.startswith("grid") else block, what[-1])
        x, y, z = (self._axis(block, axis) for axis in AXES)
        return ceilings.combine("*", ceilings.combine("*", x, y), z)

    def _shape(self, launch: Item) -> Sequence[Shape]:
        if isinstance(launch, ir.Launch):
            return [(shape, "") for shape in launch.shape[:2]]
        model = isinstance(launch, ir.Call) and self.types.models.tables.launchers.get(name_of(launch.callee))
        if isinstance(launch, ir.Call) and model and model.grid is not None and model.block is not None:
            return (launch.arguments[model.grid], ""), (launch.arguments[model.block], "")
        if isinstance(launch, ir.Call) and len(wrappers := self.types.callees(launch)) == 1:
            passed = dict(zip(wrappers[0].parameters, launch.arguments, strict=False))
            inner = (each for each in self.program.under(wrappers[0]) if isinstance(each, ir.Launch))
            if len(shapes := {tuple(self._handed_in(part, passed) for part in each.shape[:2]) for each in inner}) == 1:
                return shapes.pop()
        raise Unfit(_NO_GRID)

    def _handed_in(self, shape: Item, passed: Mapping[ir.Variable, ir.Node]) -> Shape:
        """A wrapper's `dim3` in its caller's words, if it is a constant parameter or a field of one."""
        owner, field = (shape.owner, shape.name) if isinstance(shape, ir.Member) else (shape, "")
        parameter = self.program.bound.get(owner)
        if isinstance(parameter, ir.Variable) and parameter in passed and self.types.of(shape) == DIM3:
            is_same = not field or self.types.of(passed[parameter]) is self.types.of(parameter)
            if is_same and parameter.type.constant and not parameter.type.pointers:
                return passed[parameter], field
        raise Unfit(_NO_GRID)

    def _axis(self, whole: Shape, axis: str) -> Formula:
        shape, field = whole
        if field:
            return Named(f"{self._text(shape)}.{field}.{axis}", 32, shape)
        position, type_ = AXES.index(axis), self.types.of(shape)
        listed = shape.operand if isinstance(shape, ir.Cast) else shape
        if isinstance(listed, ir.Braces) or (isinstance(listed, ir.Call) and name_of(listed.callee) == "dim3"):
            extents = listed.items if isinstance(listed, ir.Braces) else listed.arguments
            return self._named(extents[position]) if position < len(extents) else 1
        if type_ == DIM3:
            return Named(f"{self._text(shape)}.{axis}", 32, shape)
        if isinstance(type_, IntType) or isinstance(shape, ir.Binary):
            return 1 if position else self._named(shape)
        return Named(f"dim3({self._text(shape)}).{axis}", 32, shape)

    def _names(self, launch: Launch, node: Item, hazard: Hazard) -> dict[Term, Named]:
        """What the launch is given, under the names that it is given by.

        Two strides can be one term, since tensors are taken to be contiguous. The one that the fault reads is meant.
        """
        found: list[tuple[str, Term, Named]] = []
        started, given = self.types.launched(node) or (node, ())
        is_passed_in = isinstance(self.program.parent.get(self.program.bound.get(started, started)), ir.Function)
        if is_passed_in or any(isinstance(argument, ir.Unary) and argument.op == "..." for argument in given):
            raise Unfit("it is launched by a wrapper that other kernels share")
        if launch.activation and isinstance(kernel := launch.activation.function, ir.Function):
            for argument, parameter, value in zip(given, kernel.parameters, launch.activation.arguments, strict=False):
                with suppress(Unfit):
                    found += self._parts(parameter.name, self._text(argument), value, argument)
        with suppress(Unfit):
            for shape, extents in zip(self._shape(node), (launch.grid, launch.block), strict=True):
                axes = ((term, self._axis(shape, axis)) for axis, term in zip(AXES, extents, strict=True))
                found += (("", term, extent) for term, extent in axes if isinstance(extent, Named))
        site, code = hazard.site, hazard.site.unit.code
        near, far = (set(WORD.findall(code, each.lo, each.hi)) for each in (site.node, site.function or site.node))
        found.sort(key=lambda each: (each[0] not in near, each[0] not in far))
        return {term: named for _, term, named in reversed(found)}

    def _parts(self, name: str, text: str, value: Value | None, node: Item) -> Iterator[tuple[str, Term, Named]]:
        if isinstance(value, Int):
            yield name, value.term, Named(text, _bits(self.types.of(node)), node)
        elif isinstance(value, Object) and not isinstance(self.types.of(node), Pointer):
            for field, inner in {**value.unset, **{key: cell.value for key, cell in value.fields.items()}}.items():
                if field.isidentifier() and isinstance(inner, Int):
                    yield field, inner.term, Named(f"{text}.{field}", _bits(inner.type), node)

    def _text(self, node: Item) -> str:
        if node not in self._texts:
            self._texts[node] = self._spell(node)
        return self._texts[node]

    def _spell(self, node: Item) -> str:
        assert isinstance(node, ir.Node)
        if not self.placing.is_pure(node):
            raise self.facts.unfit(node, "cannot be worked out twice")
        try:
            (span,), _ = self.facts.spans.of_operand(node)
            text = " ".join(self.program.masked(span.unit)[span.lo : span.hi].split())
        except (Unfit, ValueError):
            if any(isinstance(each, ir.Member | ir.Decimal) for each in self.program.under(node)):
                raise self.facts.unfit(node, "comes from the body of a macro") from None
            text = dump.text(node)
        return f"({text})" if isinstance(node, ir.Binary | ir.Choice | ir.Unary) or text.startswith("(") else text

    def _named(self, node: Item) -> Formula:
        return node.value if isinstance(node, ir.Number) else Named(self._text(node), _bits(self.types.of(node)), node)

    def _formula(self, node: Item) -> Formula:
        if isinstance(node, ir.Assign) and node.op in ("+", "*"):
            return ceilings.combine(node.op, self._named(node.target), self._formula(node.value))
        if isinstance(node, ir.Binary) and node.op in ("+", "-", "*"):
            return ceilings.combine(node.op, self._formula(node.left), self._formula(node.right))
        return self._named(node)

    def _placed(self, node: Item, limit: Limit, message: str, platform: str = "", alike: Sequence[Item] = ()) -> Check:
        key = (node, limit, *alike)
        if key not in self._risen:
            self._risen[key] = self._rise(node, limit, alike)
        origin, statements, limit = self._risen[key]
        unit, only = self.program.unit(origin), platform if len(self.platforms) > 1 else ""
        if only and self.placing.is_in_macro_argument(statements[0]) and unit.index.project.any_mentions(["_MSC_VER"]):
            raise Unfit("its check is for one platform, and MSVC allows no `#if` in a macro's argument")
        checks.require_writable(unit, limit)
        return Check(limit, message, unit, origin.lo, tuple(map(self.placing.start_of, statements)), platform, only)

    def _rise(self, node: Item, limit: Limit, alike: Sequence[Item]) -> tuple[Item, list[Item], Limit]:
        """The statement that needs the check, those that it may go before, and the limit in their words."""
        written = (named.node for named in limit.names if isinstance(named.node, ir.Node))
        used = [each for node in written for each in self.program.under(node) if isinstance(each, ir.Name)]
        origin = self.placing.anchor(node, used, alike)
        statements, opened = self.hoisting.rise(origin, used)
        if opened and opened.name and (opened.static or opened.template or is_private(self.program.home[opened])):
            with suppress(Unfit):
                match self.facts.reaches.calls_of(opened):
                    case [(call, given)] if self._is_below(call, opened):
                        passed = dict(zip(opened.parameters, given, strict=False))
                        _, statements, limit = self._rise(call, limit.renamed(partial(self._as_passed, passed)), ())
        return origin, statements, limit

    def _is_below(self, call: Item, function: ir.Function) -> bool:
        return self.program.unit(call) is self.program.unit(function) and call.lo >= function.hi

    def _as_passed(self, passed: Mapping[ir.Variable, ir.Node], named: Named) -> Named:
        """A parameter, or a field of one, in the caller's words. Raises Unfit if the call could change its value."""
        parameter = self.program.bound.get(named.node) if isinstance(named.node, ir.Name) else None
        if (
            not isinstance(parameter, ir.Variable)
            or parameter not in passed
            or named.text.split(".")[0] != parameter.name
        ):
            raise Unfit("it is no parameter")
        argument, type_ = passed[parameter], self.types.of(parameter)
        if type_ is None or self.types.of(argument) != type_:
            raise Unfit("the call converts it")
        return Named(self._text(argument) + named.text.removeprefix(parameter.name), named.bits, argument)


def _bits(type_: object) -> int:
    return type_.bits - type_.signed if isinstance(type_, IntType) else 64


def guards(subjects: Sequence[tuple[Facts, Wrap | Excess]], survey: Survey) -> list[tuple[Edit, ...] | str]:
    runs = {hazard: seen for seen in survey.runs for hazard in seen.hazards}
    makers = {facts: Guards(facts, survey.platforms, runs) for facts in {facts for facts, _ in subjects}}
    found: list[Guard | str] = []
    wanted: dict[Check, Facts] = {}
    for facts, subject in subjects:
        try:
            guard = makers[facts].for_wrap(subject) if isinstance(subject, Wrap) else makers[facts].for_launch(subject)
        except Unfit as error:
            found.append(str(error))
            continue
        found.append(guard)
        wanted |= dict.fromkeys(guard, facts)
    written = inserting.edits_for(wanted)
    return [
        each if isinstance(each, str) else tuple(dict.fromkeys(e for c in each for e in written[c])) for each in found
    ]
