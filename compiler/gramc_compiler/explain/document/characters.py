"""Greek names, and escaping for LaTeX: any text goes in, and ASCII that prints it comes out."""

import unicodedata

_COMMANDS = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _COMMANDS.split(), strict=True))
GREEK = {command.removeprefix("var"): letter for letter, command in _LETTERS.items()}

# How math mode writes each character that is not plain ASCII there.
IN_MATH = {letter: f"\\{command} " for letter, command in _LETTERS.items()} | {
    "Ê": r"\hat{E}",
    "−": "-",
    "·": r"\cdot ",
    "×": r"\times ",
    "≠": r"\neq ",
    "≤": r"\leq ",
    "≥": r"\geq ",
    "∝": r"\propto ",
    "∈": r"\in ",
    "∉": r"\notin ",
    "′": "{}^\\prime ",
    "→": r"\to ",
    "∞": r"\infty ",
    "∂": r"\partial ",
    "∧": r"\wedge ",
    "∨": r"\vee ",
    "¬": r"\neg ",
    "∠": r"\angle ",
    "√": r"\surd ",
    "∫": r"\int ",
    "⊤": r"\top ",
    "ℝ": r"\mathbf{R}",
    "…": r"\ldots ",
    "⟨": r"\langle ",
    "⟩": r"\rangle ",
    "‖": r"\|",
    "₂": "{}_2",
    "²": "{}^2",
    "{": r"\{",
    "}": r"\}",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True),
)
_IN_TEXT = {
    **{special: f"\\{special}" for special in "#$%&_{}"},
    **{each: f"{{{each}}}" for each in "[]*-'`"},  # not an optional argument, nor a ligature
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "–": "--",
}
# A typewriter font has all of ASCII in its usual places.
_IN_CODE = (
    _IN_TEXT | {special: f"\\symbol{{{ord(special)}}}" for special in "_{}\\^~<>|"} | {" ": "\\ "}
)


def tex(text: str, typewriter: bool = False) -> str:
    """The result is ASCII. A character that TeX's own fonts lack becomes `\\glyph{its number}`."""
    specials = _IN_CODE if typewriter else _IN_TEXT
    return "".join(specials.get(each) or _ordinary(each) for each in text)


def _ordinary(character: str) -> str:
    if " " <= character <= "~":
        return character
    if character.isspace():
        return " "
    if character in IN_MATH:
        return f"\\ensuremath{{{IN_MATH[character].strip()}}}"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"\\glyph{{{ord(character):04X}}}"
