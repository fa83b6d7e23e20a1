import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foresail.model import units
from foresail.model.errors import InputError

PARSERS = (units.parse_duration, units.parse_share, units.parse_quantity)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("300ms", 0.3), ("1h30m", 5400), (" 2 D ", 172800)]
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize(("text", "share"), [("1%", 0.01), ("0.1 %", 0.001), (0.05, 0.05), (1e-5, 1e-5)])
def test_shares(text, share):
    assert units.parse_share(text) == share


@pytest.mark.parametrize(
    ("text", "amount"), [("250m", 0.25), ("1.5Gi", 1536 * 2**20), ("1e3", 1000), ("2E", 2e18)]
)
def test_quantities(text, amount):
    assert units.parse_quantity(text) == amount


@pytest.mark.parametrize("parse", PARSERS)
@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1K%", "١", "1" * 400, True])
def test_what_is_no_amount_is_refused(parse, text):
    with pytest.raises(InputError):
        parse(text)


@pytest.mark.parametrize("parse", PARSERS)
@settings(max_examples=300)
@given(st.text("0123456789.eE+-% mhsdwuGMKik", max_size=12) | st.text() | st.floats())
def test_any_text_gives_a_sound_number_or_a_clear_refusal(parse, text):
    with contextlib.suppress(InputError):
        assert 0 <= parse(text) < math.inf


@given(st.floats(0, 1e4), st.floats(0, 1e13))
def test_a_formatted_size_is_never_less_than_the_size(cores, size):
    assert -1e-8 <= units.parse_quantity(units.format_cores(cores)) - cores <= 1e-3
    assert -1 <= units.parse_quantity(units.format_bytes(size)) - size <= units.MIB


def test_risk_is_also_given_as_time():
    assert units.format_risk(0.01) == "1% (7.3 h a month)"
