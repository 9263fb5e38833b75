"""Every constant that picks between code paths by size, with a low and a high value for it.

A value is as extreme as still means something: a piece holds a few values, not none. Where a path
lies between two thresholds, the low values leave tiny models room to take it.
"""

HUGE = 2**40

THRESHOLDS = {
    # Evaluation
    "gramc.graph.arrays": {"FEW_SYMBOLS": (0, HUGE)},
    "gramc.graph.couplings": {"VALUES_A_POINT": (2, 2**16), "MOST_SORTED": (4, HUGE)},
    "gramc.graph.dense_layers": {"FEWEST_PRODUCTS": (0, HUGE), "VALUES_A_PIECE": (96, HUGE)},
    "gramc.graph.evaluate": {
        "PIECE": (512, HUGE),
        "COSTS_A_PIECE": (96, HUGE),
        "SITES_WORTH_COMPILING": (64, HUGE),
    },
    "gramc.graph.formulas": {
        "LARGEST_TABLE": (9, 2**16),
        "FEWEST_FUSED": (2, HUGE),
        "SHORTEST_FUSED_ROW": (16, HUGE),  # a row must fill a vector
    },
    "gramc.graph.row_sums": {
        "FEWEST_PICKED": (0, HUGE),
        "POINTS_A_PIECE": (96, HUGE),
        "WIDEST_ROW": (1, 256),
    },
    "gramc.graph.rules.scoring": {"MOST_LEAPS": (0, 2**22)},
    "gramc.graph.score": {"QUICK_PIECE": (700, HUGE)},
    # Lines
    "gramc.exact.lines.bundle": {"FEW_WRONG": (0, HUGE)},
    "gramc.exact.lines.dense_chain": {
        "MOST_STATES": (0, 256),
        "FEWEST_SITES": (0, HUGE),
        "LONGEST": (0, HUGE),
    },
    "gramc.exact.lines.endings": {"FEW_STATES": (1, HUGE)},
    "gramc.exact.lines.products": {"SPARSEST_TALLY": (0, 2**10)},
    "gramc.learn.excerpts": {"FEWEST_SITES": (0, HUGE), "RECURRENCES": (0, HUGE)},
    "gramc.exact.lines.line": {
        "COSTS_A_PIECE": (2**12, HUGE),
        "COSTS_IN_CACHE": (2**9, HUGE),
        "NEAR": (0, 12),
    },
    "gramc.exact.lines.passes": {
        "SEGMENT": (8, HUGE),
        "RUN_UP": (4, HUGE),
        "MESSAGE_BYTES": (1, HUGE),
        "GUESSING_BYTES": (2**16, HUGE),
        "STEPS_A_CALL": (2**14, HUGE),
        "ARCS_A_CALL": (2**14, HUGE),
    },
    "gramc.graph.joined": {"LONGEST_JOINED": (2**5, HUGE), "MOST_JOINED": (2**6, HUGE)},
    "gramc.solvers.rejection": {"SITES_AT_ONCE": (2**12, HUGE)},
    "gramc.exact.lines.recent": {"KEPT": (1, HUGE), "MOST_KEPT_ENTRIES": (0, HUGE)},
    "gramc.exact.lines.runner": {"ARCS_A_REDRAW": (0, HUGE), "ARCS_WORTH_SHARING": (0, HUGE)},
    "gramc.exact.lines.tables": {"ARCS_WORTH_NARROWING": (0, HUGE)},
    "gramc.exact.trellis.build": {"FEW_STATES": (0, HUGE)},
    "gramc.exact.trellis.form": {"LARGEST_DENSE": (0, 2**11), "LONGEST_CYCLE": (1, 2**10)},
    "gramc.exact.trellis.reshape": {"TRIMMING_ROUNDS": (1, 2**10)},
    # Elimination
    "gramc.exact.elimination.addressing": {"BLOCK": (2, 2**12)},
    "gramc.exact.elimination.buckets": {"SMALLEST_SEGMENT": (1, HUGE)},
    "gramc.exact.elimination.engine": {"KEPT_BYTES": (0, HUGE)},
    "gramc.exact.elimination.planning": {"FEW_VARIABLES": (2**8, 2**20)},
    # Messages
    "gramc.messages.beliefs": {"CONFLICTING": (1, HUGE)},
    "gramc.messages.cover": {"MOST_SHARED_ARCS": (8, 2**15), "CHOICES_A_CLASS": (1, HUGE)},
    "gramc.messages.network": {
        "FEWEST_IN_FLOAT32": (0, HUGE),
        "ARCS_A_THREAD": (2**9, HUGE),
        "ARCS_A_BARRIER": (1, HUGE),
    },
    "gramc.messages.oblique": {"LINES_A_PIECE": (1, HUGE)},
    "gramc.messages.placing": {"REUSED_COLOURS": (1, 60)},
    "gramc.messages.shares": {"MOST_STATES_A_SYMBOL": (1, HUGE)},
    # Hard rules
    "gramc.constraints.legal": {"CELLS_A_CALL": (2**8, HUGE), "MOST_SEARCHES": (64, HUGE)},
    "gramc.constraints.rounding": {
        "LONG": (0, HUGE),
        "MANY": (2, HUGE),
        "COSTS_AT_ONCE": (2**9, HUGE),
    },
    # Markov chains
    "gramc.mcmc.blocks.across": {"MOST_WINDOWS": (0, 2**16)},
    "gramc.mcmc.blocks.move": {
        "ARCS_A_CALL": (2**20, HUGE),
        "ARCS_A_THREAD": (2**12, HUGE),
        "CELLS_IN_CACHE": (2**11, HUGE),
    },
    "gramc.mcmc.blocks.choice": {"ARCS_FOR_THE_WHOLE": (0, 2**14)},
    "gramc.mcmc.clusters.bonds": {"MOST_LEVELS": (0, 64)},
    "gramc.mcmc.clusters.embedding": {"MOST_CENTRED": (0, 2**24), "MOST_TRANSPOSED": (2, 32)},
    "gramc.mcmc.clusters.move": {"WORK_A_THREAD": (1, HUGE)},
    "gramc.mcmc.clusters.sweep": {"MOST_PATTERNS": (2, 2**12)},
    "gramc.mcmc.states": {"BYTES_OF_LOOKS": (1, 2**24), "MOST_DISTANCES": (1, 2**10)},
    "gramc.mcmc.window": {"SITES_A_BATCH": (1, 2**26)},
    "gramc.mcmc.totals.counting": {"MOST_CHOICES": (2, 2**10), "MOST_TABLES": (1, 16)},
    "gramc.mcmc.totals.tables": {"MOST_CHOICES": (2, 2**18), "MOST_ENTRIES": (64, 2**28)},
    "gramc.mcmc.gibbs.move": {"MOST_SWEEPS_A_CALL": (7, HUGE)},
    "gramc.mcmc.gibbs.coupling": {"LARGEST_MATRIX": (0, HUGE)},
    "gramc.mcmc.gibbs.layout": {"SLAB": (2**9, HUGE)},
    "gramc.mcmc.gibbs.threads": {
        "TILES_A_THREAD": (1, HUGE),
        "UPDATES_A_THREAD": (2**10, HUGE),
        "GROUP_SITES": (2**10, 2**22),
    },
    "gramc.mcmc.symmetry": {"MOST_SWAPPED": (2, HUGE)},
    "gramc.mcmc.tasks": {"SITES_DRAWN_AT_ONCE": (2**12, 2**24)},
    # Searches
    "gramc.optimise.annealing": {"SITES_IN_ALL": (1, 2**16)},
    "gramc.optimise.discrete": {"TINY": (0, HUGE), "SWEEPS_A_CUT": (0, HUGE)},
    # Real fields
    "gramc.graph.reals.stencils": {"SITES_A_TILE": (16, HUGE)},
    "gramc.mcmc.reals.cells": {"MOST_JOINED": (1, 6)},
    "gramc.mcmc.reals.wells": {"MOST_CORRELATED": (1, 2**10)},
    "gramc.solvers.real_moves": {"FEW_SYMBOLS": (1, HUGE)},
    "gramc.operators.bands": {"_SHORTEST_BAND": (16, HUGE)},
    "gramc.operators.convolution": {
        "_TAPS_OF_A_TRANSFORM": (0, HUGE),
        "_WORK_FOR_A_TRANSFORM": (0, HUGE),
        "_ALIGNED_FROM": (1, HUGE),
    },
    "gramc.operators.matrix": {"FEWEST_COLUMNS_TO_SPLIT": (2**10, HUGE)},
    "gramc.optimise.svrg": {"FEWEST_SITES": (2**12, HUGE), "FEWEST_OF_A_TRIAL": (1, HUGE)},
    "gramc.backend.pieces": {"SITES_A_PIECE": (64, HUGE)},
    "gramc.operators.ray_tables": {"RAYS_A_PIECE": (64, 2**20)},
    "gramc.operators.rays": {"MOST_RAYS_IN_TABLES": (0, HUGE), "MOST_VOXELS_IN_DOUBLE": (0, HUGE)},
    "gramc.operators.shifts": {"_WORK_FOR_A_THREAD": (100, HUGE)},
    "gramc.optimise.inverse_hessian": {"_TILE": (64, 2**20), "_LOADS_A_THREAD": (2**8, HUGE)},
    "gramc.optimise.linear.multigrid": {"COARSEST": (2, HUGE)},
    "gramc.optimise.linear.system": {
        "WIDEST_BAND": (0, HUGE),
        "CHEAP_BAND": (0, HUGE),
        "MOST_IN_FULL": (0, HUGE),
        "MOST_FILLED": (0, HUGE),
    },
    "gramc.solvers.label_search": {"FRUITLESS_SITES": (2**8, HUGE)},
    # The compiler
    "gramc_compiler.automata.minimise": {"NUMPY_ROUNDS": (1, HUGE)},
    "gramc_compiler.automata.perron": {"LARGEST_DENSE": (3, 2**11)},
    "gramc_compiler.automata.resolve": {"LONGEST_SPELT": (0, 2**12)},
    "gramc_compiler.codegen.printer": {
        "LONGEST_PART": (0, 2**10),
        "LARGEST_MULTIPLIED_OUT": (1, 2**8),
    },
    "gramc_compiler.codegen.sites.colour": {"MOST_SEARCHED": (0, 2**7)},
    "gramc_compiler.codegen.sites.emit.bits": {"FEWEST_LEVELS": (0, 64)},
    "gramc_compiler.codegen.sites.emit.sweep": {"LARGEST_ON_STACK": (0, 2**16)},
    "gramc_compiler.codegen.sites.emit.update": {
        "MOST_SPECIALISED": (1, 64),
        "MOST_PERMUTED": (1, 32),
    },
    "gramc_compiler.codegen.sites.gaps": {"MOST_GAPS": (4, 2**8), "MOST_NEIGHBOURS": (4, 8)},
    "gramc_compiler.codegen.sites.hoist": {
        "IN_REGISTERS": (2, 2**8),
        "LARGEST_TABLE": (16, 2**20),
        "COST_OF_A_GATHER": (0, HUGE),
    },
    "gramc_compiler.codegen.stencils.planner": {"MOST_FACTORS": (1, 64), "MOST_AVERAGED": (2, 64)},
    "gramc_compiler.ir.functions": {"_TABULATED_COUNTS": (3, 2**16)},
    "gramc_compiler.lower.follows": {"MOST_WORDS": (1, 2**12)},
}

# Large powers of two that are no such thresholds: limits past which a run is refused or gives up,
# budgets of effort, and facts of arithmetic.
OTHERS = {
    "MOST_TABULATED",
    *("ARCS_AT_LAST", "ARCS_FOR_A_BLOCK", "ENOUGH_SOLUTIONS", "FIRST_DECISIONS", "KEY_ROOM"),
    *("LARGEST_INTEGER", "LONGEST_BATCH", "MOST_ARCS", "MOST_AVERAGED", "MOST_CELLS"),
    *("MOST_DECISIONS", "MOST_ENTRIES", "MOST_ROWS", "MOST_SOLUTIONS", "MOST_SWEEPS"),
    *("MOST_SYLLABLES", "MOST_TABLE_BYTES", "NUMBERS_IN_MANY", "NUMBERS_IN_MORE"),
    *("SAMPLED_A_POINT", "SHARED_BYTES", "SITES_IN_ALL", "TALLIES_IN_INT32", "TALLY_UNIT"),
    *("QUICKLY_TEMPERED", "SITES_A_RUNG", "TRIAL"),
    *("UPDATES", "UPDATES_FOR_PRECISION", "WORD"),
    *("LARGEST_MESSAGE", "MOST_TABULATED", "MOST_WORK", "WORK_AT_ONCE"),
    *("NUMBERS_DRAWN", "NUMBERS_TRIED", "MOST_WORK_A_PRIME"),
    *("LONGEST_TRIAL", "MOST_TEMPERED", "SITES_A_STRAY", "TRIALS", "VALUES_IN_DESCENTS"),
    *("MOST_BITS", "SITES_AT_ONCE", "SITES_FOR_A_GRADIENT", "WORK_FOR_EVIDENCE"),
    *("SITES_IN_VAIN", "MOST_SITES", "MOST_KEPT", "LARGEST_INDEX", "MOST_SURVEYED", "CHUNK_SITES"),
    *(
        "_ENDLESS",
        "_WHOLE_GAUSSIAN",
        "SEARCH_WORK",
        "WORK_FOR_A_PROOF",
        "MOST_WEIGHTS",
        "most_work",
    ),
}

# Packages that no model of the oracle's reaches.
UNREACHED = {"cli", "cuda", "demos", "explain", "io", "learn", "links", "pictures", "visual"}
