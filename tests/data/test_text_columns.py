"""The one rule for a text column: it is numbers, dates or durations; or it is refused; or it is levels."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastforest as ff
from fastforest.data.schema import learn_schema

pytestmark = pytest.mark.filterwarnings("error", "ignore:ID3Classifier makes a branch")

N_ROWS = 600
RANDOM = np.random.default_rng(0)
DECIMALS = RANDOM.normal(size=N_ROWS).round(3)
INTEGERS = RANDOM.integers(100, 99_000, N_ROWS)
TIMES = pd.Timestamp("2015-01-01") + pd.to_timedelta(RANDOM.integers(0, 3e8, N_ROWS), "s")
SPANS = pd.to_timedelta(RANDOM.integers(0, 1e6, N_ROWS), "s")
ESTIMATORS = [
    *(ff.DecisionTreeClassifier, ff.DecisionTreeRegressor, ff.C45Classifier, ff.ID3Classifier),
    *(ff.RandomForestClassifier, ff.RandomForestRegressor, ff.ExtraTreesClassifier, ff.ExtraTreesRegressor),
    *(ff.BoostedForestClassifier, ff.BoostedForestRegressor),
]


def small(kind):
    model = kind()
    settings = {"n_estimators": 3, "random_state": 0}
    return model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})


def tables(values):
    """A column "c" in every sort of table that has names."""
    values = list(values)
    yield from (pd.DataFrame({"c": values}), pd.DataFrame({"c": values}, dtype=object), [{"c": v} for v in values])
    if set(map(type, values)) <= {str, type(None)}:
        yield from (pl.DataFrame({"c": values}), pa.table({"c": values}))
        yield np.rec.fromarrays([np.array(values, object)], names="c")


def with_gap(values, gap):
    return [gap, *list(values)[1:]]


def written(values):
    return [str(value) for value in values]


CLEAN_AND_TEXT = {
    "a marker": (with_gap(DECIMALS, np.nan), with_gap(written(DECIMALS), "?")),
    "a blank": (with_gap(DECIMALS, np.nan), with_gap(written(DECIMALS), " ")),
    "a null": (with_gap(DECIMALS, np.nan), with_gap(written(DECIMALS), None)),
    "floats and a marker": (with_gap(DECIMALS, np.nan), with_gap(DECIMALS.tolist(), "N/A")),
    "floats and their text": ([0.5, 0.5, 1.5, np.nan], [0.5, "0.5", " 1.5 ", "-"]),
    "zeros of both signs": ([-0.0, 0.0, 0.01], ["-0.00", "0.00", "0.01"]),
    "exponents": ([1e-5, 2e10, 3.0], ["1e-05", "2E10", "3"]),
    "integers that are mostly different": (INTEGERS, written(INTEGERS)),
    "integers that repeat, and a marker": ([1, 2, 3, np.nan] * 50, ["1", "2", "3", "?"] * 50),
    "integers that repeat, and a dash": ([1, -2, np.nan] * 50, ["1", "-2", "-"] * 50),
    "decimals that repeat": ([1.0, 2.5] * 50, ["1.0", "2.5"] * 50),
    "days": (TIMES.normalize(), TIMES.strftime("%Y-%m-%d")),
    "times and a marker": (with_gap(TIMES, pd.NaT), with_gap(written(TIMES), "unknown")),
    "real times and a marker": (with_gap(TIMES, pd.NaT), with_gap(TIMES, "?")),
    "times in UTC": (TIMES.tz_localize("UTC"), TIMES.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "times with an offset": (TIMES.tz_localize("+05:30"), written(TIMES.tz_localize("+05:30"))),
    "durations": (with_gap(SPANS, pd.NaT), with_gap(written(SPANS), "")),
    "times of day": (TIMES.time, TIMES.strftime("%H:%M:%S")),
}


@pytest.mark.parametrize("name", CLEAN_AND_TEXT)
@pytest.mark.parametrize("all_categorical", [False, True])
def test_text_is_read_as_the_clean_column(name, all_categorical):
    clean, text = CLEAN_AND_TEXT[name]
    expected, matrix = learn_schema(pd.DataFrame({"c": clean}), all_categorical=all_categorical)
    for X in tables(text):
        schema, found = learn_schema(X, all_categorical=all_categorical)
        assert schema == expected and schema.from_text == {0}
        assert found.astype(float).tobytes() == matrix.astype(float).tobytes()
        assert_array_equal(schema.encode(X), matrix)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_grows_the_clean_model(kind, tmp_path):
    clean = pd.DataFrame({"x": with_gap(DECIMALS, np.nan), "day": TIMES.normalize(), "span": SPANS})
    text = pd.read_csv(io.StringIO(clean.to_csv(index=False, na_rep="?")))
    y = (DECIMALS > 0) + 2 * (TIMES > "2020")
    model, expected = small(kind).fit(text, y), small(kind).fit(clean, y)
    ff.save(model, tmp_path / "model.ff")
    for each in (model, ff.load(tmp_path / "model.ff")):
        assert each.schema_ == expected.schema_ and each.schema_.from_text == {0, 1, 2}
        assert_array_equal(each.predict(text), expected.predict(clean))


def test_numbers_and_dates_as_text_are_learned_from():
    X = pd.DataFrame({"x": with_gap(written(DECIMALS), "?")})
    assert small(ff.RandomForestRegressor).fit(X[:400], DECIMALS[:400]).score(X[400:], DECIMALS[400:]) > 0.95
    X, y = pd.DataFrame({"day": TIMES.strftime("%Y-%m-%d")}), TIMES > "2020"
    assert small(ff.RandomForestClassifier).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


def test_an_array_of_text_is_read_by_column():
    X = np.array([["1.5", "a"], ["?", "b"], ["2.5", "a"]])
    schema, matrix = learn_schema(X)
    assert schema.kinds == "nt"
    assert_array_equal(matrix, [[1.5, 0], [np.nan, 1], [2.5, 0]])


def test_infinity_as_text_is_refused_as_the_number_is():
    with pytest.raises(ValueError, match="Column 'c'.*infinity"):
        learn_schema(pd.DataFrame({"c": ["1.5", "inf"]}))


def each(form):
    return [form(int(number)) for number in INTEGERS]


def indian(number):
    return f"{number // 100 % 99 + 1},{number % 100:02},000"


QUANTITIES = {
    "R$8,000": each(lambda n: f"R${n:,}"),
    "₹76,571": each(lambda n: f"₹{n:,}"),
    "-$5.25": each(lambda n: f"{'-' * (n % 2)}${n / 100:.2f}"),
    "(1,200)": each(lambda n: f"({n:,})" if n % 3 else f"{n:,}"),
    "$5/mo": each(lambda n: f"${n}/mo"),
    "76,71,000": each(indian),
    "1,234 among many small": each(lambda n: f"{n % 1030:,}"),
    "1.234.567": each(lambda n: f"{n * 37:,}".replace(",", ".")),
    "1 234,5": each(lambda n: f"{n:,}".replace(",", " ") + ",5"),
    "1'234": each(lambda n: f"{n:,}".replace(",", "'")),
    "0,5": [text.replace(".", ",") for text in written(DECIMALS)],
    "EUR 765": each(lambda n: f"EUR {n % 800 + 100}"),
    "Rs. 765": each(lambda n: f"Rs. {n}"),
    "USD7.65": each(lambda n: f"USD{n / 100:.2f}"),
    "Rp4,752": each(lambda n: f"Rp{n % 5000:,}"),
    "76 Sq. Ft.": each(lambda n: f"{n} Sq. Ft."),
    "21h28": TIMES.strftime("%Hh%M"),
    "19/Mar/2020:10:00:00 +0000": TIMES.strftime("%d/%b/%Y:%H:%M:%S +0000"),
    "March 19, 2020 at 09:28 PM": TIMES.strftime("%B %d, %Y at %I:%M %p"),
    "765 zł": each(lambda n: f"{n} zł"),
    "765円": each(lambda n: f"{n}円"),
    "7.5M": each(lambda n: f"{n % 999 / 10}M"),
    "7.5M and 800K": each(lambda n: f"{n % 999 / 10}M" if n % 2 else f"{n % 999}K"),
    "76kg": each(lambda n: f"{n % 150 + 30}kg"),
    "76 m²": each(lambda n: f"{n % 300} m²"),
    "76 m2": each(lambda n: f"{n % 300} m2"),
    "76 sq ft": each(lambda n: f"{n} sq ft"),
    "76 km/h": each(lambda n: f"{n % 300} km/h"),
    "-3.5°C": [f"{x * 10:.1f}°C" for x in DECIMALS],
    "12.5%": each(lambda n: f"{n % 1000 / 10}%"),
    "36 months": each(lambda n: f"{n % 200} months"),
    "10,000+": each(lambda n: f"{n:,}+"),
    "2h 50m": each(lambda n: f"{n % 24}h {n % 59}m" if n % 59 else f"{n % 24}h"),
    "1 hr 05 min": each(lambda n: f"{n % 9} hr {n % 59:02} min"),
    "2h50m": each(lambda n: f"{n % 24}h{n % 59}m"),
    "18.00.00": TIMES.strftime("%H.%M.00"),
    "3:45 PM": TIMES.strftime("%I:%M %p"),
    "19.03.20": TIMES.strftime("%d.%m.%y"),
    "19Mar2020": TIMES.strftime("%d%b%Y"),
    "19-Mar-20": TIMES.strftime("%d-%b-%y"),
    "3/19/2020": [f"{time.month}/{time.day}/{time.year}" for time in TIMES],
    "19/03/2020 10:00": TIMES.strftime("%d/%m/%Y %H:%M"),
    "2020/03/19": TIMES.strftime("%Y/%m/%d"),
    "March 19, 2020": TIMES.strftime("%B %d, %Y"),
    "19 de March de 2020": TIMES.strftime("%d de %B de %Y"),
    "Mar-2020": TIMES.strftime("%b-%Y"),
    "Thu, 19 Mar 2020 10:00:00 GMT": TIMES.strftime("%a, %d %b %Y %H:%M:%S GMT"),
    "Thu Mar 19 10:00:00 +0000 2020": TIMES.strftime("%a %b %d %H:%M:%S +0000 %Y"),
    "2020年3月19日": [f"{time.year}年{time.month}月{time.day}日" for time in TIMES],
    "prices and words": [*each(lambda n: f"${n:,}"), "free", "on request", "?"],
    "decimals and a word": [*written(DECIMALS), "broken"],
    "decimals and a bound": [*written(DECIMALS), "<0.5"],
    "dates and a word": [*TIMES.strftime("%Y-%m-%d"), "soon"],
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_a_quantity_that_could_be_read_in_two_ways_is_refused(name):
    values = list(QUANTITIES[name])
    for X in tables(values):
        with pytest.raises(ValueError, match="(?s)Column 'c'.*such as.*Convert.*categorical_features") as caught:
            learn_schema(X)
        assert any(repr(value) in str(caught.value) for value in values)
    assert learn_schema(X, categorical_features="c")[0].n_levels[0] == len(set(values))
    assert learn_schema(pd.DataFrame({"c": values * 2}, dtype="category"))[0].n_levels[0] == len(set(values))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_one_error_lists_every_such_column(kind):
    X = pd.DataFrame({"rent": QUANTITIES["R$8,000"], "x": DECIMALS, "note": QUANTITIES["decimals and a word"][1:]})
    with pytest.raises(ValueError, match=r"(?s)'rent'.*'R\$.*'note'.*'broken'"):
        kind().fit(X, DECIMALS > 0)


def test_up_to_a_hundred_quantities_are_levels():
    prices = [f"${n:,}" for n in range(950, 1051)]
    with pytest.warns(ff.ReadAsTextWarning, match="Column 'c'.*levels without an order"):
        assert learn_schema(pd.DataFrame({"c": [*prices[:100], "?"] * 3}))[0].n_levels[0] == 101
    with pytest.raises(ValueError, match="Column 'c'"):
        learn_schema(pd.DataFrame({"c": prices * 3}))


def letters(number, count=2):
    return "".join(chr(65 + number // 26**place % 26) for place in range(count))


LEVELS = {
    "u17": each(lambda n: f"u{n}"),
    "city_103": each(lambda n: f"city_{n}"),
    "SKU-123": each(lambda n: f"SKU-{n}"),
    "SKU123": each(lambda n: f"SKU{n}"),
    "Store 12": each(lambda n: f"Store {n}"),
    "Lot 12": [f"Lot {n}" for n in range(1, 300)],
    "ID 123": each(lambda n: f"ID {n}"),
    "intervals": each(lambda n: f"({n}, {n + 9}]"),
    "coordinates": each(lambda n: f"({n / 1000}, -{n / 700:.3f})"),
    "E11.9": each(lambda n: f"{letters(n, 1)}{n % 89 + 10}.{n % 997}"),
    "#123": each(lambda n: f"#{n}"),
    "flights": each(lambda n: f"{['UA', 'AA', 'DL'][n % 3]} {n % 3000}"),
    "integers that repeat": written(INTEGERS),
    "few integers": ["1", "2", "3"],
    "integers that repeat, and a word": [*written(INTEGERS), "other"],
    "leading zeros": each(lambda n: f"{n:05}"),
    "leading zeros and a marker": ["007", "12", "?"],
    "versions that would merge": ["1.1", "1.10", "1.2"],
    "versions": each(lambda n: f"{n % 5}.{n % 13}.{n % 29}"),
    "v1.2": each(lambda n: f"v{n % 19}.{n % 23}"),
    "integers that would merge": [str(2**53), str(2**53 + 1), "?"],
    "an overflow": ["12E999", "13E2"],
    "only markers": ["?", "none", "INF"],
    "British postcodes": each(lambda n: f"{letters(n)}{n % 20} {n % 9}{letters(n // 7)}"),
    "Dutch postcodes": each(lambda n: f"{1000 + n % 9000} {letters(n)}"),
    "Swedish postcodes": each(lambda n: f"{100 + n % 900} {n % 97:02}"),
    "Polish postcodes": each(lambda n: f"{n % 97:02}-{n % 1000:03}"),
    "ZIP+4": each(lambda n: f"{n:05}-{n % 9999:04}"),
    "555-123-4567": each(lambda n: f"555-{100 + n % 900}-{n % 9999:04}"),
    "(555) 123-4567": each(lambda n: f"(555) {100 + n % 900}-{n % 9999:04}"),
    "(555) 1234567": each(lambda n: f"(555) {1_000_000 + n}"),
    "555.123.4567": each(lambda n: f"555.{100 + n % 900}.{n % 9999:04}"),
    "612 345 678": each(lambda n: f"{600_000_000 + n * 977:,}".replace(",", " ")),
    "+34 612 345 678": each(lambda n: f"+34 {600_000_000 + n * 977:,}".replace(",", " ")),
    "+14155551234": each(lambda n: f"+1415{5_000_000 + n}"),
    "IP addresses": each(lambda n: f"{n % 223}.{n % 251}.{n % 241}.{n % 239}"),
    "long IP addresses": each(lambda n: f"192.168.{100 + n % 151}.{100 + n % 149}"),
    "local IP addresses": [f"192.168.100.{n}" for n in range(1, 255)],
    "sort codes": each(lambda n: f"{n % 97:02}-{n % 89:02}-{n % 83:02}"),
    "seats": each(lambda n: f"{n % 41}{'ABCDEF'[n % 6]}"),
    "number plates": each(lambda n: f"{n % 28 + 1}{letters(n, 3)}{n % 89 + 10}"),
    "hexadecimal": each(lambda n: f"{n * 7919:08x}"),
    "addresses": each(lambda n: f"{n % 999} {['Main', 'Oak'][n % 2]} St"),
    "e-mail addresses": each(lambda n: f"{n}@example.org"),
    "files": each(lambda n: f"{n}.jpg"),
    "diagnoses": each(lambda n: f"V{n % 90}" if n % 30 == 0 else f"{n % 900 + 100}.{n % 7}"),
    "tickets": each(lambda n: [f"PC {n}", f"A/5 {n}", *[str(n)] * 6][n % 8]) + ["LINE"],
    "cabins": each(lambda n: f"{'ABCDEF'[n % 6]}{n % 131}") + ["C23 C25 C27"],
    "ranges": [f"{low}-{low + 9}" for low in range(0, 120, 10)],
    "terms": ["36 months", "60 months"],
    "doors": ["2", "4", "5more"],
}


@pytest.mark.parametrize("name", LEVELS)
def test_anything_else_is_levels(name):
    for X in tables(LEVELS[name] * 3):
        assert learn_schema(X)[0].levels(0) == tuple(sorted(set(LEVELS[name])))


def test_a_dtype_or_categorical_features_always_means_levels():
    values = ["1.5", "2.5", "?"]
    assert learn_schema(pd.DataFrame({"c": values}), categorical_features=["c"])[0].levels(0) == tuple(values)
    for X in (pd.DataFrame({"c": values}, dtype="category"), pl.DataFrame({"c": values}, {"c": pl.Categorical})):
        assert learn_schema(X)[0].levels(0) == tuple(values)


def test_a_stored_schema_keeps_numbers_that_it_had_as_levels():
    schema = ff.Schema("t", ["c"], {0: ["1.5", "10.5", "2.5", "?"]})
    assert_array_equal(schema.encode(pd.DataFrame({"c": ["2.5", "?", "3.5"]}))[:, 0], [2, 3, np.nan])


def test_raw_tables_of_passengers_and_customers_fit_as_they_are():
    X = pd.DataFrame(
        {
            "Name": [f"Smith{n}, Mr. John" for n in range(N_ROWS)],
            "Ticket": LEVELS["tickets"][:450] + LEVELS["tickets"][:150],
            "Cabin": [cabin if n % 4 == 0 else None for n, cabin in enumerate(LEVELS["cabins"][:300] * 2)],
            "customerID": [f"{n:04}-{letters(n * 7, 5)}" for n in range(N_ROWS)],
            "TotalCharges": with_gap(written(INTEGERS / 100), " "),
            "Contract": ["One year", "Two year"] * (N_ROWS // 2),
        }
    )
    for table in (X, pd.read_csv(io.StringIO(X.to_csv(index=False))), pl.from_pandas(X)):
        with pytest.warns(ff.IdColumnWarning, match="(?s)'Name'.*'customerID'"):
            schema = small(ff.RandomForestClassifier).fit(table, DECIMALS > 0).schema_
        assert schema.kinds == "ttttnt" and [j for j in range(6) if schema.is_id(j)] == [0, 3]


def test_public_tables_fit_as_they_are_and_through_csv(shared_data):
    for path in sorted(shared_data.rglob("*.parquet")):
        frame = pd.read_parquet(path).iloc[:8_000, :100]
        train = np.random.default_rng(0).random(len(frame)) < 0.8
        as_text = frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))
        for X in (frame, as_text, pd.read_csv(io.StringIO(frame.to_csv(index=False)))):
            schema, matrix = learn_schema(X[train])
            assert_array_equal(schema.encode(X[train]), matrix, err_msg=path.name)
            assert len(schema.encode(X[~train])) == np.count_nonzero(~train)


@pytest.mark.parametrize("form", ["{} " + "x " * 24, "1," * 26 + "{}", "1a" * 26 + "{}", " " * 9000 + "{} !? " * 900])
def test_long_and_odd_text_is_levels(form):
    values = [form.replace("{}", str(number)) for number in range(200)]
    assert learn_schema(pd.DataFrame({"c": values * 2}))[0].n_levels[0] == 200
