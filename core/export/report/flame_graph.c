#include "export/report/flame_graph.h"

#include "base/text.h"
#include "export/report/html.h"

#define BOX_LIMIT 600
#define DEPTH_LIMIT 40
#define TITLE_CHARACTERS 120

/* A frame with less than this of its caller's time begins a branch. */
#define BRANCH_SHARE 0.9

#define FLAME_WIDTH 888
#define LEAST_WIDTH 2.0
#define FRAME_HEIGHT 19
#define PADDING 4
#define CHARACTER_WIDTH 7.3 /* of the monospaced font */
#define LEAST_CHARACTERS 4

/* With no `out` it only counts. */
struct flame_drawing {
    struct buffer *out;
    const struct flame *flame;
    double least_width;
    int boxes, depth;
    bool is_cut;
};

static double width_of(const struct flame_drawing *drawing, double time)
{
    return FLAME_WIDTH * time / drawing->flame->time;
}

static const char *class_of(const struct flame_frame *frame)
{
    if (frame->is_blocked)
        return "asleep";
    return frame->owner == CODE_USER ? "own" : frame->owner ? "library" : "remark";
}

/*
 * A library's frames that only lead to one another would push what they lead to out of the picture.
 * The first of them stays, since it is what the user called, or what tells one branch from another.
 */
static bool only_leads_on(const struct flame_drawing *drawing, const struct flame_frame *frame)
{
    const struct flame *flame = drawing->flame;
    const struct flame_frame *caller = frame->caller ? flame_at(flame, frame->caller) : NULL;
    if (!frame->owner || frame->owner == CODE_USER || !caller || caller->owner == CODE_USER ||
        frame->time < BRANCH_SHARE * caller->time)
        return false;
    for (uint32_t next = frame->first_callee; next; next = flame_at(flame, next)->next)
        if (flame_at(flame, next)->owner &&
            width_of(drawing, frame->time - flame_at(flame, next)->time) < drawing->least_width)
            return true;
    return false;
}

/* A C++ name that does not fit loses its outer scopes first. */
static const char *shorten(const char *name, size_t characters)
{
    for (size_t length;
         strlen(name) > characters && !strncmp(name + (length = strcspn(name, ":<(")), "::", 2);)
        name += length + 2;
    return name;
}

static void put_box(const struct flame_drawing *drawing, const struct flame_frame *frame, double x,
                    int depth)
{
    struct buffer *out = drawing->out;
    const char *name = flame_name(drawing->flame, frame);
    double width = width_of(drawing, frame->time);
    buffer_puts(out, "<g class=\"frame\"><title>");
    html_put_text(out, name, TITLE_CHARACTERS);
    buffer_printf(out, ": %s</title>", duration_text((int64_t)MIN(frame->time, 1e18)).text);
    buffer_printf(out, "<rect class=\"%s\" x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>",
                  class_of(frame), x, depth * FRAME_HEIGHT, width - 1, FRAME_HEIGHT - 1);
    int characters = (int)((width - 2 * PADDING) / CHARACTER_WIDTH);
    if (characters >= LEAST_CHARACTERS) {
        buffer_printf(out, "<text x=\"%.1f\" y=\"%d\">", x + PADDING, depth * FRAME_HEIGHT + 13);
        html_put_text(out, shorten(name, (size_t)characters - 1), (size_t)characters - 1);
        buffer_puts(out, "</text>");
    }
    buffer_puts(out, "</g>\n");
}

/* Draws the frame `number`, those after it in its list, and all that they call. */
static void draw_frames(struct flame_drawing *drawing, uint32_t number, double x, int depth)
{
    for (; number; number = flame_at(drawing->flame, number)->next) {
        const struct flame_frame *frame = flame_at(drawing->flame, number);
        double width = width_of(drawing, frame->time);
        if (width < drawing->least_width)
            continue;
        drawing->is_cut |= depth == DEPTH_LIMIT;
        if (depth == DEPTH_LIMIT)
            return;
        bool is_drawn = !only_leads_on(drawing, frame);
        if (is_drawn && drawing->out)
            put_box(drawing, frame, x, depth);
        drawing->boxes += is_drawn;
        drawing->depth = MAX(drawing->depth, depth + is_drawn);
        draw_frames(drawing, frame->first_callee, x, depth + is_drawn);
        x += width;
    }
}

void flame_graph_put(struct buffer *out, const struct flame *flame)
{
    if (flame->time <= 0)
        return;
    struct flame_drawing drawing = {.least_width = LEAST_WIDTH / 2};
    do {
        drawing = (struct flame_drawing){.flame = flame, .least_width = 2 * drawing.least_width};
        draw_frames(&drawing, flame->first, 0, 0);
    } while (drawing.boxes > BOX_LIMIT);

    buffer_puts(out, "<h3>Flame graph</h3>\n");
    html_begin_svg(out, "Flame graph", FLAME_WIDTH, drawing.depth * FRAME_HEIGHT);
    drawing.out = out;
    draw_frames(&drawing, flame->first, 0, 0);
    buffer_printf(out,
                  "</svg>\n<p class=\"note\"><i class=\"own\"></i>your code <i class=\"library\">"
                  "</i>libraries <i class=\"asleep\"></i>blocked. Callers are above, and width is "
                  "time over all ranks and threads.%s Whole stacks are in "
                  "<code>export/hotspots.folded</code>.</p>\n",
                  drawing.is_cut ? " The deepest frames are not drawn." : "");
}
