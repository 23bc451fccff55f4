"""A file that was saved again reads like the original, or is refused with the row and the cause."""

import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.exports import rows_in
from wastewatch.sources.exports.reader import Export
from wastewatch.sources.exports.table import ExportError

HEADER = "date,model,input_token_count,output_token_count\n"
CLEAN = HEADER + "2026-05-04,gemini-2.5-pro,1200000,3400\n2026-05-14,gemini-2.5-pro,75,0\n"
CALLS = "created_at,model,prompt_tokens,completion_tokens,total_cost\n"


def read(text, dates=None):
    return rows_in(Export(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "usage.csv", dates).batches())


def dated(first, second):
    return CLEAN.replace("2026-05-04", first).replace("2026-05-14", second)


SAME = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "title": 'Usage, "May"\n\n' + CLEAN,
    "header in words": CLEAN.replace(HEADER, "Date,Model,Input Token Count,OUTPUT-TOKEN-COUNT\n"),
    "empty rows and column": CLEAN.replace("\n", ",\n,,,,\n \n"),
    "totals": CLEAN + "Total,,1200075,3400\n",
    "model in capitals": CLEAN.replace("gemini", "Gemini"),
    "thousands commas": CLEAN.replace("1200000", '"1,200,000"').replace("3400", '"3,400"'),
    "thousands points": CLEAN.replace(",", ";").replace("1200000", "1.200.000,00").replace("3400", "3.400"),
    "thousands spaces": CLEAN.replace("1200000", "1\u00a0200\u00a0000"),
    "exponent": CLEAN.replace("1200000", "1.2E+06").replace("3400", "3400.0"),
    "month first": dated("5/4/26", "5/14/26"),
    "day first": dated("04/05/2026", "14/05/2026"),
    "points": dated("04.05.2026", "14.05.2026"),
    "year first": dated("2026/05/04", "20260514"),
    "month names": dated("4-May-26", '"May 14, 2026"'),
    "midnight added": dated("2026-05-04 00:00:00", "5/14/2026 12:00 AM"),
    "serial numbers": dated("46146", "46156"),
    "milliseconds": dated("1777852800000", "1778716800000"),
}


@pytest.mark.parametrize("change", SAME)
def test_it_reads_like_the_original(change):
    assert read(SAME[change]) == read(CLEAN)
    assert [row.usage.input_tokens for row in read(CLEAN)] == [1_200_000, 75]


@pytest.mark.parametrize("cost", ["0,125", "$0.125", "0,125 USD", "1.25E-01"])
def test_dollars_may_have_a_decimal_comma_or_a_unit(cost):
    (row,) = read(CALLS.replace(",", ";") + f"2026-05-04 10:00:00;m;1;1;{cost}")
    assert row.reported_cost_usd == 0.125


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    ("cost", "usd"), [("1.125", 1.125), ("1,125", 1.125), ("1,000.5", 1000.5), ("1.000,5", 1000.5)]
)
def test_a_calls_cost_does_not_depend_on_the_separator(separator, cost, usd):
    (row,) = read(f"{CALLS}2026-05-04 10:00:00,m,1,1,".replace(",", separator) + f'"{cost}"')
    assert row.reported_cost_usd == usd


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "usage.csv: the file is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8 text"),
        (dated("04/05/2026", "06/05/2026"), "row 2: date '04/05/2026' could be day-first or month-first"),
        (dated("14/05/2026", "05/15/2026"), "row 3: date '05/15/2026' is month-first"),
        (dated("2026-05-04", "May 2026"), "row 3: date 'May 2026' is not a date"),
        (dated("2026-05-04", "05:34.8"), "row 3: date '05:34.8' is not a date"),
        (dated("2026-05-04", "2026-05-14 10:00 CST"), "row 3: .* is not a date"),
        (dated("2026-05-04", "2026-02-30"), "row 3: .* is not a date"),
        (dated("2026-05-04", f"2026-05-14 10:{'4' * 40}:00"), "row 3: .* is not a date"),
        (dated("2026-05-04", ""), "row 3: date is empty"),
        (dated("1.77785E+09", "1.77872E+09"), "row 2: .* was rounded by a spreadsheet"),
        (CLEAN.replace("75", "1.23457E+11"), "row 3: .* was rounded by a spreadsheet"),
        (CLEAN.replace("75", "1.000"), "row 3: input_token_count '1.000' is ambiguous"),
        (CLEAN.replace("75", "7.5"), "row 3: .* is not a whole number"),
        (CLEAN.replace("75", "-75"), "row 3: .* is negative"),
        (CLEAN.replace("75", "NaN"), "row 3: .* is not a number"),
        (CLEAN.replace("75", "#REF!"), "row 3: .* is not a number"),
        (CLEAN.replace("75", "9" * 20), "row 3: .* is above the limit"),
        (CLEAN.replace("3400", "3,400"), "row 2: it has 5 cells, and the header has 4"),
        (CLEAN.removesuffix(",0\n"), "row 3: it has 3 cells"),
        (CLEAN.replace("1200000", '"1200000'), "row 2: not valid CSV"),
        (CLEAN.replace("gemini-2.5-pro,75", ",75"), "row 3: model is empty"),
        (CLEAN + CLEAN, "row 4: the header is repeated"),
        (CLEAN.replace("model", "model,Model"), "row 1: two columns are named model"),
        (CLEAN + "x" * 200_000, "row 4: the line is longer than 100,000 characters"),
    ],
    ids=lambda value: value[:45] if "row" in str(value) else "",
)
def test_it_is_refused_with_the_cause(text, message):
    with pytest.raises(ExportError, match=message):
        read(text)


def many_calls(changes):
    """More rows than are read at once. `changes` replaces some, by the number that a spreadsheet shows."""
    return CALLS + "".join(changes.get(number, "2026-05-04 10:00:00,gpt-5.4,10,2,0.5\n") for number in range(2, 12_000))


def test_the_first_wrong_row_of_many_is_named():
    changes = {7001: "2026-05-04 10:00:00,gpt-5.4,10,2,dear\n", 7002: "2026-02-30 10:00:00,gpt-5.4,10,2,0.5\n", 9: "\n"}
    with pytest.raises(ExportError, match="row 7001: total_cost 'dear' is not a number"):
        read(many_calls(changes))


def test_a_late_row_shows_the_order_of_an_earlier_date():
    rows = read(many_calls({6000: "04/05/2026 10:00,gpt-5.4,10,2,0.5\n", 11_999: "14/05/2026,gpt-5.4,10,2,0.5\n"}))
    assert len(rows) == 11_998
    assert {row.timestamp for row in rows[:-1]} == {1_777_888_800}


def test_the_order_of_ambiguous_dates_can_be_given():
    assert read(dated("04/05/2026", "06/05/2026"), "day-first") == read(dated("2026-05-04", "2026-05-06"))
    assert read(dated("04/05/2026", "06/05/2026"), "month-first") == read(dated("2026-04-05", "2026-06-05"))


def test_a_rounded_unix_time_gives_way_to_its_iso_twin():
    header = "start_time,end_time,start_time_iso,end_time_iso,model,num_model_requests,input_tokens,output_tokens\n"
    rest = "2026-05-04T00:00:00+00:00,2026-05-05T00:00:00+00:00,gpt-4o,2,10,1"
    assert read(f"{header}1.78E+09,1.78E+09,{rest}") == read(f"{header}1777852800,1777939200,{rest}")


def test_an_empty_count_is_unknown_not_zero():
    assert [row.has_usage for row in read(CLEAN.replace("3400", ""))] == [False, True]


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text('0123456789,;."\n/-:eE+ \0²٣', max_size=8))
def test_damage_never_raises_anything_else(start, length, junk):
    with suppress(ExportError):
        for row in read(CLEAN[:start] + junk + CLEAN[start + length :]):
            assert row.timestamp > 0 and (row.usage.input_tokens or 0) >= 0
