"""`gramc demo`: in comes a demonstration's name, and out come its picture and its figures."""

import inspect
from pathlib import Path

import click

from gramc.cli.summary import columns
from gramc.io.atomic import check_writable, writing
from gramc_compiler.errors import DataError, did_you_mean


@click.command()
@click.argument("name", required=False)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the made-up data.")
@click.option("-o", "--output", type=Path, default=".", metavar="DIR", help="Write NAME.png here.")
def demo(name: str | None, seed: int, output: Path) -> None:
    """Run a demonstration on made-up data, or list them."""
    from gramc.demos import demos

    known = demos()
    if name is None:
        about = {key: _first_line(known[key]) for key in sorted(known)}
        click.echo(columns(about), nl=False)
        return
    if name not in known:
        hint = did_you_mean(name, known) or "`gramc demo` lists them."
        raise DataError(f"there is no demo `{name}`. {hint}")
    path = output / f"{name}.png"
    check_writable([path], ())
    shown = known[name](seed)
    with writing(path) as stream:
        shown.picture.save(stream, "PNG")
    measured = {what: f"{value:.4g}" for what, value in shown.measured.items()}
    click.echo(f"{columns(measured)}wrote {path}")


def _first_line(function: object) -> str:
    """The first line of a demo's docstring, or else of its module's. It looks into a `partial`."""
    function = getattr(function, "func", function)
    return (function.__doc__ or inspect.getmodule(function).__doc__ or "").partition("\n")[0]
