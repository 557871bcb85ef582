/* The rows of two runs are paired as the same code, whatever edits came between the runs. */
#include "profile/moved_rows.h"
#include "support.h"

#define ROW_LIMIT 4

struct given_row {
    const char *site, *function;
    double seconds;
    const char *partner; /* its site; NULL in the second run, and for a row that has none */
    const char *call;
};

static const struct given_row cases[][2][ROW_LIMIT] = {
    /* Time has gone from one line to another, and nothing has moved. */
    {{{"a.c:10", "f", .seconds = 4, "a.c:10"}, {"a.c:20", "f", .seconds = 1, "a.c:20"}},
     {{"a.c:10", "f", .seconds = 1}, {"a.c:20", "f", .seconds = 4}}},
    /* A loop that one run hardly entered has a few samples there, on any of its lines. */
    {{{"a.c:27", "f", .seconds = 1, "a.c:27"}, {"a.c:28", "f", .seconds = 4}},
     {{"a.c:26", "f", .seconds = 0.01}, {"a.c:27", "f", .seconds = 0.02}}},
    /* All has moved by as much as lies between two lines. */
    {{{"a.c:10", "f", .seconds = 1, "a.c:11"}, {"a.c:11", "f", .seconds = 4, "a.c:12"}},
     {{"a.c:11", "f", .seconds = 4}, {"a.c:12", "f", .seconds = 1}}},
    /* Lines were added in the middle of a function. */
    {{{"a.c:10", "f", .seconds = 1, "a.c:10"},
      {"a.c:12", "f", .seconds = 1, "a.c:12"},
      {"a.c:20", "f", .seconds = 2, "a.c:25"},
      {"a.c:23", "f", .seconds = 1, "a.c:28", "MPI_Send"}},
     {{"a.c:10", "f", .seconds = 1},
      {"a.c:12", "f", .seconds = 1},
      {"a.c:25", "f", .seconds = 9},
      {"a.c:28", "f", .seconds = 1, .call = "MPI_Send"}}},
    /* Another branch ran. */
    {{{"a.py:10", "<module>", .seconds = 1, "a.py:10", "barrier"},
      {"a.py:12", "<module>", .seconds = 3}},
     {{"a.py:10", "<module>", .seconds = 1, .call = "barrier"},
      {"a.py:14", "<module>", .seconds = 3}}},
    /* Two functions have changed places, in a file that was renamed. */
    {{{"a.c:10", "f", .seconds = 1, "b.c:30"}, {"a.c:30", "g", .seconds = 2, "b.c:10"}},
     {{"b.c:10", "g", .seconds = 2}, {"b.c:30", "f", .seconds = 1}}},
    /* Functions of one name in two files. */
    {{{"a.py:5", "forward", .seconds = 1, "a.py:9"}, {"b.py:9", "forward", .seconds = 2, "b.py:5"}},
     {{"a.py:9", "forward", .seconds = 2}, {"b.py:5", "forward", .seconds = 1}}},
    /* A binary with no lines was built again. */
    {{{"x.so+0x1a0", "f", .seconds = 1, "x.so+0x2c0", "MPI_Send"},
      {"x.so+0x1f0", "f", .seconds = 1, "x.so+0x330", "MPI_Recv"},
      {"", "g", .seconds = 1, ""}},
     {{"x.so+0x2c0", "f", .seconds = 1, .call = "MPI_Send"},
      {"x.so+0x330", "f", .seconds = 1, .call = "MPI_Recv"},
      {"", "g", .seconds = 3}}},
    /* Another call at the same line is another row. */
    {{{"a.c:10", "f", .seconds = 1, NULL, "MPI_Send"}},
     {{"a.c:10", "f", .seconds = 1, .call = "MPI_Ssend"}}},
};

static void add_rows(struct buffer *rows, const struct given_row *given)
{
    for (size_t i = 0; i < ROW_LIMIT && given[i].site; i++) {
        struct timed_row row = {
            .site = given[i].site,
            .function = given[i].function,
            .call = given[i].call ?: "",
            .state = given[i].call ? "" : "running",
            .doing = "",
            .role = "main",
            .time = given[i].seconds * SECOND,
            .is_sure = given[i].seconds >= 1,
        };
        buffer_append(rows, &row, sizeof(row));
    }
}

START_TEST(rows_find_their_partners)
{
    struct buffer rows[2] = {0};
    add_rows(&rows[0], cases[_i][0]);
    add_rows(&rows[1], cases[_i][1]);
    ck_assert_int_eq(moved_rows_pair(rows), 0);
    for (size_t i = 0; i < BUFFER_COUNT(&rows[0], struct timed_row); i++) {
        const struct timed_row *row = &BUFFER_ITEMS(&rows[0], struct timed_row)[i];
        const struct given_row *given = cases[_i][0];
        while (given->site != row->site)
            given++;
        ck_assert_pstr_eq(row->partner ? row->partner->site : NULL, given->partner);
    }
    buffer_free(&rows[0]);
    buffer_free(&rows[1]);
}
END_TEST

void tests_add(TCase *tests)
{
    tcase_add_loop_test(tests, rows_find_their_partners, 0, COUNT_OF(cases));
}
