"""The `gramc` command. To add a subcommand, write it in a module here and list it in `main`.

In come the command's words. Out come text, files and an exit status.
"""

import atexit
import gc
from typing import Any, NoReturn

import click

from gramc.cli import codes, demo, overview, tasks
from gramc.cli.failures import EXPECTED, failure_of

INTERRUPTED = 130
OBJECTS_BETWEEN_COLLECTIONS = 10_000


class Commands(click.Group):
    """Ends in a message and an exit status, where a user could do nothing with a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _stop("interrupted", INTERRUPTED)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left
        except EXPECTED as error:
            failure = failure_of(error)
            _stop(f"error: {failure.message}", failure.status)


def _stop(message: str, status: int) -> NoReturn:
    click.echo(message, err=True)
    raise click.exceptions.Exit(status)


@click.group(
    "gramc",
    cls=Commands,
    commands=[
        tasks.run,
        tasks.fit,
        overview.inspect,
        overview.check,
        overview.list_bundled,
        overview.cache,
        demo.demo,
        codes.encode,
        codes.decode,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gramc")
def main() -> None:
    """Compile a .gram file, and sample, decode or inspect the distribution that it defines."""
    # Importing and compiling make many lasting objects. Searching them for garbage again and
    # again, and once more at the end, would take a tenth of a small run.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
