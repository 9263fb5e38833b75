"""The site kernels on an NVIDIA GPU, through numba-cuda. Only this file imports without it."""

import importlib.util

import numba

from gramc_compiler.errors import DataError

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
_COMMAND = '`pip install "numba-cuda[cu13]" "numpy<2.5"`'
_OLDEST_FOR_CUDA_13 = (7, 5)
_INSTALL = f"Install it with {_COMMAND}, or leave out `device`."


def require_gpu() -> None:
    """Says what is missing, unless kernels can run on a GPU or in numba's simulator."""
    if SIMULATED:
        return
    if importlib.util.find_spec("numba_cuda") is None:
        raise DataError(f"device=cuda needs numba-cuda, which is not installed. {_INSTALL}")
    try:
        from numba import cuda

        found = cuda.is_available()
    except (ImportError, AttributeError, OSError) as error:  # as beside a numpy that is too new
        raise DataError(
            f"device=cuda needs numba-cuda, which fails to load ({error}). {_INSTALL}"
        ) from error
    if not found:
        raise DataError(
            "device=cuda needs an NVIDIA GPU, its driver and CUDA's compiler, and numba-cuda does "
            f"not find them all. `nvidia-smi` shows the first two, and {_COMMAND} "
            "brings the third. Leave out `device` to run on the CPU."
        )
    _require_support(cuda.get_current_device().compute_capability, cuda.runtime.get_version()[0])


def _require_support(capability: tuple[int, int], toolkit: int) -> None:
    if toolkit >= 13 and capability < _OLDEST_FOR_CUDA_13:
        raise DataError(
            "this GPU has compute capability {}.{}, and CUDA 13 compiles only for {}.{} and above. "
            "Use CUDA 12, by {} in a new environment, or leave out `device`.".format(
                *capability, *_OLDEST_FOR_CUDA_13, _COMMAND.replace("cu13", "cu12")
            )
        )
