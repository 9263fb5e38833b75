"""What the command does about its own process: Ctrl-C, and streams that cannot hold every letter.

It imports only the standard library, so that it is in place before numpy and numba load.
"""

import codecs
import os
import signal
import sys
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

INTERRUPTED = 130
SECONDS_TO_UNWIND = 3.0  # in which workers are stopped and unfinished files removed
SPELT_OUT = "gramc.spelt_out"
SPELLINGS = {
    **{"−": "-", "–": "-", "·": "*", "×": "x", "±": "+/-", "≤": "<=", "≥": ">=", "≠": "!="},
    **{"→": "->", "∞": "inf", "∑": "sum", "Σ": "sum", "∏": "product", "∂": "d", "√": "sqrt"},
    **{"∈": "in", "∝": "~", "≈": "~", "⟨": "<", "⟩": ">", "‖": "||", "′": "'", "∧": "and"},
    **{"∨": "or", "¬": "not "},
}


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C, it ends in `KeyboardInterrupt` and in nothing else. An import or a compile may
    turn that into another error, or swallow it in a callback from C."""
    in_charge = threading.current_thread() is threading.main_thread()
    if not in_charge or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    timers: list[threading.Timer] = []

    def interrupt(*_: Any) -> NoReturn:
        if timers:
            _leave()
        timers.append(threading.Timer(SECONDS_TO_UNWIND, _leave))
        timers[0].start()
        raise KeyboardInterrupt

    report = sys.unraisablehook
    sys.unraisablehook = lambda swallowed: _leave() if timers else report(swallowed)
    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report
        if timers:
            timers[0].cancel()
            raise KeyboardInterrupt


def _leave() -> NoReturn:
    os.write(2, b"interrupted\n")
    os._exit(INTERRUPTED)


def spell_out_what_streams_lack() -> None:
    codecs.register_error(SPELT_OUT, _spelt_out)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors=SPELT_OUT)


def _spelt_out(error: Any) -> tuple[str, int]:
    return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end


def _in_ascii(letter: str) -> str:
    if letter in SPELLINGS:
        return SPELLINGS[letter]
    if (plain := unicodedata.normalize("NFKC", letter)) != letter:
        mark = {"<super>": "^", "<sub>": "_"}.get(unicodedata.decomposition(letter).split()[0], "")
        return mark + "".join(map(_in_ascii, plain))
    match unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split():
        case ["GREEK", case, "LETTER", name]:
            return name.lower() if case == "SMALL" else name.title()
    return letter.encode("ascii", "backslashreplace").decode()
