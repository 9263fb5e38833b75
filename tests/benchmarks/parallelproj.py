"""parallelproj's C library, as a peer of `rays`. PARALLELPROJ_C_LIB names it, as it does for
parallelproj's own Python package; conda-forge has it as `libparallelproj`."""

import ctypes
import os
from ctypes import c_float, c_longlong, c_ubyte
from ctypes.util import find_library

import numpy as np

from gramc.operators.profiles import SIGMA_PER_FWHM
from gramc.operators.rays import SIGMAS

LIBRARY = os.environ.get("PARALLELPROJ_C_LIB") or find_library("parallelproj_c")


class Peer:
    """The same projector, on one thread. Its times come in bins, here of a tenth of the width."""

    def __init__(self, shape, start, end, voxel, tof=None, tof_fwhm=None, sigmas=SIGMAS):
        self.library = ctypes.CDLL(LIBRARY)
        self.library.omp_set_num_threads(1)
        voxel = np.broadcast_to(voxel, 3)
        arrays = start, end, -(np.array(shape) - 1) / 2 * voxel, voxel
        self.start, self.end, self.origin, self.voxel = (
            np.ascontiguousarray(each, np.float32) for each in arrays
        )
        self.shape, self.timing, self.scale = np.array(shape, np.int32), (), 1.0
        if tof is not None:
            self.scale, sigma = tof_fwhm / 10, np.array([tof_fwhm * SIGMA_PER_FWHM], np.float32)
            bins = np.round(tof / self.scale).astype(np.int16)
            offset, same = np.zeros(1, np.float32), c_ubyte(0)
            self.timing = c_float(self.scale), sigma, offset, c_float(sigmas), bins, same, same

    def _call(self, way, volume, values):
        function = getattr(self.library, f"joseph3d_{way}" + "_tof_lm" * bool(self.timing))
        arguments = self.start, self.end, volume, self.origin, self.voxel, values
        arguments += c_longlong(len(values)), self.shape, *self.timing
        function(*(each.ctypes if isinstance(each, np.ndarray) else each for each in arguments))

    def forward(self, volume):
        self._call("fwd", np.float32(volume), found := np.zeros(len(self.start), np.float32))
        return found / self.scale

    def adjoint(self, values):
        self._call("back", found := np.zeros(self.shape, np.float32), np.float32(values))
        return found / self.scale
