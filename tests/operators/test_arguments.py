import numpy as np
import pytest
from scipy import sparse

from gramc.operators import make_operator
from gramc_compiler.errors import DataError
from gramc_compiler.operators import OPERATORS

IMAGE, SINOGRAM, TIMED = (4, 5), (3, 7), (3, 7, 2)


@pytest.mark.parametrize(
    ("name", "arguments", "result_shape", "message"),
    [
        ("radon", {"angles": [0, 1]}, SINOGRAM, r"`angles` .* each of 3 views, not \[2\]"),
        ("radon", {"offsets": np.ones((7, 1))}, SINOGRAM, "`offsets` .* each of 7 bins"),
        ("radon", {"angles": [0, np.nan, 1]}, SINOGRAM, r"`angles` .* nan at \[1\]"),
        ("radon", {"pixel": 0}, SINOGRAM, "`pixel` .* more than 0, not 0"),
        ("radon", {"width": -1}, SINOGRAM, "`width` .* more than 0"),
        ("radon", {"width": [1, 2]}, SINOGRAM, "`width` .* one number"),
        ("radon", {"fwhm": np.inf}, SINOGRAM, "`fwhm` .* finite"),
        ("radon", {"fwhm": 1e200}, SINOGRAM, "`fwhm` .* limit"),
        ("radon", {"sigma": 1}, SINOGRAM, "no argument `sigma`"),
        ("radon", {}, TIMED, r"into \[view, bin\], not \[3, 7, 2\]"),
        ("radon", {}, (0, 7), "no empty axis"),
        ("tof_radon", {"tof_width": 1}, TIMED, "needs `tof_fwhm`"),
        ("tof_radon", {"tof_width": 0, "tof_fwhm": 1}, TIMED, "`tof_width` .* more than 0"),
        ("blur", {"fwhm": -1}, IMAGE, "`fwhm` .* 0 or more"),
        ("blur", {"fwhm": "wide"}, IMAGE, "`fwhm` .* not text"),
        ("blur", {"fwhm": 1}, (5, 4), r"into \[4, 5\], not \[5, 4\]"),
        ("convolve", {"kernel": np.ones((3, 3, 3))}, IMAGE, "`kernel` .* one or two axes"),
        ("linear", {"A": np.ones((20, 21))}, SINOGRAM, r"\[20, 21\], but must have \[21, 20\]"),
        ("linear", {"A": sparse.eye(20) * np.nan}, IMAGE, "`A` .* finite"),
        ("linear", {"A": sparse.eye(20) * 1j}, IMAGE, "`A` .* real numbers"),
        ("zero_crossing", {"along": 0}, IMAGE, "not linear"),
    ],
)
def test_the_cause_is_named(name, arguments, result_shape, message):
    with pytest.raises(DataError, match=message):
        make_operator(name, arguments, IMAGE, result_shape)


def test_an_operand_of_another_shape_is_refused():
    with pytest.raises(DataError, match=r"\[4, 5\], not \[5, 4\]"):
        make_operator("radon", {}, IMAGE, SINOGRAM).forward(np.ones((5, 4)))


def test_the_axes_of_each_result():
    same = dict.fromkeys(["blur", "convolve", "radon", "zero_crossing"], 3)
    wanted = {**same, "tof_radon": 4, "linear": None, "sum": None, "mean": None}
    assert {name: OPERATORS[name].result_axes(3) for name in wanted} == wanted
