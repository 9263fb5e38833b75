"""`gramc run` on many data sets: names them, and hands them to a batch.

In come the expanded assignments. The results and failures are left in the `Batch`.
"""

from functools import partial

from gramc.cli.batch import Batch, DataSet
from gramc.cli.bindings import Bindings, bind
from gramc.cli.data_sets import Assignments, with_whole_path
from gramc.cli.failures import Failure, attempt
from gramc.cli.scenes import run_scenes
from gramc.io import names
from gramc.io.report import REPORT
from gramc_compiler.errors import DataError


def run_many(
    batch: Batch, sets: Assignments, base: Bindings, shared: Bindings, by: str | None
) -> None:
    """Runs the batch. `base` precedes any assignment, and `shared` adds those that do not vary."""
    model, common = batch.job.model, list(map(with_whole_path, sets.shared))
    if sets.by_record:
        from gramc.cli.records import run_records

        if by is not None:
            raise DataError("`--by` takes tables, and no file of several records")
        run_records(batch, sets, shared)
        return
    rows: dict[str, list[str]] = {}
    if sets.varying:
        stems = names.of_paths([paths[0].absolute() for paths in sets.paths()])
        for name, row in zip(names.distinct(stems, [REPORT]), sets.varying, strict=True):
            rows[name] = list(map(with_whole_path, row))
    if by is None:
        batch.check_folders(list(rows))
        batch.run([DataSet(n, base, common + r, [base.data, *common, *r]) for n, r in rows.items()])
        return
    tables = {} if rows else {".": shared}
    for name, row in rows.items():
        whole = attempt(partial(bind, model, row, shared, with_sheets=True))
        if isinstance(whole, Failure):
            batch.fail(name, whole)
        else:
            tables[name] = whole
    run_scenes(batch, tables, by, [base.data, by, *common, *rows.values()])
