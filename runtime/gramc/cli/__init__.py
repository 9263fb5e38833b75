"""The `gramc` command. To add a subcommand, write it in a module here and list it in `COMMANDS`.

In come the command's words. Out come text, files and an exit status.
"""

import atexit
import gc
import pkgutil
import sys
from typing import Any, NoReturn

import click

from gramc.backend.address_space import check_room_to_start
from gramc.cli.failures import failure_of, is_expected
from gramc.cli.process import INTERRUPTED, interruptible, spell_out_what_streams_lack

OBJECTS_BETWEEN_COLLECTIONS = 10_000
# Each is imported when it is asked for, by which time Ctrl-C and a lack of memory are looked after.
COMMANDS = {
    "run": "tasks:run",
    "fit": "tasks:fit",
    "inspect": "overview:inspect",
    "check": "overview:check",
    "list": "overview:list_bundled",
    "cache": "overview:cache",
    "demo": "demo:demo",
    "encode": "codes:encode",
    "decode": "codes:decode",
}


class Commands(click.Group):
    """Ends in a message and an exit status, where a user could do nothing with a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name]}")
            if cmd_name in COMMANDS
            else None
        )

    def main(self, *arguments: Any, **options: Any) -> Any:
        # Importing and compiling make many lasting objects. Searching them for garbage again and
        # again, and once more at the end, would take a tenth of a small run.
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
        try:
            with interruptible():
                spell_out_what_streams_lack()
                check_room_to_start()
                return super().main(*arguments, **options)
        except (KeyboardInterrupt, InterruptedError):
            _stop("interrupted", INTERRUPTED)
        except Exception as error:
            if not is_expected(error):
                raise
            failure = failure_of(error)
            _stop(f"error: {failure.message}", failure.status)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise InterruptedError from None  # or click would call it an abort


def _stop(message: str, status: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(status)


@click.group("gramc", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gramc")
def main() -> None:
    """Compile a .gram file, and sample, decode or inspect the distribution that it defines."""
