"""`gramc inspect`, `check`, `list` and `cache`: the commands that run nothing.

In comes a model's file or name. Out comes text, or a saved document.
"""

from collections.abc import Sequence
from pathlib import Path

import click

import gramc
from gramc.cli.bindings import assignments_argument, bind, params_option, saved_params
from gramc.cli.summary import columns
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.loaded import read_text
from gramc_compiler.errors import GramError
from gramc_compiler.explain.document import FORMS, VIEWS


@click.command()
@click.argument("file")
@assignments_argument
@params_option
@click.option("--show", type=click.Choice(list(VIEWS)), help="Show only this view.")
@click.option("--format", "form", type=click.Choice(FORMS), default="text", show_default=True)
@click.option("-o", "--output", type=Path, metavar="FILE", help="Write here, not to stdout.")
def inspect(
    file: str,
    assignments: Sequence[str],
    params: Path | None,
    show: str | None,
    form: str,
    output: Path | None,
) -> None:
    """Show what the compiler derives from a model."""
    model = gramc.load(file)
    bindings = bind(model, assignments, saved_params(model, file, params))
    if output is not None:
        check_writable([output], bindings.files)
    text = model.explain(bindings.data, show, form).rstrip("\n") + "\n"
    if output is None:
        # The other forms are files, which are UTF-8 whatever the terminal is.
        click.echo(text if form == "text" else text.encode(), nl=False)
    else:
        write_bytes(output, text.encode())


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
def check(files: Sequence[str]) -> None:
    """Look for errors in .gram files, without data."""
    status = 0
    for file in files:
        try:
            gramc.load(file)
        except GramError as error:
            click.echo(f"error: {error}", err=True)
            status = max(status, error.exit_status)
        else:
            click.echo(f"{file}: ok")
    raise click.exceptions.Exit(status)


@click.command("list")
def list_bundled() -> None:
    """List the bundled models."""
    about = {}
    for name, path in sorted(gramc.bundled().items()):
        first_line = read_text(path).partition("\n")[0]
        about[name] = first_line.lstrip("# ") if first_line.startswith("#") else ""
    click.echo(columns(about), nl=False)


@click.command()
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
def cache(action: str) -> None:
    """Show or clear the cache of compiled models.

    The environment variable GRAMC_CACHE names its folder, and GRAMC_CACHE_MB its size.
    """
    entries = gramc.backend.cache.sizes()
    size = sum(entries.values())
    held = f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}, {size / 1e6:.1f} MB"
    held += f" of at most {gramc.backend.cache.size_limit() / 1e6:,.0f}" * (action == "show")
    if action == "clear":
        gramc.backend.cache.clear()
    click.echo(f"{gramc.backend.cache.folder()}: {'cleared ' * (action == 'clear')}{held}")
