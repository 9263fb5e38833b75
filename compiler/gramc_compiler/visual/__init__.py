"""Visual grammars: from rules that draw dots to the energies and equations that group them."""
