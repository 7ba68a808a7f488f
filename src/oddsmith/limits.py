"""Stated limits. Input past them is refused before memory is spent."""

MOST_CLASSES = 20_000
MOST_PAIRED_CLASSES = 3_000  # For a table of every class against every other.
MOST_FRACTIONAL_CLASSES = 10
MOST_LEVELS = 50_000  # Of one category.
MOST_TABLE_TERMS = 200_000
MOST_FILLED_TERMS = 250  # With more, a gap takes the mean. Files and exports grow as the square.
MOST_ARRAY_TERMS = 20_000_000
MOST_UNPACKED_BYTES = 16 << 30  # Of a compressed file, or 100 times its size if that is more.
MOST_TIGHTLY_PACKED_BYTES = 1 << 30  # Of one that unpacks to over 1,000 times its size.
MOST_SPARSE_SHEET_CELLS = 10_000_000  # In the rectangle of a sheet that is nearly empty.
MOST_FIELD_CHARACTERS = 1 << 24
MOST_MODEL_BYTES = 1 << 30
MOST_MODEL_VALUES = 20_000_000  # Parsed JSON takes many times the memory of its text.
MOST_FORMULA_CHARACTERS = 100_000
MOST_FORMULA_TERMS = 5_000  # From interactions and transforms, which are held as dense columns.
MOST_EXPANDED_TERMS = 10_000  # Of one product or power, before any are subtracted or left out.
MOST_FORMULA_PAIRS = 500_000  # Of terms that are multiplied, in all of a formula.
MOST_SET_CELLS = 50_000_000  # Of a matched set's recursion: 45,000 rows, if half are events.
MOST_DEGREE = 10
MOST_KNOTS = 100
MOST_IMPUTATIONS = 1_000
MOST_IMPUTED_TERMS = 1_000
MOST_IMPUTED_CELLS = 50_000_000  # Cases × terms. The sampler holds several dense copies.
MOST_ADDITIVE_COLUMNS = 5_000
MOST_PAIRS = 200  # Of an additive model.

# A batch of fewer rows, and no more values, is scored without compiling.
SMALL_BATCH_ROWS = 200
SMALL_BATCH_CELLS = 1 << 17
