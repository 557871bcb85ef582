/* A heartbeat is judged by its changes, whenever the reader happens to look. */
#include "formats/native/observation.h"
#include "support.h"

#define HOUR (3600 * SECOND)

static bool is_silent(struct silence *silence, int64_t uptime, int64_t now)
{
    silence_note_look(silence, uptime, now);
    return silence_length(silence) >= SILENCE_LIMIT;
}

START_TEST(a_heartbeat_that_stops_is_silent_until_it_goes_on)
{
    struct silence silence = {0};
    ck_assert(!is_silent(&silence, 7 * SECOND, HOUR));
    ck_assert(!silence.has_beaten);
    ck_assert(!is_silent(&silence, 7 * SECOND, HOUR + 4 * SECOND));
    ck_assert(is_silent(&silence, 7 * SECOND, HOUR + 5 * SECOND));
    ck_assert(!is_silent(&silence, 8 * SECOND, HOUR + 6 * SECOND));
    ck_assert(silence.has_beaten);
}
END_TEST

START_TEST(a_beat_that_came_long_before_the_look_does_not_pass_for_new)
{
    struct silence silence = {0};
    ck_assert(!is_silent(&silence, 7 * SECOND, HOUR));
    ck_assert(is_silent(&silence, 9 * SECOND, HOUR + 60 * SECOND));
}
END_TEST

START_TEST(a_slow_clock_is_not_silence_however_seldom_it_is_seen)
{
    struct silence silence = {0};
    const int64_t day = 24 * HOUR, slow_day = day - day / 2000;
    for (int64_t days = 0; days < 60; days++)
        ck_assert(!is_silent(&silence, days * slow_day, HOUR + days * day));
}
END_TEST

START_TEST(an_older_beat_from_a_cache_is_not_a_new_one)
{
    struct silence silence = {0};
    for (int64_t second = 0; second < 5; second++)
        ck_assert(!is_silent(&silence, (9 - second % 2) * SECOND, HOUR + second * SECOND));
    ck_assert(is_silent(&silence, 9 * SECOND, HOUR + 5 * SECOND));
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_test(tests, a_heartbeat_that_stops_is_silent_until_it_goes_on);
    tcase_add_test(tests, a_beat_that_came_long_before_the_look_does_not_pass_for_new);
    tcase_add_test(tests, a_slow_clock_is_not_silence_however_seldom_it_is_seen);
    tcase_add_test(tests, an_older_beat_from_a_cache_is_not_a_new_one);
}
