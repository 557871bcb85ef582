/*
 * In a large job one bar stands for many ranks. It then shows their mean, with a mark for the one
 * that worked longest, so that a single slow rank still stands out.
 */
#include "export/report/rank_chart.h"

#include "base/duration.h"
#include "export/report/html.h"

#define BAR_LIMIT 128
#define LABEL_LIMIT 16

#define LEFT 64
#define TOP 10
#define PLOT_WIDTH 800
#define PLOT_HEIGHT 160

struct chart {
    double scale; /* pixels for a nanosecond */
    double bar_width;
};

static double working_time(const struct profile_rank *rank)
{
    return (double)MAX(MAX(rank->time, 0) - MAX(rank->waiting, 0), 0);
}

static void put_block(struct buffer *out, const struct chart *chart, const char *class, double x,
                      double top, double height)
{
    buffer_printf(out, "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>",
                  class, x + chart->bar_width * 0.1, TOP + PLOT_HEIGHT - top,
                  chart->bar_width * 0.8, height);
}

static void put_bar(struct buffer *out, const struct chart *chart, double x,
                    const struct profile_rank *ranks, size_t count)
{
    const struct profile_rank *busiest = ranks;
    double working = 0, waiting = 0;
    bool is_known = true;
    for (const struct profile_rank *rank = ranks; rank < ranks + count; rank++) {
        working += working_time(rank) / (double)count;
        waiting += (double)MIN(MAX(rank->waiting, 0), MAX(rank->time, 0)) / (double)count;
        busiest = working_time(rank) > working_time(busiest) ? rank : busiest;
        is_known &= rank->waiting != PROFILE_UNKNOWN;
    }

    if (count > 1)
        buffer_printf(out, "<g><title>ranks %d-%d; the busiest is ", ranks->rank,
                      ranks[count - 1].rank);
    else
        buffer_puts(out, "<g><title>");
    buffer_printf(out, "rank %d: waited %s of %s</title>", busiest->rank,
                  busiest->waiting < 0 ? "an unknown part" : duration_text(busiest->waiting).text,
                  duration_text(MAX(busiest->time, 0)).text);
    working *= chart->scale;
    waiting *= chart->scale;
    put_block(out, chart, is_known ? "working" : "untimed", x, working, working);
    put_block(out, chart, "waiting", x, working + waiting, waiting);
    if (count > 1 && is_known)
        put_block(out, chart, "busiest", x, working_time(busiest) * chart->scale + 1.5, 3);
    buffer_puts(out, "</g>\n");
}

static void put_time_axis(struct buffer *out, int64_t longest)
{
    for (int half = 0; half <= 2; half++) {
        int y = TOP + PLOT_HEIGHT - half * PLOT_HEIGHT / 2;
        buffer_printf(out, "<path class=\"grid\" d=\"M%d %dh%d\"/>", LEFT, y, PLOT_WIDTH);
        buffer_printf(out, "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>\n", LEFT - 8, y + 4,
                      half ? duration_text(longest / 2 * half).text : "0");
    }
}

void rank_chart_put(struct buffer *out, const struct profile *profile)
{
    const struct profile_rank *ranks = BUFFER_ITEMS(&profile->ranks, struct profile_rank);
    size_t count = BUFFER_COUNT(&profile->ranks, struct profile_rank);
    if (!count)
        return;
    size_t per_bar = howmany(count, BAR_LIMIT), bars = howmany(count, per_bar);
    int64_t longest = 1;
    for (size_t i = 0; i < count; i++)
        longest = MAX(longest, ranks[i].time);
    struct chart chart = {PLOT_HEIGHT / (double)longest, PLOT_WIDTH / (double)bars};

    html_begin_svg(out, "Time by rank", LEFT + PLOT_WIDTH + 24, TOP + PLOT_HEIGHT + 24);
    put_time_axis(out, longest);
    for (size_t bar = 0; bar < bars; bar++) {
        size_t first = bar * per_bar;
        double x = LEFT + chart.bar_width * (double)bar;
        put_bar(out, &chart, x, ranks + first, MIN(per_bar, count - first));
        if (bar % howmany(bars, LABEL_LIMIT) == 0)
            buffer_printf(out, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%d</text>\n",
                          x + chart.bar_width / 2, TOP + PLOT_HEIGHT + 18, ranks[first].rank);
    }
    buffer_puts(out, "</svg>\n<p class=\"note\"><i class=\"working\"></i>working "
                     "<i class=\"waiting\"></i>waiting for other ranks");
    if (per_bar > 1)
        buffer_printf(
            out,
            " <i class=\"busiest\"></i>the busiest rank's work. A bar is the mean of %zu ranks.",
            per_bar);
    buffer_puts(out, "</p>\n");
}
