"""Regular grammars in; minimal automata, capacities, maxent chains and codes out."""
