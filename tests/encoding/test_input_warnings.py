"""A column is read as the user means it, or there is a warning that names the cure."""

import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from skdistreg._encoding import Encoding
from skdistreg._records import from_plain, to_plain
from skdistreg._table import Declared
from tests.encoding.helpers import encoded, fit, validation_rows

pytestmark = pytest.mark.filterwarnings("error")  # any other warning fails a test

N = 200
RNG = np.random.default_rng(0)
GOOD = RNG.normal(size=N)
AMOUNTS = RNG.uniform(100, 30_000, N)
DAYS = pd.date_range("2020-01-01", periods=N, freq="29h")
SIDES = RNG.choice(["north", "south", "east"], N)
DIGITS = RNG.integers(10**9, size=N)


def table(column):
    return pd.DataFrame({"good": GOOD[: len(column)], "c": column})


def spelled(form, values=AMOUNTS):
    return [form.format(value) for value in values]


@pytest.mark.parametrize(
    ("column", "shown"),
    [
        ([*AMOUNTS[1:], "?"], r"\?"),
        ([*spelled("{:.0f}", AMOUNTS[1:] / 1000), "n/a"], "n/a"),  # 30 common levels
        (pd.Categorical([*spelled("{:.2f}")[1:], "?"]), r"\?"),
        (spelled("{:.2f}"), r"\d+\.\d\d"),
        (spelled("{:.0f}"), r"\d+"),
        (spelled("{:,.0f}"), r"\d,\d+"),
        (spelled("{:,.0f}")[:12], r"\d+,\d+"),
        ([text.replace(".", ",") for text in spelled("{:.2f}")], r"\d+,\d\d"),
        ([text.replace(",", "\u202f") for text in spelled("{:,.1f}")], r"\d.*"),
        (spelled("{:.0f}%"), r"\d+%"),
        (spelled("${:,.2f}"), r"\$.*"),
        (spelled("({:,.2f})"), r"\(.*"),
        (spelled("{:.1f} kg"), r".* kg"),
        (spelled("{:.3E}"), r".*E\+0\d"),
        (spelled("CAD {:.2f}"), r"CAD .*"),
        (spelled("Rs. {:,.0f}"), r"Rs. .*"),
        (spelled("{:.0f} kilometres"), r".* kilometres"),
        (spelled("{:.0f}", AMOUNTS * (GOOD > 0.3)), r"\d+"),  # mostly "0"
    ],
)
def test_numbers_held_as_text_get_a_warning(column, shown):
    message = f"Column 'c' of X looks like numbers.* holds '{shown}'.*to_numeric"
    with pytest.warns(UserWarning, match=message):
        fit(table(column))


@pytest.mark.parametrize(
    "form",
    ["%m/%d/%Y", "%d.%m.%y %H:%M", "%Y/%m/%d", "%d-%b-%Y", "%A, %B %d, %Y", "%H:%M"],
)
def test_dates_held_as_text_get_a_warning(form):
    with pytest.warns(UserWarning, match="'c' of X looks like dates.*to_datetime"):
        fit(table(DAYS.strftime(form)))


def test_durations_held_as_text_get_a_warning():
    with pytest.warns(UserWarning, match="looks like durations.*to_timedelta"):
        fit(table([str(pd.Timedelta(seconds=round(9 * s))) for s in AMOUNTS]))


def test_the_one_bad_date_is_shown():
    with pytest.warns(UserWarning, match="looks like dates.*'9999-99-99'"):
        fit(table([*DAYS.strftime("%Y-%m-%d")[1:], "9999-99-99"]))


ORDINARY = {
    "serial": spelled("{}", range(N)),
    "padded": spelled("{:012}", DIGITS),
    "long digits": spelled("{}", DIGITS),
    "postcode": spelled("{}", 10_000 + DIGITS % 90_000),
    "prefixed": spelled("C{}", DIGITS),
    "invoice": spelled("INV {}", DIGITS),
    "hash sign": spelled("#{}", DIGITS),
    "suffixed": [f"{n % 9999}{'ABCDEFGH'[n % 8]}" for n in DIGITS],
    "uuid": [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(N)],
    "dashed": [f"{n:09}"[:3] + f"-{n % 89 + 10}-{n % 10**4:04}" for n in DIGITS],
    "network address": [f"10.{n % 256}.{n % 255}.{n % 251}" for n in DIGITS],
    "street": [
        f"{n % 999} {side} Street" for n, side in zip(DIGITS, SIDES, strict=True)
    ],
    "name": [f"May {RNG.bytes(3).hex()}son" for _ in range(N)],
    "few numerals": RNG.choice(["1", "2.5", "3", "?"], N),
    "store codes": spelled("{}", DIGITS % 30),
    "declared labels": pd.Categorical(spelled("{:.1f}", DIGITS % 30 / 10)),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_identifiers_and_labels_get_no_warning(kind):
    X = table(ORDINARY[kind])
    for weight in (None, 2):
        assert np.isfinite(encoded(X[:150], X[150:], weight=weight)).all()


def test_a_table_of_identifiers_alone_gets_a_warning():
    with pytest.warns(UserWarning, match="'c' of X holds text that seldom repeats"):
        fit(table(ORDINARY["uuid"]).assign(good=1.0))


@pytest.mark.parametrize(
    ("known", "later"),
    [
        (["north", "new york", "é"], [" North", "NEW\xa0 York ", "e\u0301"]),
        (["True", "False", "maybe"], [True, False, "Maybe"]),
        (["00011", "12.0", "1e2"], [11, 12, 100]),
        ([11, 12, 2**60 + 1], ["11.0", "012", f"0{2**60 + 1}"]),
        ([0.1, 0.2, 0.7], np.float32([0.1, 0.2, 0.7])),
        (pd.to_datetime(["2020", "2021"]), ["2020-01-01 00:00:00", "2021-01-01T00:00"]),
        (["a", "b", None], ["a", "b", ""]),
    ],
)
def test_another_spelling_is_the_same_level(known, later):
    for first, second in [(known, later), (later, known)]:
        X, new = pd.DataFrame({"c": first}), pd.DataFrame({"c": second})
        expected = encoded(X, categorical_features=[0])
        assert_array_equal(expected.sum(axis=1), 1)
        assert_array_equal(encoded(X, new, categorical_features=[0]), expected)


def test_a_spelling_counts_only_if_just_one_level_matches():
    X = pd.DataFrame({"c": ["123456789", "AB", "ab"]})
    new = pd.DataFrame({"c": ["ab", "AB", "Ab", "123456790"]})
    assert_array_equal(encoded(X, new), [[0, 0, 1], [0, 1, 0], [0, 0, 0], [0, 0, 0]])


def test_booleans_may_come_back_as_text():
    X = table(GOOD > 0)
    assert_array_equal(encoded(X, X.astype({"c": str})), encoded(X))


def test_a_column_stored_without_the_rule_matches_exactly():
    stored = to_plain(fit(pd.DataFrame({"c": ["a", "b"]}))[0])
    del stored["features"]["columns"][0]["matches_spellings"]
    features = (
        from_plain(Encoding, stored).queries(pd.DataFrame({"c": ["A"]}), "M").features
    )
    assert_array_equal(features, [[0, 0]])


@pytest.mark.parametrize("labels", [SIDES, spelled("shop {}", DIGITS % 30)])
def test_a_column_that_is_suddenly_unknown_gets_a_warning(labels):
    X = table(labels)
    encoding = fit(X)[0]
    codes = X.assign(c=X["c"].factorize()[0])
    with pytest.warns(
        UserWarning, match=r"'c' of X holds levels.*such as '\d+'.*Spell"
    ):
        encoding.queries(codes[:10], "Model")
    with pytest.warns(UserWarning, match="'c' of X_val holds levels"):
        validation_rows(encoding, codes, GOOD)
    for name in X:
        with pytest.warns(UserWarning, match=f"'{name}' of X is missing.* 200 of 200"):
            encoding.queries(X.assign(**{name: np.nan}), "Model")


def test_ordinary_news_get_no_warning():
    X = table(SIDES)
    for new in [
        X.assign(c="west"),
        X[:1].assign(c="west", good=np.nan),
        X[:3].assign(c=["up", "down", None]),
        X.assign(c=X["c"].where(GOOD > -0.5, ORDINARY["uuid"])),
        X.assign(c=X["c"].str.upper()),
    ]:
        assert np.isfinite(encoded(X, new)).all()
    gaps = X.assign(good=X["good"].where(GOOD > -1))
    assert np.isfinite(encoded(gaps, gaps[gaps["good"].isna()])).all()


@pytest.mark.parametrize(
    "hold", [pd.DataFrame, pl.from_pandas, pa.table, lambda X: X.astype({"c": str})]
)
def test_a_time_zone_that_comes_or_goes_gets_a_warning(hold):
    naive, zoned = hold(table(DAYS)), hold(table(DAYS.tz_localize("Asia/Tokyo")))
    with pytest.warns(UserWarning, match="'c' of X holds times without.*2020-01-01T00"):
        encoded(zoned, naive)
    with pytest.warns(UserWarning, match="'c' of X holds times with a.*tz_localize"):
        encoded(naive, zoned)
    assert np.isfinite(encoded(zoned, table(DAYS).assign(c=pd.NaT)[:1])).all()


def test_times_with_and_without_a_zone_get_a_warning():
    with pytest.warns(UserWarning, match="both with and without a time zone"):
        fit(table(["2020-01-01 10:00", "2020-01-01 11:00+02:00"]))


@pytest.mark.parametrize(
    "labels",
    [[0, 1, 2], [2019, 2020, 2021], pd.MultiIndex.from_product([["a"], [1, 2, 3]])],
)
def test_names_that_are_not_text_must_keep_their_order(labels):
    X = pd.DataFrame(GOOD[:60].reshape(20, 3), columns=labels)
    with pytest.raises(ValueError, match="must be in the same order"):
        encoded(X, X.iloc[:, ::-1])
    for unnamed in X.to_numpy(), pd.DataFrame(X.to_numpy()):
        assert_array_equal(encoded(X, unnamed), encoded(X))


def test_other_names_that_are_not_text_get_a_warning():
    X = pd.DataFrame(GOOD[:60].reshape(20, 3), columns=[5, 6, 7])
    with pytest.warns(UserWarning, match="column 8 where fit had column 7"):
        encoded(X, X.rename(columns={7: 8}))


@pytest.mark.parametrize(
    ("X", "cure"),
    [
        (pl.LazyFrame({"a": [1, 2]}), r"X\.collect\(\)"),
        ({"a": [1, 2]}, r"pandas\.DataFrame\(X\)"),
        ([{"a": 1}, {"a": 2}], r"pandas\.DataFrame\(X\)"),
    ],
)
def test_other_containers_are_told_what_to_call(X, cure):
    with pytest.raises(ValueError, match=cure):
        fit(X, [1.0, 2.0])


def agrees(encoding, categorical_features, X):
    declared = Declared(categorical_features=categorical_features)
    return not encoding.changed_by(declared, X)


def test_a_warm_start_takes_any_spelling_of_the_same_categories():
    X = pd.DataFrame({"a": [1, 2, 3], "b": pd.Categorical([4, 5, 6])})
    found, listed = fit(X)[0], fit(X, categorical_features=["a", "b"])[0]
    for same in "from_dtype", ["b"], [1], [False, True]:
        assert agrees(found, same, X)
        assert not agrees(listed, same, X)
    for other in None, ["a"], ["a", "b"]:
        assert not agrees(found, other, X)
    assert agrees(listed, [1, 0], X)
    assert agrees(found, "from_dtype", X.astype(int))
    stored_earlier = replace(found, from_dtype=False)
    assert agrees(stored_earlier, "from_dtype", X.assign(b=np.nan))


def test_a_stray_numeral_among_numbers_is_a_number():
    stray = pd.Series([*AMOUNTS[1:].round(), "48000"], dtype=object)
    assert_array_equal(encoded(table(stray)), encoded(table(stray.astype(float))))


@pytest.mark.parametrize("form", ["1.{}.0", "10.0.{}.1"])
def test_versions_and_addresses_do_not_look_like_dates(form):
    assert fit(table(spelled(form, np.arange(N) % 20)))[0].is_categorical[1]


def test_levels_whose_rows_repeat_are_not_taken_for_names():
    level = np.arange(N) % 40
    X = pd.DataFrame({"c": spelled("shop {}", level)})
    assert fit(X, level)[0].is_categorical[0]
