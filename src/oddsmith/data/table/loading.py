"""A table in memory as rows, for fitting, judging and scoring."""

from dataclasses import dataclass

from oddsmith.data.block import Block
from oddsmith.data.dense import Dense
from oddsmith.data.formula.learn import with_formula
from oddsmith.data.formula.parse import Parsed
from oddsmith.data.given import Given, Roles, TableOptions
from oddsmith.data.table.clean import clean, design_of
from oddsmith.data.table.describe import announce, dropped_notes
from oddsmith.data.table.frames import Table, as_table
from oddsmith.data.table.learn import Survey, TableProfile, learn
from oddsmith.data.table.roles import Cases, refuse_no_rows
from oddsmith.data.table.schema import TableSchema
from oddsmith.data.table.scoring import checked_clean, matched_table, plain_numbers, warn_of_novelty
from oddsmith.notices import warn
from oddsmith.numeric.types import Labels


def training_block(
    given: Given, options: TableOptions, threads: int, classes: Labels | None
) -> tuple[TableSchema, Labels, Roles, Block, Cases]:
    """Learn the schema, the classes and the roles, and encode the rows that are kept."""
    table = as_table(given.X)
    if formula := None if options.formula is None else Parsed.of(table, given, options):
        given, options = formula.given, formula.options
    seen: list[Cases] = []

    def profile_of(survey: Survey) -> TableProfile:
        seen.append(Cases.labelled(table, given, survey.complete))
        return TableProfile.of(seen[-1], survey, threads)

    schema, labels = learn(Survey.of(table, given, options), profile_of)
    cases, known = seen[-1], labels.classes() if classes is None else classes
    assert cases.target is not None
    y = cases.target.codes_in(known, cases.weight)
    if formula:
        schema = with_formula(formula, schema, cases.table, cases.weight)
    x = design_of(schema, clean(schema, cases.table, threads), cases.table, threads)
    if len(known) > 1:
        announce(schema)
    return schema, known, roles_in(table, given), cases.block(x, y), cases


def roles_in(table: Table, given: Given) -> Roles:
    names = (given.y, given.weight, given.offset)
    return Roles(*(table.names[table.position(n)] if isinstance(n, str) else None for n in names))


def labelled_block(
    schema: TableSchema, classes: Labels, given: Given, threads: int, fitted: TableOptions | None
) -> tuple[Block, Cases]:
    """The rows that have a label. Given the options of the fit, they are dropped as they were."""
    table = matched_table(schema, given)
    complete = schema.features if fitted and fitted.missing == "drop" else None
    cases = Cases.labelled(table, given, complete)
    if not (cases.table.n_rows or table.is_part):
        raise refuse_no_rows(cases.without_target, cases.incomplete)
    assert cases.target is not None
    y = cases.target.codes_in(classes, cases.weight)
    cleaned = checked_clean(schema, cases.table, threads)
    if cases.without_target and not fitted:
        warn(_WithoutTarget(cases.without_target))
    warn_of_novelty(schema, cleaned, cases.table, cases.weight, gaps=not fitted)
    return cases.block(design_of(schema, cleaned, cases.table, threads), y), cases


@dataclass(frozen=True)
class _WithoutTarget:
    rows: int

    def __add__(self, other: "_WithoutTarget") -> "_WithoutTarget":
        return _WithoutTarget(self.rows + other.rows)

    def __str__(self) -> str:
        return dropped_notes(self.rows, 0)[0]


def scoring_block(schema: TableSchema, given: Given, threads: int) -> Block:
    """Every row, in order."""
    alone = given.weight is None and given.offset is None and given.group is None
    if alone and (values := plain_numbers(schema, given.X)) is not None:
        return Block(Dense.of(values))
    table = matched_table(schema, given)
    cleaned = checked_clean(schema, table, threads)
    warn_of_novelty(schema, cleaned, table)
    return Cases.unlabelled(table, given).block(design_of(schema, cleaned, table, threads))
