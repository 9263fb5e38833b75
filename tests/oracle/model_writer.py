"""Writes one random model, valid by construction, with its data."""

import math
from typing import NamedTuple

import numpy as np

MOST_STATES = 4096
AXES = {1: "t", 2: "ij", 3: "kij", 4: "hkij"}
LONGEST = {1: 12, 2: 5, 3: 3, 4: 3}
BORDERS = [*["", "periodic"] * 3, "", "mirrored", "mirrored"]
FIXED_POSITIONS = {"": [0, -1, 1, -2], "periodic": [0, -1], "mirrored": [0, -1, 1, 4]}
MOST_JOINED = 4  # places of a reduction under a function; more would only be slow to compile
ALPHABETS = [
    *[(0, 1), (-1, 1), ("off", "on")] * 3,
    *[(0, 1, 2), (-1, 0, 2), ("R", "S", "U"), (1, 2, 3, 4), tuple("ACGT"), (-2, -1, 0, 1, 2)],
    ("ash", "elm", "fir", "oak", "yew"),
]
# In these, a and b are numbers, and p and q conditions. None is a sum at its top level.
FORMS = [
    *["{a} * {b}", "{a} * {b} * {p}", "({a} - {b})^2 / 2", "abs({a} - {b})", "-{a}^2"],
    *["exp({a} * {b} / 4)", "log(1 + {a}^2 + {p})", "sqrt(abs({a}) + {p})", "2^{a} / (2 + {p})"],
    *["min({a}, {b})", "max({a}, {b})", "sin({a} + pi / 3)", "cos({a} - {b})", "tanh({a} + {b})"],
    *["({a} if {p} else -{b})", "({p} and not {q})", "({p} or {q})", "(({p} + {q} + 3) % 2)"],
    *["({p} < {q})", "({p} + {q} >= 1)", "{p} * log({p} / 2)", "{a} * (1 - 2 * {p})"],
]
# In these, a and b are different symbols. Forbidden words define those of the first list.
LOCAL_GRAMMARS = [
    "forbid {a} {a}",
    "forbid {a} {b}",
    "forbid {a}{{3}}, {b}{{3}}",
    "forbid {a} . {a}",
    "forbid {a} {a}, {b}{{4}}",
    "forbid {a} {b}{{1, 2}} {a}",
    "forbid count({a}, 3) > 1",
    "forbid count({a} | {b}, 2) < 1, {b} {a} {b}",
    "Free -> {a} Held | {b} Free\n  Held -> {b} Free",
]
OTHER_GRAMMARS = [
    "Out -> {a} Out | {b} In\n  In -> {b} Out",
    "Word -> {a}+ {b}* .?",
    "Word -> ({a} {b} | {b} | {a} {b} {b})*",
    "Word -> .* {a} .?\n  forbid {b}{{3}}",
    "Word -> {a} Word @ 0.5 | {b} Rest @ 1.5\n  Rest -> {a} Word @ 2 | {b} Rest",
    "Word -> ({a} @ 0.4 | {b} {a} @ 1.7)* ({b} @ 3 | nothing)",
    "Word -> {a}{{~[0.5, 1, 0, 2]}} ({b} .*)?",
]


class Field(NamedTuple):
    name: str
    axes: str
    symbols: tuple

    @property
    def named(self):
        return isinstance(self.symbols[0], str)


class ModelWriter:
    def __init__(self, rng, axis_count):
        self.rng, self.lines, self.data = rng, [], {}
        self.axes = AXES[axis_count]
        self.borders = {axis: self.pick(BORDERS) for axis in self.axes}
        self.fields = [self._field(name) for name in "xyz"[: self.pick([1, 1, 1, 2, 2, 3])]]
        self.sizes = {axis: int(rng.integers(1, LONGEST[axis_count] + 1)) for axis in self.axes}
        while self._state_count() > MOST_STATES:
            spare = [axis for axis in self.axes for _ in range(self.sizes[axis] - 1)]
            self.sizes[self.pick(spare)] -= 1

    def _state_count(self):
        return math.prod(len(f.symbols) ** math.prod(self.shape(f.axes)) for f in self.fields)

    def model(self, hard, grammars):
        for axis, size in self.sizes.items():
            default = size
            if self.chance(0.2):
                default, self.data[axis] = size + 1, size
            self.lines.append(f"axis {axis} = {default} {self.borders[axis]}")
        for field in self.fields:
            self._declare(field)
            self._energy(self.pick([self._on_site, self._neighbours])(field))
        for _ in range(self.pick([1, 1, 2, 3])):
            kinds = [self._formula] * 3 + [self._table, self._let, self._ramp, self._split_sum]
            kinds += [self._reduction, self._reduction, self._data_in_slots]
            self._energy(self.pick(kinds)(self.pick(self.fields)))
        if self.chance(0.5):
            self._observe(self.pick(self.fields))
        for _ in range(self.pick([1, 1, 2]) * hard):
            self._forbid()
        for _ in range(self.pick([1, 1, 2]) * grammars):
            self._follows(self.pick(self.fields))
        return "\n".join(self.lines) + "\n", self.data

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self, axes):
        return tuple(self.sizes[axis] for axis in axes)

    # Declarations

    def _field(self, name):
        fewer = name != "x" and len(self.axes) > 1 and self.chance(0.4)
        axes = self.axes.replace(self.pick(self.axes), "") if fewer else self.axes
        return Field(name, axes, self.pick(ALPHABETS))

    def _fresh(self, stem):
        return f"{stem}{len(self.lines)}"

    def _declare(self, field):
        first, last = field.symbols[0], field.symbols[-1]
        domain = _braced(field.symbols)
        if not field.named and last - first + 1 == len(field.symbols) and self.chance(0.5):
            domain = f"{{{first}..{last}}}"
        if self.chance(0.3):
            self.lines.append(f"alphabet {field.name}_symbols = {domain}")
            domain = f"{field.name}_symbols"
        self.lines.append(f"field {_on(field.name, field.axes)} in {domain}")
        if self.chance(0.2):
            held = range(len(field.symbols)) if field.named else field.symbols
            values = self.rng.choice(held, self.shape(field.axes))
            self.data[field.name] = self._with_gaps(values, self.pick([0.7, 0.7, 0.0]))

    def _with_gaps(self, values, share):
        return np.where(self.rng.random(values.shape) < share, np.nan, values)

    def _param(self, value):
        name, value = self._fresh("w"), np.asarray(value).tolist()
        default = value
        if self.chance(0.2):
            default, self.data[name] = np.ones_like(value).tolist(), value
            if np.ndim(value) and self.chance(0.5):
                default = f"{self.pick(['zeros', 'ones'])}({', '.join(map(str, np.shape(value)))})"
        self.lines.append(f"param {name} = {default}")
        return name

    def _input(self, axes, labels=None):
        name, shape = self._fresh("g"), self.shape(axes) + ((labels,) if labels else ())
        default = " = 0.5" * self.chance(0.3)
        slots = [*axes, f"label{labels}"] if labels else axes
        self.lines.append(f"input {_on(name, slots)}{default}")
        if labels or not default or self.chance(0.5):
            self.data[name] = self._uniform(-1, 1, shape)
        return name

    def _indices(self, axes, count):
        name = self._fresh("n")
        self.lines.append(f"input {_on(name, axes)}")
        self.data[name] = self.rng.integers(count, size=self.shape(axes))
        return _on(name, self._slots(axes))

    def _uniform(self, low, high, shape=()):
        return self.rng.uniform(low, high, shape).round(2)

    # Pieces of expressions

    def _slots(self, axes):
        """Mostly near the term's own site, but sometimes far from it, or fixed."""
        reach = self.pick([[0], [0, 1], [0, 1], [0, 1, -1], [0, 0, 2, -2, 3]])
        slots = []
        for axis in axes:
            offset = self.pick(reach)
            if self.chance(0.06):
                slots.append(str(self.pick(FIXED_POSITIONS[self.borders[axis]])))
            else:
                slots.append(f"{axis}{offset:+d}" if offset else axis)
        return slots

    def _site(self, field):
        return _on(field.name, self._slots(field.axes))

    def _condition(self, field=None):
        field = field or self.pick(self.fields)
        site, symbol = self._site(field), self.pick(field.symbols)
        some = [s for s in field.symbols if s == symbol or self.chance(0.3)]
        relations = ["==", "!="] if field.named else ["==", "!=", "<", "<=", ">", ">="]
        other = self.pick([symbol, self._site(field)])
        tests = [f"{self.pick(relations)} {other}"] * 2 + [f"in {_braced(some)}"]
        return f"({site} {self.pick(tests)})"

    def _number(self, field=None):
        field = field or self.pick(self.fields)
        if not field.named and self.chance(0.8):
            return self._site(field) if field.symbols[-1] < 3 else f"({self._site(field)} / 3)"
        return f"{self._param(self._uniform(-1, 1.5, len(field.symbols)))}[{self._site(field)}]"

    def _reduced(self, field, joined=False):
        """A sum or mean of sites. `joined` is for use under a function."""
        axes = [axis for axis in field.axes if self.chance(0.6)] or [self.pick(self.axes)]
        if joined:
            short = [axis for axis in field.axes if self.sizes[axis] <= MOST_JOINED]
            if not short:
                return self._number(field)
            axes = [self.pick(short)]
        body = self.pick([self._number, self._condition])(field)
        if not joined and self.chance(0.5):
            body += f" {self.pick('+-*')} {self.pick([self._condition(field), 0.5])}"
        if len(axes) > 1 and self.chance(0.3):
            body = f"{self.pick(['sum', 'mean'])}({axes.pop()}: {body})"
        return f"{self.pick(['sum', 'mean'])}({', '.join(axes)}: {body})"

    def _weight(self):
        if self.chance(0.04):
            return self._param(0)
        value = round(self.pick([-1, 1]) * float(self._uniform(0.25, 0.9)), 2)
        return self._param(value) if self.chance(0.5) else str(value)

    # The bodies of energies

    def _on_site(self, field):
        site = _on(field.name, field.axes)
        if self.chance(0.5):
            return _on(self._input(field.axes, len(field.symbols)), [*field.axes, site])
        return f"{self._param(self._uniform(-1, 1, len(field.symbols)))}[{site}]"

    def _neighbours(self, field):
        site, pairs = _on(field.name, field.axes), []
        relation = "*" if field.symbols in ((0, 1), (-1, 1)) and self.chance(0.6) else "!="
        for along in field.axes:
            step = _on(field.name, [f"{axis}+1" if axis == along else axis for axis in field.axes])
            pairs.append(f"({site} {relation} {step})")
        if self.chance(0.3):
            pairs = [f"{_on(self._input(field.axes), field.axes)} * {pair}" for pair in pairs]
        return f"{self._weight()} * ({' + '.join(pairs)})"

    def _form(self, field):
        form = self.pick(FORMS)
        makers = {
            "a": lambda: self._number(field),
            "b": self._number,
            "p": self._condition,
            "q": lambda: self._condition(field),
        }
        return form.format(**{key: make() for key, make in makers.items() if f"{{{key}}}" in form})

    def _formula(self, field):
        if self.chance(0.3):
            axes = self.pick([field.axes, self.pick(self.axes)])
            return f"{_on(self._input(axes), self._slots(axes))} * {self._form(field)}"
        return f"{self._weight()} * {self._form(field)}"

    def _table(self, field):
        other = self.pick(self.fields)
        table = self._param(self._uniform(-0.8, 0.8, (len(field.symbols), len(other.symbols))))
        column = self.pick([self._site(other)] * 4 + [other.symbols[-1] if other.named else 0])
        return _on(table, [self._site(field), str(column)])

    def _let(self, field):
        body = f"{self._number(field)} - {self._condition()}"
        name = self._fresh("d")
        self.lines.append(f"let {_on(name, self.axes)} = {body}")
        read = _on(name, self._slots(self.axes))
        return f"{self._weight()} * {self.pick([read, f'abs({read})'])}"

    def _ramp(self, field):
        axis = self.pick(field.axes)
        if self.chance(0.5):
            profile = self._param(self._uniform(-1, 1, self.sizes[axis]))
            return f"{profile}[{axis}] * {self._number(field)}"
        return f"{self._weight()} * cos({axis} + 1) * {self._number(field)}"

    def _split_sum(self, field):
        body = f"{self._number(field)} - 2 * ({self._condition()} + {self._condition()}) + 0.5"
        return f"-({body}) * {self._weight()} / 2"

    def _reduction(self, field):
        match self.pick(["linear", "whole", "function", "let", "data"]):
            case "linear":
                body = self._reduced(field)
            case "whole":
                site = _on(field.name, field.axes)
                body = f"mean(({site} == {self.pick(field.symbols)}) + {self._number(field)})"
            case "function":
                form = self.pick(["({} - 0.5)^2 / 2", "abs({} - 1)", "tanh({})"])
                body = form.format(self._reduced(field, joined=True))
            case "let":
                reduced, name = self._reduced(field, joined=True), self._fresh("m")
                self.lines.append(f"let {_on(name, self.axes)} = {reduced}")
                body = f"{_on(name, self._slots(self.axes))} * {self._condition(field)}"
            case _:
                data = _on(self._input(self.axes), self._slots(self.axes))
                body = f"sum({self.pick(self.axes)}: {data}) * {self._number(field)}"
        return f"{self._weight()} * {body}"

    def _data_in_slots(self, field):
        axes = self.pick([field.axes, self.pick(field.axes)])
        index = self.pick(["{}", "{}", "2 - {}"]).format(self._indices(axes, 3))
        if self.chance(0.3):
            return f"{self._param(self._uniform(-1, 1, 3))}[{index}] * {self._form(field)}"
        table = self._param(self._uniform(-1, 1, (3, len(field.symbols))))
        return _on(table, [index, self._site(field)])

    # Statements

    def _energy(self, body):
        label = f"{self._fresh('term')} = " if self.chance(0.7) else ""
        self.lines.append(f"energy {label}{body}")

    def _observe(self, field):
        site, count = _on(field.name, field.axes), len(field.symbols)
        shape = self.shape(field.axes)
        match self.pick(["Poisson", "Normal", "Bernoulli", "Categorical"]):
            case "Poisson":
                law = f"Poisson({self._param(self._uniform(1, 4, count))}[{site}] + 0.5)"
                seen = self.rng.poisson(2.5, shape)
            case "Normal":
                law = f"Normal({self._number(field)}, {self._param(self._uniform(0.9, 1.6))})"
                seen = self.rng.normal(size=shape).round(2)
            case "Bernoulli":
                law = f"Bernoulli({self._param(self._uniform(0.15, 0.85, count))}[{site}])"
                seen = self.rng.integers(2, size=shape)
            case _:
                table = (1 + self.rng.multinomial(13, np.ones(3) / 3, count)) / 16
                self.lines.append(f"param table = {table.tolist()}")
                law, seen = f"Categorical(table[{site}])", self.rng.integers(3, size=shape)
        self.lines.append(f"observe {_on('seen', field.axes)} ~ {law}")
        self.data["seen"] = self._with_gaps(seen, 0.3) if self.chance(0.5) else seen

    def _forbid(self):
        count = self.pick([1, 1, 2])
        pairs = [f"{self._condition()} and {self._condition()}" for _ in range(count)]
        if self.chance(0.15):
            pairs[0] = f"{self._reduced(self.pick(self.fields), joined=True)} > 1.03"
        self.lines.append(f"forbid {' or '.join(pairs)}")

    def _follows(self, field):
        axis, name = self.pick(field.axes), self._fresh("Rule")
        soft = self.chance(0.25)
        local = soft or self.borders[axis] == "periodic" or self.chance(0.4)
        a, b = (field.symbols[k] for k in self.rng.permutation(len(field.symbols))[:2])
        body = self.pick(LOCAL_GRAMMARS if local else OTHER_GRAMMARS).format(a=a, b=b)
        self.lines.append(f"grammar {name} over {_braced(field.symbols)} {{\n  {body}\n}}")
        ending = f" penalty {self._uniform(0.4, 1.5)}" if soft else ""
        if not soft and self.chance(0.3):
            cutter = self.pick([f for f in self.fields if set(f.axes) <= set(field.axes)])
            ending = f" unless {self._condition(cutter)}"
        self.lines.append(f"{field.name} follows {name} along {axis}{ending}")


def _on(name, slots):
    return f"{name}[{', '.join(slots)}]"


def _braced(symbols):
    return f"{{{', '.join(map(str, symbols))}}}"
