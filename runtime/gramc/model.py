"""The Python interface: load a model, then ask it questions."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module, resources
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, overload

from gramc.backend import compiled
from gramc.graph.bind import BINDABLE, bind, bind_params
from gramc.graph.factor_graph import FactorGraph, factor_graph
from gramc.lists import DataSet, in_order, outcomes
from gramc.pictures.backdrop import Backdrop
from gramc.pictures.png import as_png
from gramc.result import Result
from gramc_compiler import limits
from gramc_compiler.automata.grammar import Grammar
from gramc_compiler.check.declarations import TASKS
from gramc_compiler.errors import DataError, GramError, Source, SourceError, Span, did_you_mean
from gramc_compiler.explain.document import printed
from gramc_compiler.ir.program import Symbol
from gramc_compiler.syntax import tree

if TYPE_CHECKING:
    from gramc_compiler.explain.document.blocks import Document

Data = DataSet | None
DataSets = Data | Sequence[DataSet]  # a task gives a `Result` for one, and a list for a list


class Model:
    """A compiled .gram file. One mapping binds a run's data, inputs, params, sizes and fields."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._declarations = declarations = compiled.declarations(source)
        self.default_task, self.default_options = declarations.run_line()
        self.names = {name: declarations.kinds[name] for name in declarations.names(*BINDABLE)}
        self.check()

    def __repr__(self) -> str:
        return f"<gramc.Model {self.source.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.source,)

    def check(self) -> None:
        self._kind.check(self._declarations)

    def axes_of(self, name: str) -> tuple[str, ...]:
        return self._declarations.axes_of(name)

    @property
    def array_axes(self) -> dict[str, tuple[str, ...]]:
        """Of each field, input and observation."""
        arrays = self._declarations.names("field", "input", "observation")
        return {name: self.axes_of(name) for name in arrays}

    @property
    def object_axes(self) -> dict[str, tuple[str, ...]]:
        """Of each `let` that numbers objects."""
        calls = ((let.name.text, let.body) for let in self._declarations.all(tree.Let))
        numbering = (
            n for n, c in calls if isinstance(c, tree.Call) and c.name.text == "components"
        )
        return {name: self.axes_of(name) for name in numbering}

    @property
    def dots_name(self) -> str | None:
        """The observation that a visual grammar draws."""
        observe = self._declarations.scrambled
        return observe.name.text if observe else None

    @property
    def frames_name(self) -> str | None:
        """The observation that gives each dot its frame."""
        attached = self._declarations.all(tree.Attached)
        return next((each.name.text for each in attached if each.word == "at"), None)

    def symbols_of(self, field: str, data: Data = None) -> tuple[Symbol, ...]:
        """The alphabet of a field or an observation, with the params in `data`; if it has one."""
        only_dots = self.dots_name and not self._declarations.has_dots_on_fields
        if self.names.get(field) not in ("field", "observation") or only_dots:
            return ()
        program = compiled.program(bind_params(self._declarations, data or {})[1])
        found = (program.fields | program.symbolic).get(field)
        return found.symbols if found else ()

    @property
    def grammars(self) -> dict[str, Grammar]:
        return self.grammars_for({})

    def grammars_for(self, data: Data) -> dict[str, Grammar]:
        """The regular grammars, with the params in `data`."""
        if not self._declarations.all(tree.GrammarDeclaration):
            return {}
        return compiled.grammars(bind_params(self._declarations, data or {})[1])

    @property
    def energy(self) -> dict[str, Any]:
        """Each term's sympy expression at one site."""
        return dict(self._kind.energy(self._declarations))

    def explain(self, data: Data = None, show: str | None = None, form: str = "text") -> str:
        """What `gramc inspect` prints: one view or all, as text, latex, json or html."""
        return printed(self._document(data, show, form), form)

    def _repr_html_(self) -> str:
        """A notebook shows the energy; for a file of grammars alone, their state graphs."""
        from gramc_compiler.explain.document.as_html import as_fragment

        has_energy = self.dots_name or "field" in self.names.values()
        return as_fragment(self._document({}, "energy" if has_energy else "automaton", "html"))

    def _document(self, data: Data, show: str | None, form: str) -> "Document":
        from gramc.explain import check_request, document

        check_request(show, form)
        views = self._kind.explain(self._declarations, {} if data is None else data)
        return document(Path(self.source.name).name, views, show, form)

    def graph(self, data: Data = None, needs_data: bool = True) -> FactorGraph:
        """The factor graph that solvers read, with these data bound."""
        return factor_graph(bind(self._declarations, {} if data is None else data, needs_data))

    def sample(self, data: DataSets = None, draws: int = 1, **options: Any) -> Any:
        """Draws of the fields."""
        return self.run("sample", data, draws=draws, **options)

    def map(self, data: DataSets = None, **options: Any) -> Any:
        """The lowest energy found."""
        return self.run("map", data, **options)

    def mean(self, data: DataSets = None, **options: Any) -> Any:
        """Each site's probabilities, and the legal fields with the most sites expected right."""
        return self.run("mean", data, **options)

    def simulate(self, data: DataSets = None, **options: Any) -> Any:
        """Draws the fields that are not given, then the observations."""
        return self.run("simulate", data, **options)

    def score(self, data: DataSets = None, **options: Any) -> Any:
        """The energy of given fields."""
        return self.run("score", data, **options)

    def evidence(self, data: DataSets = None, **options: Any) -> Any:
        """`log_z` and `log_likelihood`, and with `gradient=[names]` their gradients."""
        return self.run("evidence", data, **options)

    def count(self, data: DataSets = None, **options: Any) -> Any:
        """The exact number of legal configurations."""
        found = self.run("count", data, **options)
        return [int(each.value) for each in found] if isinstance(found, list) else int(found.value)

    def capacity(self, data: DataSets = None, **options: Any) -> Any:
        """The `value` and `error` of log₂ Z a site, on an endless line or plane."""
        return self.run("capacity", data, **options)

    def fit(self, data_sets: Sequence[Mapping[str, Any]], **options: Any) -> Result:
        """The params marked `fit`, from several data sets, with or without their fields."""
        sets: list[Mapping[str, Any]]
        sets = [data_sets] if isinstance(data_sets, Mapping) else list(data_sets)
        if not sets:
            raise DataError("`fit` needs at least one data set")
        if not all(isinstance(data, Mapping) for data in sets):
            raise DataError("each data set of `fit` is a mapping from names to values")
        if not (names := self._declarations.to_fit({name for data in sets for name in data})):
            raise DataError(
                "there is nothing to fit: mark a param with `fit`, and do not give its value"
            )
        result: Result = self._kind.fit(self._declarations, sets, names, options)
        return result

    @overload
    def run(self, task: str, data: Data = None, **options: Any) -> Result: ...

    @overload
    def run(self, task: str, data: Sequence[DataSet], **options: Any) -> list[Result]: ...

    def run(self, task: str, data: DataSets = None, **options: Any) -> Result | list[Result]:
        """A task's result; or for a list of data sets, a list of results."""
        if isinstance(data, list | tuple):
            return in_order(self._runs(task, data, options))
        _require_task(task)
        given: Any = {} if data is None else data
        result: Result = self._kind.run(task, self._declarations, given, options)
        backdrop = Backdrop(dict(given), self.array_axes, self.dots_name, self.object_axes)
        result.draw = partial(as_png, backdrop)
        return result

    def outcomes(
        self, task: str, data_sets: Sequence[DataSet], **options: Any
    ) -> Iterator[tuple[int, Result | GramError]]:
        """Each data set's number, with its result or its error, as it ends."""
        return (each for found in self._runs(task, data_sets, options) for each in found.items())

    def _runs(
        self, task: str, data_sets: Sequence[DataSet], options: dict[str, Any]
    ) -> Iterator[Mapping[int, Result | GramError]]:
        _require_task(task)

        def together(sets: Sequence[DataSet], own: dict[str, Any]) -> Iterable[dict[int, Result]]:
            kind = self._kind
            return (
                ()
                if self.dots_name
                else iter(kind.run_together(task, self._declarations, sets, own))
            )

        return outcomes(
            task, data_sets, options, together, lambda data, own: self.run(task, data, **own)
        )

    @property
    def _kind(self) -> ModuleType:
        if self._declarations.has_dots_on_fields:
            return import_module("gramc.field_dots")
        visual = self._declarations.all(tree.VisualGrammar)
        return import_module("gramc.links" if visual else "gramc.fields")


def _require_task(task: str) -> None:
    if task not in TASKS:
        hint = did_you_mean(task, TASKS) or f"The tasks are {', '.join(TASKS)}."
        raise DataError(f"there is no task `{task}`. {hint}")


def compile(text: str, name: str = "<text>") -> Model:
    """A model from source text. Errors call it `name`, and stored params lie beside that."""
    return _model(text, name, Path(name).parent)


def _model(text: str, name: str, folder: Path) -> Model:
    source = Source(name, text.removeprefix("\ufeff").replace("\r\n", "\n"))
    if compiled.declarations(source).params_file:
        from gramc.io.stored import with_stored_params

        source = with_stored_params(compiled.declarations(source), folder)
    return Model(source)


def bundled() -> dict[str, Path]:
    """The bundled models, by name."""
    files = (Path(str(file)) for file in resources.files("gramc.grammars").iterdir())
    return {path.stem: path for path in sorted(files) if path.suffix == ".gram"}


def load(path: str | os.PathLike[str]) -> Model:
    """A model from a file, or else the bundled one of that name."""
    file, name = Path(path), os.fspath(path)
    if not file.is_file() and name in bundled():
        file, name = bundled()[name], f"{name}.gram"
    try:
        if file.stat().st_size > limits.FILE_BYTES.most:
            raise SourceError(f"this file passes {limits.FILE_BYTES}", Span(Source(name, ""), 0, 0))
        return _model(file.read_text(encoding="utf-8-sig"), name, file.parent)
    except FileNotFoundError:
        hint = did_you_mean(file.stem, bundled()) or "`gramc list` shows the bundled ones."
        raise DataError(f"there is no file or bundled model `{name}`. {hint}") from None
    except OSError as error:
        raise DataError(f"cannot read `{name}`: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"`{name}` is not UTF-8 text at line {line}; save it as UTF-8") from None
