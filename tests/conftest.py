import gc
import os

from hypothesis import HealthCheck, settings

# No deadline: a kernel's first call compiles it.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    if getattr(config.option, "numprocesses", None):
        # The workers fill the cores, and an idle thread of BLAS or OpenMP spins on one.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    """The imported libraries are no garbage, and each search of them takes a third of a second."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
