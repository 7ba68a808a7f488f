"""The summary of a logistic fit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsmith.document.cells import defused
from oddsmith.document.formats import interval_headers
from oddsmith.document.results import Result, plain
from oddsmith.document.tree import Document, Node, Notes, TitledTable
from oddsmith.errors import ParameterError
from oddsmith.forks import require_polars
from oddsmith.glm import LogisticFit
from oddsmith.inference.logistic import wording
from oddsmith.inference.logistic.collinearity import variance_inflation
from oddsmith.inference.logistic.comparisons import CurveTerms, curve_comparisons, curve_tables
from oddsmith.inference.logistic.covariance import CoefCovariance, Errors
from oddsmith.inference.logistic.covariates import Covariates
from oddsmith.inference.logistic.design_notes import design_notes
from oddsmith.inference.logistic.estimates import CUTPOINTS, FORMATS, odds_units, without_bases
from oddsmith.inference.logistic.fitted import Fitted
from oddsmith.inference.logistic.joint_tests import printed_tests, variable_tests
from oddsmith.inference.logistic.notes import closing_notes, reading_notes, title
from oddsmith.inference.logistic.odds_ratios import OddsRatios
from oddsmith.inference.logistic.proportional_odds import cutpoint_table, score_tests, why_untested
from oddsmith.inference.logistic.term_table import covariance_table
from oddsmith.inference.notes import Note, quotable
from oddsmith.io.inputs import Inputs
from oddsmith.models.model import Model
from oddsmith.typedefs import Data, Label, Vector

if TYPE_CHECKING:
    from oddsmith.inference.logistic.odds_table import OddsTable


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """Inference on a logistic fit. It prints as text and, in a notebook, as HTML.

    Attributes
    ----------
    terms : polars.DataFrame
        `term`, `estimate`, `std_error`, `z`, `p_value`, `low`, `high`, `odds_ratio`,
        `odds_ratio_low` and `odds_ratio_high`, all per unit of the term. With more than two
        classes also `class`, each against the first. After multiple imputation also
        `missing_information`, the fraction that the gaps cost. What does not exist is null,
        as are the odds ratios of the terms of a spline or polynomial: see `curve`.
    fit : mapping
        `n_obs`, `df_residual`, `loglik`, `deviance`, `null_deviance`, `aic`, `bic` and McFadden's
        `pseudo_r2`; for Firth's method also `penalized_loglik`. With trials they are those of the
        table's rows, with `n_trials` and Pearson's `dispersion`. A conditional model adds
        `null_loglik` and `n_groups`.
    level : float
    interval : {"wald", "profile", "satterthwaite"}
    weight_kind : {"frequency", "sampling"} or None
        What the weights were taken as. None if there are none, or nothing depended on it.

    Examples
    --------
    >>> birds = "examples/penguins.csv"
    >>> summary = LogisticRegression().fit(birds, "sex").summary(birds)
    >>> clear = summary.terms.filter(pl.col("p_value") < 0.05)
    >>> effects = summary.effects()
    """

    terms: pl.DataFrame
    fit: Mapping[str, float]
    level: float
    interval: str
    _fitted: Fitted
    _covariance: CoefCovariance | None

    @property
    def model(self) -> Model[LogisticFit]:
        return self._fitted.model

    @property
    def title(self) -> str:
        return title(self.model)

    @property
    def event(self) -> Label | None:
        """The class that the estimates speak of; None with more than two."""
        model = self.model
        return model.event_label if len(model.classes) == 2 else None

    @property
    def weight_kind(self) -> str | None:
        kind = self._fitted.weight_kind
        return kind if self._fitted.data.counts.weighted and kind != "ambiguous" else None

    @property
    def errors(self) -> Errors | None:
        """Where the errors come from: "model", "robust", "cluster", "design", "stratified" or
        "stratified_cluster"."""
        return self._covariance.kind if self._covariance else None

    @property
    def error_note(self) -> str:
        """The same in sentences, with the kind of intervals and p-values."""
        return " ".join(wording.error_notes(self._fitted, self._covariance, self.interval))

    @property
    def notes(self) -> list[str]:
        """Sentences on the event, the base levels, what was done to the data, and the method."""
        return [*self._opening, *self._closing]

    @cached_property
    def units(self) -> dict[str, float]:
        """The step per which an odds ratio is printed, for the terms where that is not 1."""
        return odds_units(self.model, self._fitted.problem.bounds)

    def tests(self) -> pl.DataFrame:
        """Test each column, and each interaction, by refitting without every term that holds it.

        Under Firth's method both fits keep the full model's penalty. With sampling weights, and
        with robust or clustered errors, the likelihood is not trusted, so the tests are Wald's.

        Returns
        -------
        polars.DataFrame
            `variable`, `df`, `statistic` (chi-square), `p_value`, and the kind of `test`.
        """
        return variable_tests(self._fitted, self._needed("tests"))

    @property
    def covariance(self) -> pl.DataFrame:
        """That of the estimates: a row and a column for each row of `terms`, in that order."""
        return covariance_table(self._fitted, self._needed("a covariance"), self.terms)

    @cached_property
    def ratios(self) -> OddsRatios:
        """What gives the odds ratios between rows, for tables and plots."""
        require_polars("A table of odds ratios or effects")
        fitted = self._fitted
        given = (
            fitted.raw_rows
            if fitted.fit.imputed is None
            else Fitted.raw_rows_of(fitted, fitted.inputs)
        )
        known = Covariates(self.model.encoding.schema, given)
        return OddsRatios(fitted, self._covariance, self.level, self.interval, known)

    @cached_property
    def curves(self) -> pl.DataFrame:
        """The log odds ratios that are printed for splines and polynomials."""
        if not CurveTerms.of(self.model.encoding.schema).columns:
            return pl.DataFrame()
        return self.ratios.of(curve_comparisons(self.ratios.known))

    def contrast(self, a: Mapping[str, object], b: Mapping[str, object]) -> Mapping[Any, Any]:
        """The odds ratio of one row against another.

        Parameters
        ----------
        a, b : mapping
            From columns to values. A column that is left out is typical: at its commonest level,
            the commoner of its two values, or its mean.

        Returns
        -------
        mapping
            `odds_ratio`, `low`, `high`, `p_value`, `log_odds_ratio` and `log_std_error`. Of a
            multinomial model, one such mapping for each class, against the first.

        Examples
        --------
        >>> birds = "examples/penguins.csv"
        >>> model = LogisticRegression(formula="poly(body_mass_g, 2)").fit(birds, "sex")
        >>> summary = model.summary(birds)
        >>> summary.contrast({"body_mass_g": 5000}, {"body_mass_g": 3500})["low"] > 1
        True
        """
        return self.ratios.contrast(a, b)

    def curve(
        self,
        column: str | int,
        values: Iterable[object] | None = None,
        *,
        reference: object = None,
        at: Mapping[str, object] | None = None,
    ) -> pl.DataFrame:
        """The odds ratio along a column, against one of its values, with a pointwise band.

        Parameters
        ----------
        column : name or position
        values : sequence, optional
            By default its levels, or its 5th, 25th, 50th, 75th and 95th percentiles, rounded.
        reference : value, optional
            By default its base level, or its median.
        at : mapping, optional
            A value, or several, for the columns that it interacts with. By default each of their
            levels, or their median.

        Returns
        -------
        polars.DataFrame
            Those columns, `value`, and the keys of `contrast`; if multinomial, also `class`.
        """
        return self.ratios.curve(column, values, reference, at)

    def effects(
        self,
        scale: str = "difference",
        by: Vector | int | None = None,
        at: Mapping[str, object] | None = None,
    ) -> pl.DataFrame:
        """Average marginal effects on the probability of the event, or of each class.

        Each raw variable is changed in every row and its terms are rebuilt. A level is compared
        with the base, a two-valued number changes from its low to its high value, and any other
        number gives its derivative.

        Parameters
        ----------
        scale : {"difference", "ratio"}, default="difference"
            Of the standardised risks. A ratio's `std_error` and `z` are those of its logarithm,
            and a number's ratio is per unit.
        by : column name or vector, optional
            Average over each group's own rows. The column need not be a feature.
        at : mapping, optional
            From columns to a value, or several, to which they are first set in every row.

        Returns
        -------
        polars.DataFrame
            The columns of `by` and `at`, `variable`, `term`, `contrast`, `estimate`, `std_error`,
            `z`, `p_value`, `low` and `high`, by the delta method. With more than two classes also
            `class`.
        """
        from oddsmith.inference.logistic.effects import marginal_effects

        return marginal_effects(self.ratios, scale, by, at)

    def risks(
        self,
        column: str | int,
        values: Iterable[object] | None = None,
        *,
        by: Vector | int | None = None,
        at: Mapping[str, object] | None = None,
    ) -> pl.DataFrame:
        """Standardised risks: the mean probability with a column set to one value in every row.

        Parameters
        ----------
        column, values
            As in `curve`.
        by, at
            As in `effects`.

        Returns
        -------
        polars.DataFrame
            The columns of `by` and `at`, `variable`, `value`, `estimate`, `std_error`, `low` and
            `high`, by the delta method. With more than two classes also `class`.
        """
        from oddsmith.inference.logistic.effects import risks

        return risks(self.ratios, column, values, by, at)

    def table(
        self, per: Mapping[str, float] | None = None, *, at: Mapping[str, object] | None = None
    ) -> "OddsTable":
        """The table for a paper: events / n, and crude and adjusted odds ratios, level by level.

        Parameters
        ----------
        per : mapping, optional
            From numeric columns to the units of their odds ratios, as in {"age": 10}.
        at : mapping, optional
            From columns to values: those of a curve, with the reference first, or those at which
            the odds ratios of the column's partners in interactions are given.

        Returns
        -------
        polars.DataFrame
            Of text. It prints whole, with notes, and has `to_markdown`, `to_html` and `to_csv`.

        Examples
        --------
        >>> birds = "examples/penguins.csv"
        >>> model = LogisticRegression(formula="species + body_mass_g").fit(birds, "sex")
        >>> text = model.summary(birds).table(per={"body_mass_g": 500}).to_markdown()
        """
        from oddsmith.inference.logistic.odds_table import odds_table

        notes = [wording.rows_sentence(self._fitted)]
        notes += closing_notes(self.model, notes, *self._last_notes)
        return odds_table(self.ratios, self.units, per, at, self.title, notes)

    def predict_interval(self, X: Data, *, offset: Vector | None = None) -> pl.DataFrame:
        """The probability of the event in each row of `X`, with its confidence interval.

        Parameters
        ----------
        X : array, table or path
        offset : vector or column name, optional

        Returns
        -------
        polars.DataFrame
            `probability`, `low`, `high`, and the log-odds `link` with `link_std_error`. With more
            than two classes there is a row for each `row` and `class`.
        """
        from oddsmith.inference.logistic import per_row

        errors = self._needed("intervals")
        rows = self.model.rows(Inputs(X, offset=offset), self._fitted.threads)
        return per_row.prediction_intervals(self._fitted, errors, rows, self.level)

    def diagnostics(self) -> pl.DataFrame:
        """How unusual and how influential each training row is.

        Returns
        -------
        polars.DataFrame
            `row` (its position in the data), `probability` (of the event or, with more than two
            classes, of the row's own), `leverage`, `pearson_residual`, `deviance_residual`,
            `standardized_residual` and `cooks_distance`.
        """
        from oddsmith.inference.logistic import per_row

        self._needed("diagnostics")
        return per_row.row_diagnostics(self._fitted)

    def vif(self) -> pl.DataFrame:
        """Variance inflation factors, generalised for variables of several terms.

        Returns
        -------
        polars.DataFrame
            `variable`, `df`, `vif` (from the columns alone) and `se_inflation`, its 2·df-th root.
            With two classes also `vif_at_fit`, which weighs each row by p(1 − p).
        """
        return variance_inflation(self._fitted)

    @property
    def document(self) -> Document:
        shown = without_bases(self.terms, self.model)
        how = self.level, self.model.fit.method, self.interval
        terms = TitledTable("Terms", wording.printed_terms(shown, self.units, *how), FORMATS)
        opening, statistics = " ".join(self._opening), wording.fit_sentence(self.fit)
        nodes: list[Node] = [self.title, opening, terms, *curve_tables(self.curves, self.level)]
        if len(tests := self.joint_tests) and tests["p_value"].count():
            nodes.append(
                TitledTable("Joint tests, of all terms that hold a variable", tests, FORMATS)
            )
        if len(self.cutpoints):
            ends = interval_headers(self.level)
            filled = [column for column in self.cutpoints.rename(ends) if column.count()]
            nodes.append(TitledTable(CUTPOINTS, pl.DataFrame(filled)))
        if len(tests := self.proportional_odds):
            nodes.append(TitledTable("Score tests of proportional odds", tests, FORMATS))
        return Document([*nodes, statistics, Notes(self._closing)], quotable(self.model))

    def to_csv(self) -> str:
        """`terms` as CSV text, at full precision. No text in it is a spreadsheet formula.

        Returns
        -------
        str
        """
        require_polars("Writing CSV")
        return defused(self.terms).write_csv()

    def to_dict(self) -> dict[str, Any]:
        """Everything that is printed, at full precision, in values that JSON can hold.

        Returns
        -------
        dict
        """
        errors = self._covariance
        content = {
            "title": self.title,
            "method": self.model.fit.method,
            "event": self.event,
            "level": self.level,
            "interval": errors and self.interval,
            "errors": errors and errors.kind,
            "n_clusters": errors and errors.n_clusters,
            "n_strata": errors and errors.n_strata,
            "df": errors and errors.df,
            "weight_kind": self.weight_kind,
            "terms": self.terms.to_dicts(),
            "curves": self.curves.to_dicts(),
            "tests": self.joint_tests.to_dicts(),
            "fit": self.fit,
            "notes": self.notes,
        }
        if len(self.cutpoints):
            content["cutpoints"] = self.cutpoints.to_dicts()
            content["proportional_odds"] = self.proportional_odds.to_dicts()
        return plain(content)

    @property
    def _opening(self) -> list[str]:
        return [*reading_notes(self.model), wording.rows_sentence(self._fitted)]

    @property
    def _closing(self) -> list[str]:
        last = *self._last_notes, *wording.interaction_notes(self.model.encoding.schema)
        return closing_notes(self.model, self._opening, *last)

    @property
    def _last_notes(self) -> list[str]:
        return [*(note.text for note in self.design_notes), self.error_note]

    @cached_property
    def design_notes(self) -> list[Note]:
        """Those of `notes` that took the rows to find, such as one on overdispersion."""
        return list(design_notes(self._fitted, self._covariance, self.fit, self.proportional_odds))

    @cached_property
    def cutpoints(self) -> pl.DataFrame:
        """Of an ordinal model: `cut`, `estimate`, `std_error`, `low` and `high`. Else empty."""
        if not self.model.fit.family.shares_slopes:
            return pl.DataFrame()
        return cutpoint_table(self._fitted, self._covariance, self.level)

    @cached_property
    def proportional_odds(self) -> pl.DataFrame:
        """Of an ordinal model: score tests that the slopes are the same at every cut, for all terms
        and then each `variable`, with `df`, `statistic` and `p_value`. Else empty."""
        fitted, errors = self._fitted, self._covariance
        if not fitted.fit.family.shares_slopes or errors is None or why_untested(fitted):
            return pl.DataFrame()
        return score_tests(fitted, errors)

    @cached_property
    def joint_tests(self) -> pl.DataFrame:
        """The rows of `tests` that are printed: those of the variables of several terms."""
        return printed_tests(self._fitted, self._covariance) if self._covariance else pl.DataFrame()

    def _needed(self, wanted: str) -> CoefCovariance:
        if self._covariance is None:
            raise ParameterError(
                f"{self._fitted.without_errors} For {wanted}, choose the terms of interest and "
                "fit them with no penalty."
            )
        return self._covariance
