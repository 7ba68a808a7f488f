"""The real tables that no method is tuned on."""

from benchmarks import tables
from benchmarks.real_fits import register

register(tables.RESERVED, "Reserved tables")
