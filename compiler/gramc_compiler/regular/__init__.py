"""Regular grammars to minimal automata, and what follows from them."""
