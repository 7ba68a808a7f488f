"""Streamed data gives what the same rows give in memory."""

import gzip

import numpy as np
import polars as pl
import pytest
from parted import MODELS, assert_same_fit, heard, loans
from polars.testing import assert_frame_equal

import oddsmith
from oddsmith import DataFile, GaussianDiscriminantAnalysis, LogisticRegression
from oddsmith.errors import DataError, ParameterError
from oddsmith.io.streaming.passes import DiskStore

LOANS = loans()


@pytest.fixture
def streamed(tmp_path):
    LOANS.write_csv(tmp_path / "loans.csv")
    file = DataFile(tmp_path / "loans.csv", stream=True)
    assert len(file.stream.chunks) > 5
    return file


@pytest.mark.parametrize("name", MODELS)
def test_every_model_agrees(streamed, name):
    assert_same_fit(MODELS[name], streamed, LOANS, sample_weight="count")


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_pattern_with_empty_and_reordered_parts(tmp_path, kind, stream):
    parts = [LOANS[:0], LOANS[:300], LOANS[:0], LOANS[300:].select(reversed(LOANS.columns))]
    for number, part in zip([1, 2, 3, 10], parts, strict=True):
        getattr(part, f"write_{kind}")(tmp_path / f"part{number}.{kind}")
    pattern = DataFile(tmp_path / f"part*.{kind}", stream=stream)
    model, _ = assert_same_fit(LogisticRegression, pattern, LOANS)
    assert heard(model.predict, pattern)[0].tolist() == heard(model.predict, LOANS)[0].tolist()


@pytest.mark.parametrize("memory", ["1kB", "1GB"])
def test_a_lazy_frame(monkeypatch, memory):
    monkeypatch.setenv("ODDSMITH_MEMORY", memory)
    adults = pl.col("age") > 25
    assert_same_fit(LogisticRegression, LOANS.lazy().filter(adults), LOANS.filter(adults))


def test_vectors_are_cut_to_the_chunks(streamed):
    y, weight = (LOANS["age"] % 3).to_numpy(), LOANS["count"].to_list()
    assert_same_fit(lambda: LogisticRegression(C=0.1), streamed, LOANS, y, sample_weight=weight)
    for wrong in (y[:500], np.r_[y, 0]):
        with pytest.raises(DataError, match=f"X has 1,200 rows but y has {len(wrong):,}"):
            LogisticRegression().fit(streamed, wrong)


def test_summary_with_clusters_offset_and_dropped_rows(streamed):
    models = assert_same_fit(LogisticRegression, streamed, LOANS, offset="count")
    ours, theirs = (
        model.summary(X, cluster="branch")
        for model, X in zip(models, (streamed, LOANS), strict=True)
    )
    for table in (lambda s: s.terms, lambda s: s.diagnostics(), lambda s: s.tests()):
        assert_frame_equal(table(ours), table(theirs), abs_tol=1e-7)


def test_separation_is_found(tmp_path):
    rare = (pl.col("status") == "bad") & (pl.int_range(pl.len()) % 150 == 0)
    frame = LOANS.with_columns(flagged=rare.fill_null(False).cast(pl.Int8))
    frame.write_parquet(tmp_path / "a.parquet")
    file = DataFile(tmp_path / "a.parquet", stream=True)
    assert assert_same_fit(LogisticRegression, file, frame)[0].separated_terms_ == ["flagged"]


def test_scoring_warns_once_with_total_counts(streamed):
    known = LOANS.drop_nulls().filter(pl.col("region") != "north")
    rule = LogisticRegression().fit(known, "status").decide(costs={"bad": 4})
    (ours, our_warnings), (theirs, their_warnings) = (
        heard(oddsmith.evaluate, rule, X) for X in (streamed, LOANS)
    )
    assert sorted(our_warnings) == sorted(their_warnings)
    assert len(our_warnings) == 2
    assert ours.metrics == pytest.approx(theirs.metrics, rel=1e-4)
    assert heard(rule.predict, streamed)[1] == heard(rule.predict, LOANS)[1]
    assert_frame_equal(rule.estimator_.flags(streamed), rule.estimator_.flags(LOANS))


def test_long_data_takes_few_passes_and_gda_one(tmp_path, monkeypatch):
    from oddsmith.io.streaming import files

    monkeypatch.setattr(files, "CHUNK_CELLS", 1 << 18)
    frame = loans(100_000).drop_nulls()
    frame.write_parquet(tmp_path / "a.parquet")
    passes, begin = [], DiskStore._begin
    monkeypatch.setattr(DiskStore, "_begin", lambda store: passes.append(1) or begin(store))
    file = DataFile(tmp_path / "a.parquet", stream=True)
    assert_same_fit(GaussianDiscriminantAnalysis, file, frame)
    assert len(passes) == 1 + 1  # The second draws the sample for the model's profile.
    ours = LogisticRegression().fit(file, "status")
    assert len(passes) - 2 <= 8 + 2  # The last two are the acceptance check and the profile.
    exact = LogisticRegression(tol=1e-8).fit(frame, "status")
    errors = exact.summary(frame).terms["std_error"].to_numpy()[1:]
    assert np.abs((ours.coef_ - exact.coef_) / errors).max() < 1e-3


def test_threads_do_not_change_the_result(streamed):
    one, two = (heard(LogisticRegression(n_jobs=n).fit, streamed, "status")[0] for n in (1, 2))
    assert np.array_equal(one.coef_, two.coef_)


def test_what_cannot_stream_is_refused_by_name(streamed):
    with pytest.raises(ParameterError, match=r"`bs\(age, df=4\)` learns from all rows"):
        LogisticRegression(formula="bs(age, df=4)").fit(streamed, "status")
    with pytest.raises(DataError, match=r"loans.csv` is streamed.*stream=False"):
        oddsmith.compare(streamed, "status", cv=[([0], [1])])


def _last_row(frame, name, text):
    last = pl.int_range(pl.len()) >= pl.len() - 40
    return frame.with_columns(pl.when(last).then(pl.lit(text)).otherwise(name).alias(name))


def _csv(frame, **options):
    return frame.write_csv(**options).encode()


_NOTES = LOANS.with_columns(region='a "b",\n\n' + pl.col("region"))
_NUMBERED = LOANS.with_columns(status=pl.col("status").replace({"bad": "01", "good": "02"}))
SPELLINGS = {
    "gzip": gzip.compress(_csv(LOANS)),
    "quoted newlines": _csv(_NOTES),
    "windows": _csv(_NOTES, line_terminator="\r\n", include_bom=True),
    "old mac": _csv(LOANS, line_terminator="\r"),
    "stray quotes": _csv(_NOTES).replace(b",bad", b',5" bad'),
    "european": _csv(LOANS, separator=";", decimal_comma=True, null_value="NA"),
    "utf-16": _csv(LOANS, separator="\t").decode().encode("utf-16"),
    "late latin-1": _csv(_last_row(LOANS, "region", "Genève à côté")).decode().encode("cp1252"),
    "title and footnote": b"Loans\n\n" + _csv(LOANS) + b"\nSource: simulated\n",
    "total": _csv(LOANS) + b",,Total,,1800,\n",
    "trailing separator": _csv(LOANS).replace(b"\n", b",\n"),
    "late text": _csv(_last_row(LOANS.cast({"branch": pl.String}), "branch", "12+")),
    "late text label": _csv(_last_row(_NUMBERED, "status", "other")),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_text_as_people_save_it(tmp_path, monkeypatch, name):
    path = tmp_path / "loans.csv"
    path.write_bytes(SPELLINGS[name])
    if name == "late latin-1":
        monkeypatch.setattr("oddsmith.io.files.content.HEAD_BYTES", 10_000)
    assert_same_fit(lambda: LogisticRegression(C=1), DataFile(path, stream=True), DataFile(path))
