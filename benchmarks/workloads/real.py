"""The real tables that methods may be tuned on."""

from benchmarks import tables
from benchmarks.real_fits import register

register(tables.CORE | tables.FURTHER, "Real tables")
