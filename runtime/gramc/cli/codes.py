"""`gramc encode` and `gramc decode`: bytes to legal words of a grammar, and back."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

import gramc
from gramc.cli.bindings import assignments_argument, bind, declarations, saved_params
from gramc.io import words
from gramc.io.atomic import check_writable, write_bytes
from gramc.io.records import FASTA_SUFFIXES, text_of
from gramc_compiler.errors import DataError, did_you_mean
from gramc_compiler.syntax import tree

if TYPE_CHECKING:
    from gramc_compiler.automata.grammar import Grammar

STANDARD_STREAM = Path("-")

grammar_option = click.option("--grammar", help="Which one, if not that which the fields follow.")
output_option = click.option(
    "-o", "--output", type=Path, default="-", metavar="FILE", help="Write here, not to stdout."
)


@click.command()
@click.argument("file")
@click.argument("data", type=Path)
@assignments_argument
@click.option("-n", "--length", type=int, required=True, help="Symbols in a word.")
@output_option
@grammar_option
def encode(
    file: str,
    data: Path,
    assignments: Sequence[str],
    length: int,
    output: Path,
    grammar: str | None,
) -> None:
    """Turn any bytes into legal words of a grammar.

    DATA is a file, or - for stdin. Words are written one a line, or as FASTA to a .fasta file.
    """
    code = _prepare(file, assignments, grammar, data, output)
    message = sys.stdin.buffer.read() if data == STANDARD_STREAM else data.read_bytes()
    encoded = code.encode(message, length)
    if output.suffix.lower() in FASTA_SUFFIXES:
        text = words.as_fasta(encoded, code.symbols, "word")
    else:
        text = words.as_text(encoded, code.symbols)
    _deliver(text, output)
    # A count over the whole word bounds long words more than these, so they may pass the capacity.
    rate = 8 * len(message) / encoded.size
    most = f", of at most {code.capacity:.4f}" * (rate <= code.capacity)
    size = f"{len(message):,} bytes in {len(encoded):,} words of {length:,}"
    click.echo(f"{size}: {rate:.4f} bits a symbol{most}", err=True)


@click.command()
@click.argument("file")
@click.argument("source", type=Path, metavar="WORDS")
@assignments_argument
@output_option
@grammar_option
def decode(
    file: str, source: Path, assignments: Sequence[str], output: Path, grammar: str | None
) -> None:
    """Turn the words that `encode` wrote back into bytes.

    WORDS is a text or FASTA file, or - for stdin.
    """
    code = _prepare(file, assignments, grammar, source, output)
    if source == STANDARD_STREAM:
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    else:
        text = text_of(source)
    _deliver(code.decode(words.parse_words(text, code.symbols, str(source))), output)


def _prepare(
    file: str, assignments: Sequence[str], name: str | None, source: Path, output: Path
) -> "Grammar":
    """The chosen grammar, once it is known that the output can be written."""
    model = gramc.load(file)
    bindings = bind(model, assignments, saved_params(model, file))
    if output != STANDARD_STREAM:
        check_writable([output], [source, *bindings.files])
    grammars = model.grammars_for(bindings.data)
    if not grammars:
        raise DataError(f"{file} has no regular grammar")
    followed = {rule.grammar.text for rule in declarations(model).all(tree.Follows)}
    if name is None and len(followed) == 1:
        name = followed.pop()
    if name is None and len(grammars) > 1:
        raise DataError(f"{file} has several grammars. Give a `--grammar`: {', '.join(grammars)}.")
    if name is not None and name not in grammars:
        hint = did_you_mean(name, grammars) or f"It has {', '.join(grammars)}."
        raise DataError(f"{file} has no grammar `{name}`. {hint}")
    return grammars[name or next(iter(grammars))]


def _deliver(contents: bytes, output: Path) -> None:
    if output == STANDARD_STREAM:
        click.echo(contents, nl=False)
    else:
        write_bytes(output, contents)
