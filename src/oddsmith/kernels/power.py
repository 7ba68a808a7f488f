"""The sums from which a power transform is chosen."""

import numpy as np

from oddsmith.kernels.compiled import reduction
from oddsmith.typedefs import Floats, Indices


@reduction
def add_power_sums(
    values: Floats, logs: Floats, weight: Floats, starts: Indices, out: Floats
) -> None:
    """For each run of positive values a, add Σw·z to out[run, 0] and Σw·z² to out[run, 1].

    z is log a, and then a to the powers 1/8, 2/8, …, 7/8, which need only square roots.
    """
    for run in range(len(starts) - 1):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = q0 = q4 = q5 = q6 = q7 = 0.0
        for i in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            w, z0, z4 = weight[i], logs[i], np.sqrt(values[i])
            z2 = np.sqrt(z4)
            z1 = np.sqrt(z2)
            z3, z5, z6 = z1 * z2, z1 * z4, z2 * z4
            z7 = z3 * z4
            s0, s1, s2, s3 = s0 + w * z0, s1 + w * z1, s2 + w * z2, s3 + w * z3
            s4, s5, s6, s7 = s4 + w * z4, s5 + w * z5, s6 + w * z6, s7 + w * z7
            q0, q4, q5 = q0 + w * z0 * z0, q4 + w * z4 * z4, q5 + w * z5 * z5
            q6, q7 = q6 + w * z6 * z6, q7 + w * z7 * z7
        sums, squares = (s0, s1, s2, s3, s4, s5, s6, s7), (q0, s2, s4, s6, q4, q5, q6, q7)
        for power in range(8):
            out[run, 0, power] += sums[power]
            out[run, 1, power] += squares[power]
