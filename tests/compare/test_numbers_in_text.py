"""Under numbers=True the words of a text must be equal, and its numbers within the tolerance."""

import datetime
import decimal

import numpy as np
import pytest

from snapshot.errors import OptionError
from support.values import passes, report

LOG = "Run 7\n# t energy\n" + "".join(f"{step} {2.5 + step / 7:.6f} {-1 - step:.4E}\n" for step in range(9))


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("1.0 2.500000", "1.0 2.500001"),
        ("0.4200000D+01", "0.4199999d+01"),
        ("1.5D+03", "1500.0"),
        ("0.42000-104", "0.42001E-104"),
        ("0.99999E-99", "0.10000E-98"),
        ("-0.000", " 0.000"),
        ("NaN -inf", "-nan -Infinity"),
        ("x= 1.0 y", "x=1.0      y"),
        ("2.5", "2.50001"),
        ("1.0\t2.0", "1.0   2.0"),
        ("\t1.00000\t\t2.0", " \t1.00001\t \t2.0"),
        ("3", "3.0"),
        ("9.9999", "10.000"),
        ("1.23456E+00-2.34567E+00", "1.23457E+00-2.34566E+00"),
        ("12.345-100", "12.346-100"),
        ("T=300.15K (1.23456,2.34567)", "T=300.16K (1.23457,2.34567)"),
        ("energy......76.12345", "energy......76.12346"),
        ("Δ±0.12345", "Δ±0.12346"),
        ("\N{MINUS SIGN}1.5", "-1.5"),
        ("0.1234567890123456", "0.1234567890129999"),
        ("a 1.0\nb\n", "a 1.0  \r\nb"),
    ],
)
def test_noise_passes(was, now):
    assert passes(was, now, numbers=True)
    assert passes(now, was, numbers=True)
    assert not passes(was, now)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("2.500000", "2.500002"),
        ("1.234500", "1.234600"),
        ("2.500", "2.501"),
        ("0.000012", "0.000013"),
        ("0.000000", "0.000001"),
        ("1.0000e5 1e-12", "1.0001e5 1e-13"),
        ("1.2346", "1.234567"),
        ("100000000000000.0", "100000000000020.0"),
        ("job 12345.", "job 12346."),
    ],
)
def test_the_default_allows_no_more(was, now):
    assert not passes(was, now, numbers=True)
    assert not passes(now, was, numbers=True)
    assert passes(was, now, numbers=True, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("2.50000", "-2.50000"),
        ("1.0-2.0", "1.0 2.0"),
        ("1.0 - 2.0", "1.0 -2.0"),
        ("1.5D+03", "1.5D-03"),
        ("0.42+104", "0.42+105"),
        ("12.5-100", "13.5-100"),
        ("1e-400", "1e-500"),
        ("1.0e400", "1.0e500"),
        ("step 100000", "step 100001"),
        ("00501", "501"),
        ("2024-01-15", "2024-01-16"),
        ("15.01.2024", "15.02.2024"),
        ("v1.10", "v1.1"),
        ("1.2.10", "1.2.1"),
        ("commit 12345e6f", "commit 12346e6f"),
        ("H2O", "H3O"),
        ("1.0 2.0", "1.02.0"),
        ("1 000", "1000"),
        ("1.0", "nan"),
        ("inf", "-inf"),
        ("1.0e308", "inf"),
        ("info", "INFO"),
        ("1.0 eV", "1.0 keV"),
        ("1.0", "*****"),
        ("a b", "ab"),
        ("1.0 2.0\n3.0", "1.0\n2.0 3.0"),
        ("1.0\n1.0\n1.0", "1.0\n1.0"),
        ("1.0\n\n2.0", "1.0\n2.0"),
        ("a 1.0\nb 1.0", "b 1.0\na 1.0"),
        ("1.0", ""),
        ("a\0", "a1"),
        ("at 12:00:10.001", "at 12:00:10.002"),
        ("1\t2.5\t\t3", "1\t\t2.5\t3"),
        ("a\tb\n2.5\t", "a\tb\n\t2.5"),
    ],
)
def test_no_ordinary_tolerance_hides_it(was, now):
    for options in ({}, {"rtol": 1e-2, "atol": 1e-6}):
        assert not passes(was, now, numbers=True, **options)
        assert not passes(now, was, numbers=True, **options)
        assert report(was, now, numbers=True, **options)


def test_a_given_tolerance_means_what_it_says():
    assert not passes("2.500000", "2.500001", numbers=True, rtol=1e-9)
    assert not passes("-0.0", "0.0", numbers=True, exact=True)
    assert not passes("3.14159265358979323846", "3.14159265358979323999", numbers=True, exact=True)
    assert not passes("1.5 2.5", "-1.5 -2.5", numbers=True, up_to="row_order")
    assert passes("1.5 2.5 3.5", "1.5 2.6 3.5", numbers=True, outliers=1)
    assert not passes("1.5 2.5 3.5", "1.6 2.6 3.5", numbers=True, outliers=1)


def test_a_failure_shows_the_lines_that_moved_and_not_the_noise():
    noisy = LOG.replace("2.642857", "2.642858")
    said = report(LOG, noisy.replace("2.928571", "2.938571"), numbers=True)
    assert ["6", "3", "2.928571", "2.938571"] in [line.split()[:4] for line in said.splitlines()]
    assert "- 6: 3 2.928571 -4.0000E+00\n  + 6: 3 2.938571 -4.0000E+00" in said
    words = report(LOG, noisy.replace("\n5 ", "\n55 ").replace("3.642857", "3.7"), numbers=True)
    assert 'at line 8, column 1, the golden has "5", the actual "55"' in words
    assert "+ 11: 8 3.7 " in words
    lost = report(LOG, noisy.replace("4 3.071429 -5.0000E+00\n", ""), numbers=True)
    assert lost == "the golden has 11 lines, the actual 10; they part at line 7\n  - 7: 4 3.071429 -5.0000E+00"
    assert "2.64285" not in said + words


def test_the_advice_does_not_blind_the_test():
    was, now = "1.00001E+20 1.0E-17 2.5", "1.00002E+20 -3.0E-17 2.5"
    assert report(was, now, numbers=True).endswith("would pass with rtol=0.00011, atol=4e-17")
    assert passes(was, now, numbers=True, rtol=0.00011, atol=4e-17)


def test_a_long_text_keeps_its_line_numbers():
    lines = [f"{step} {step / 7:.6f}" for step in range(40_000)]
    was = "\n".join(lines)
    lines[39_000] = "39000 1.5"
    assert "+ 39001: 39000 1.5" in report(was, "\n".join(lines), numbers=True)


def test_ignored_lines():
    was, now = f"Date: Monday\n{LOG}took 1.5 s", f"{LOG}took 20 s\ntook 3 s"
    assert passes(was, now, ignore_lines=["^Date", "^took"])
    assert not passes(was, now, ignore_lines=["^Date"])
    assert not passes(was, now.replace("2.642857", "2.642858"), ignore_lines=["^Date", "^took"])
    assert "+ 4: 1 2.7 " in report(was, now.replace("2.642857", "2.7"), ignore_lines="^Date|^took", numbers=True)
    assert "nothing is left to compare" in report("E 1.5\n\nE 2.5", "E 1.5\n\nE 9.5", ignore_lines="E")
    for pattern in ("", ".", "Date|", "x*", "("):
        with pytest.raises(OptionError, match="ignore_lines has"):
            passes("a", "b", ignore_lines=[pattern])


def test_cells_are_texts_too():
    was = np.array([["K", "2.500000"], ["a 7", "x\n1.00000"]])
    assert passes(was, np.char.replace(was, "00000", "00001"), numbers=True)
    moved = report(was, np.char.replace(was, "1.0", "1.1"), numbers=True)
    assert ["[1,", "1]", "1.00000", "1.10000"] in [line.split()[:4] for line in moved.splitlines()]
    reworded = report(was, np.char.replace(np.char.replace(was, "7", "8"), "2.500000", "2.500001"), numbers=True)
    assert reworded.startswith("1 of 4 elements (25%) differs")


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (decimal.Decimal("1.23456"), decimal.Decimal("1.23457")),
        (datetime.time(1, 2, 3, 123456), datetime.time(1, 2, 3, 123457)),
    ],
)
def test_what_is_only_stored_as_text_stays_exact(was, now):
    assert not passes(was, now, numbers=True)


def test_a_long_line_keeps_its_columns():
    was = " ".join(f"{step} {step / 7:.6f}" for step in range(5_000))
    now = was.replace("4900 700.000000", "4900 701.000000")
    row = ["1", str(now.index("701.000000") + 1), "700.000000", "701.000000"]
    assert row in [line.split()[:4] for line in report(was, now, numbers=True).splitlines()]
