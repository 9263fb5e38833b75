"""The source of a site update, in the few spellings that differ between a CPU and a GPU."""

from gramc_compiler.codegen.code import CodeWriter
from gramc_compiler.codegen.printer import plain_real


class UpdateWriter(CodeWriter):
    """A writer for one device: "cpu", where values are vectors, or "cuda", where scalars."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.on_gpu = device == "cuda"

    def real(self, value: float) -> str:
        """A constant. It takes the type of a vector beside it, but would widen a scalar."""
        return f"Real({float(value)!r})" if self.on_gpu else plain_real(float(value))

    def reals(self, count: int) -> str:
        """A new array, private to one update."""
        if self.on_gpu:
            return f"cuda.local.array({count}, Real)"
        return f"scratch(cast(0, Real), {count})"
