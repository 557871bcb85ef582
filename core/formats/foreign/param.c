/* Reads PARAM's basic trace: one array of communication and compute steps. */
#include "formats/foreign/reader.h"

static void read_step(struct decoder *decoder, const struct json_event *step)
{
    struct reader_event event = {.name = json_event_string(step, "comms"), .args = step->text};
    if (!event.name.size)
        event.name = json_event_string(step, "compute");
    event.has_ts = json_scaled(json_event_find(step, "startTime_ns"), 0, &event.ts);
    facts_take_size(&decoder->facts, json_event_find(step, "world_size"));
    decoder_emit(decoder, &event);
}

static const char *const kinds[] = {"comms", "compute", NULL};

static const struct json_layout layout = {
    .bare = true,
    .event_marks = kinds,
    .event_keys = kinds,
    .event = read_step,
};

const struct reader param_reader = {.format = FORMAT_PARAM, .layout = &layout};
