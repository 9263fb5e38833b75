"""Models on grids, shared by the tests of blocks."""


def on_both_axes(grammar, alphabet="{0, 1}", axes=""):
    return (
        f"grammar G over {alphabet} {{\n{grammar}\n}}\n{axes}\nfield x[i, j] in {alphabet}\n"
        "x follows G along i\nx follows G along j\n"
    )


def run_length(shortest, longest):
    return on_both_axes(f"forbid 0{{{longest + 1}}}, 1 0{{0, {shortest - 1}}} 1")


def colouring(colours, axes=""):
    return (
        f"{axes}\nfield x[i, j] in {{1..{colours}}}\n"
        "forbid x[i, j] == x[i, j+1] or x[i, j] == x[i+1, j]\n"
    )


TORUS = "axis i = 4 periodic, j = 4 periodic"
HARD_SQUARES = on_both_axes('forbid "11"')
HARD_SQUARES_ON_A_TORUS = on_both_axes('forbid "11"', axes=TORUS)
EVEN_SHIFT = on_both_axes("Out -> 1 Out | 0 In\nIn -> 0 Out")
DOMINOES = """
alphabet Half = {left, right, top, bottom}
grammar Row over Half { Cells -> (left right | top | bottom)* }
grammar Column over Half { Cells -> (top bottom | left | right)* }
field x[i, j] in Half
x follows Row along j
x follows Column along i
"""
