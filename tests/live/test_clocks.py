"""Stamps that are wrong or go back cost at most a sample, and a replay still counts once."""

from datetime import datetime, timedelta

import pytest

AUTUMN = datetime(2026, 10, 25, 3)


@pytest.fixture(scope="module")
def rows(make_log):
    return make_log(2000, 3, leak=(300, 400)).drop("time").to_dicts()


def stamped(rows, key, stamps):
    return [row | {key: stamp} for row, stamp in zip(rows, stamps, strict=False)]


def times(count, seconds=10, start=datetime(2026, 3, 1)):
    return [start + timedelta(seconds=seconds * n) for n in range(count)]


def timed(rows, moments):
    return stamped(rows, "time", (moment.isoformat() for moment in moments))


@pytest.mark.parametrize("at", [0, 1, 10, 150])
@pytest.mark.parametrize("error", [25, 65, 600, 3600, 6 * 86_400, 3e9, -45, -3600, -1.7e9])
def test_a_stray_time_costs_at_most_a_sample(rows, watch, at, error):
    moments = times(200)
    moments[at] += timedelta(seconds=error)
    stream = timed(rows, moments)
    replies = watch(stream).replies
    assert len(replies) >= 199
    assert [reply["time"] for reply in replies[-40:]] == [s["time"] for s in stream[-40:]]
    assert watch([*stream, *stream]).replies == replies


def test_after_a_stray_time_the_belief_goes_on_as_if_that_sample_were_lost(samples, watch):
    stream = [*samples[:150], samples[150] | {"time": "2026-03-07T00:00:00"}, *samples[151:]]
    found = watch(stream)
    assert found.replies[151:] == watch([*samples[:150], *samples[151:]]).replies[150:]
    assert found.said == ["line 152: the stream goes on from before its last stamp, a stray one"]


def test_a_first_sample_with_a_stray_time_leaves_no_trace(samples, watch):
    found = watch([samples[150] | {"time": "2099-01-01T00:00:00"}, *samples])
    assert found.replies[1:] == watch(samples).replies


@pytest.mark.parametrize("stray", [3, 52, 120, 10**9, 0, -1])
def test_a_stray_number_costs_at_most_a_sample(rows, watch, stray):
    stream = stamped(rows, "seq", [*range(50), stray, *range(51, 200)])
    assert len(watch(stream).replies) >= 199


def test_a_stretch_of_wrong_times_costs_at_most_a_sample(rows, watch):
    for days in (6, -6):
        moments = [t + timedelta(days=days * (50 <= n < 55)) for n, t in enumerate(times(200))]
        assert len(watch(timed(rows, moments)).replies) >= 199


@pytest.mark.parametrize(
    ("first", "lowest", "size"),
    [
        (0, 0, 256),
        (250, 0, 256),
        (0, 0, 8),
        (1, 1, 3),
        (1000, 1000, 600),
        (900, 1, 999),
        (65_500, 0, 2**16),
        (32_700, -(2**15), 2**16),
        (2**32 - 9, 0, 2**32),
    ],
)
def test_a_counter_that_wraps_loses_nothing(rows, watch, verdicts, first, lowest, size):
    numbers = [(first + n - lowest) % size + lowest for n in range(len(rows))]
    stream = stamped(rows, "seq", numbers)
    found = watch(stream)
    assert verdicts(found.replies) == verdicts(watch(rows).replies)
    assert len(found.said) == 1


def test_a_counter_wraps_under_readings_that_never_change(rows, watch):
    stream = stamped(rows[:1] * 1000, "seq", (n % 256 for n in range(1000)))
    assert len(watch(stream).replies) == 1000


def test_a_counter_wraps_across_lost_messages_and_a_sender_may_boot(rows, watch):
    for numbers in ([*range(250), *range(4, 90)], [*range(5000, 5100), *range(1, 90)]):
        assert len(watch(stamped(rows, "seq", numbers)).replies) == len(numbers)


@pytest.mark.parametrize("again", [0, 100, 255, 256, 600, 899])
def test_a_replay_across_wraps_counts_once(rows, watch, tmp_path, again):
    stream = stamped(rows[:1200], "seq", (n % 256 for n in range(1200)))
    runs = [watch(part, state=tmp_path / "state") for part in (stream[:900], stream[again:])]
    assert runs[0].replies + runs[1].replies == watch(stream).replies


@pytest.mark.parametrize("again", [0, 30, 500, 1700])
def test_a_replay_from_further_back_than_the_records_counts_once(rows, watch, tmp_path, again):
    stream = timed(rows, times(2000))
    runs = [watch(part, state=tmp_path / "state") for part in (stream[:1900], stream[again:])]
    assert runs[0].replies + runs[1].replies == watch(stream).replies


def test_a_long_replay_from_the_start_counts_once_without_a_restart(rows, watch):
    stream = timed(rows, times(2000))
    assert watch([*stream[:1900], *stream]).replies == watch(stream).replies


def autumn(seconds, before, count, shift=3600):
    """Local times, with `before` of them in summer time."""
    moments = times(count, seconds, AUTUMN - timedelta(seconds=seconds * before))
    return [t - timedelta(seconds=shift * (t >= AUTUMN)) for t in moments]


@pytest.mark.parametrize(
    ("seconds", "before"), [(1, 1500), (2, 1900), (10, 500), (10, 20), (600, 30), (3600, 9)]
)
def test_the_repeated_autumn_hour_loses_nothing(rows, watch, verdicts, seconds, before):
    stream = timed(rows, autumn(seconds, before, 2000))
    assert verdicts(watch(stream, period=seconds).replies) == verdicts(watch(rows).replies)


def test_the_autumn_hour_costs_at_most_a_sample_after_a_gap(rows, watch):
    moments = autumn(2, 1900, 2100)
    assert len(watch(timed(rows, moments[:1880] + moments[1930:])).replies) >= 1999


def test_the_autumn_hour_counts_for_a_machine_at_rest(rows, watch):
    assert len(watch(timed(rows[:1] * 60, autumn(600, 30, 60))).replies) >= 59


@pytest.mark.parametrize("stop", [490, 500, 510, 900])
def test_a_restart_and_a_replay_around_the_autumn_hour_change_nothing(rows, watch, tmp_path, stop):
    stream = timed(rows, autumn(10, 500, 1000))
    runs = [watch(part, state=tmp_path / "state") for part in (stream[:stop], stream[100:])]
    assert runs[0].replies + runs[1].replies == watch(stream).replies


@pytest.mark.parametrize("shift", [35, 300, 1800, 7200, 15_000, 86_400, 10**9])
@pytest.mark.parametrize("before", [100, 1800])
def test_a_clock_that_is_put_back_costs_at_most_a_sample(rows, watch, shift, before):
    assert len(watch(timed(rows, autumn(10, before, 2000, shift))).replies) >= 1999


def test_a_sample_that_was_overtaken_is_the_only_one_lost(samples, watch):
    stream = [*samples[:20], *samples[21:25], samples[20], *samples[25:]]
    assert watch(stream).replies == watch([*samples[:20], *samples[21:]]).replies
