from datetime import UTC, datetime

import pytest

from react_agent import current_time


@pytest.mark.parametrize("given", [{}, "", "local", "utc"])
def test_it_gives_the_present_moment(given):
    before = datetime.now(UTC).replace(microsecond=0)
    weekday, day, time, _ = current_time.invoke(given).split()
    moment = datetime.fromisoformat(f"{day} {time}")
    assert before <= moment <= datetime.now(UTC)
    assert weekday == f"{moment:%A}"


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "asia/tokyo", " Tokyo"])
def test_a_zone_is_known_by_its_name_or_city(zone):
    assert current_time.invoke(zone).endswith("+09:00 (JST)")


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../Tokyo", "GMT+8"])
def test_an_unknown_or_misleading_zone_is_sent_back(zone):
    assert current_time.invoke(zone).startswith("Unknown time zone")
