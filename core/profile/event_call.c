#include "profile/event_call.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* PyTorch spells a type in three ways: as in C++, as its ScalarType, and as in Python. */
static const struct {
    int64_t size;
    const char *names;
} element_sizes[] = {
    {1, "@(bool|byte|?(?(un)signed )char|?(q)?(u)int8|?(c10::)float8_*)"},
    {2, "@(short?( int)|?(c10::)@(half|bfloat16)|float16|?(u)int16)"},
    {4, "@(int|float|float32|?(u)int32)"},
    {8, "@(long?( long)?( int)|double|float64|?(u)int64|complexfloat|c10::complex<float>)"},
    {16, "@(complexdouble|c10::complex<double>)"},
};

static int64_t element_size(struct json_span type)
{
    char name[32];
    type = json_inside(type);
    if (!type.size || type.size >= sizeof(name))
        return PROFILE_UNKNOWN;
    snprintf(name, sizeof(name), "%.*s", (int)type.size, type.data);
    for (size_t i = 0; i < COUNT_OF(element_sizes); i++)
        if (!fnmatch(element_sizes[i].names, name, FNM_EXTMATCH | FNM_CASEFOLD))
            return element_sizes[i].size;
    return PROFILE_UNKNOWN;
}

static int64_t multiply(int64_t bytes, struct json_span count)
{
    int64_t factor, product;
    if (bytes < 0 || !json_integer(count, &factor) || factor < 0 ||
        __builtin_mul_overflow(bytes, factor, &product))
        return PROFILE_UNKNOWN;
    return product;
}

/* `shapes` and `types` are arrays with an element for each tensor. */
static int64_t tensor_bytes(struct json_span shapes, struct json_span types)
{
    int64_t total = shapes.size ? 0 : PROFILE_UNKNOWN;
    struct json_span shape, type, length;
    struct json_walk type_walk = json_walk_array(types);
    for (struct json_walk walk = json_walk_array(shapes); json_next_element(&walk, &shape);) {
        int64_t bytes = json_next_element(&type_walk, &type) ? element_size(type) : PROFILE_UNKNOWN;
        for (struct json_walk axes = json_walk_array(shape); json_next_element(&axes, &length);)
            bytes = multiply(bytes, length);
        if (bytes < 0 || __builtin_add_overflow(total, bytes, &total))
            return PROFILE_UNKNOWN;
    }
    return total;
}

static bool name_starts(struct event_call *call, const char *start)
{
    return !strncmp(buffer_string(&call->name), start, strlen(start));
}

static void cut_name_at(struct event_call *call, const char *stops)
{
    call->name.size = strcspn(buffer_string(&call->name), stops);
}

static int rank_or_other(struct json_span value)
{
    int64_t rank;
    return json_integer(value, &rank) && rank >= 0 && rank < RANK_LIMIT ? (int)rank
                                                                        : PROFILE_OTHER_PEERS;
}

/* PyTorch numbers a peer within its group, which only in the default group is its rank. */
static int world_rank(struct json_span peer, struct json_span group_description)
{
    return json_equals(group_description, "\"default_pg\"") ? rank_or_other(peer)
                                                            : PROFILE_OTHER_PEERS;
}

/* An `nccl:` span only queues the work, and the waiting is done by the kernel on the GPU. */
static void read_kineto_communication(struct event_call *call, const struct line *line)
{
    struct json_span args = line->args;
    bool is_kernel = json_equals(line->cat, "\"kernel\"") || json_equals(line->cat, "\"Kernel\"");
    if (name_starts(call, "gloo:") || name_starts(call, "nccl:")) {
        call->role = name_starts(call, "gloo:") ? EVENT_WAIT : EVENT_CALL;
        call->bytes = tensor_bytes(json_find(args, "Input Dims"), json_find(args, "Input type"));
        cut_name_at(call, " ");
        if (name_starts(call, "gloo:send"))
            call->destination = PROFILE_OTHER_PEERS;
    } else if (is_kernel ? name_starts(call, "nccl") : name_starts(call, "record_param_comms")) {
        call->role = is_kernel ? EVENT_WAIT : EVENT_CALL;
        call->bytes =
            multiply(element_size(json_find(args, "dtype")), json_find(args, "In msg nelems"));
        cut_name_at(call, "(");
        if (!is_kernel && json_equals(json_find(args, "Collective name"), "\"send\""))
            call->destination = world_rank(json_find(args, "Dst Rank"),
                                           json_find(args, "Process Group Description"));
    }
}

static void read_kineto(struct event_call *call, const struct line *line)
{
    /* The GPU's copy of an annotation has the same name, and would count it twice. */
    if ((line->ph != 'X' && line->ph != 'B' && line->ph != 'E') ||
        json_equals(line->cat, "\"gpu_user_annotation\""))
        call->role = EVENT_IGNORED;
    else if (json_equals(line->cat, "\"Trace\""))
        call->role = EVENT_PROFILED;
    else if (name_starts(call, "ProfilerStep#"))
        cut_name_at(call, "#");
    else if (json_equals(line->cat, "\"gpu_memcpy\""))
        call->bytes = multiply(1, json_find(line->args, "bytes"));
    else
        read_kineto_communication(call, line);
}

void flight_recorder_place(struct json_span frames, struct place *place)
{
    struct line_choice choice = {.fit = FIT_PYTHON_PACKAGE};
    struct buffer path = {0};
    struct json_span frame;
    int64_t line;
    *place = (struct place){0};
    for (struct json_walk walk = json_walk_array(frames);
         !place->is_users && json_next_element(&walk, &frame); path.size = 0) {
        if (!json_unquote(json_find(frame, "filename"), &path) ||
            !json_integer(json_find(frame, "line"), &line))
            continue;
        /* Frames of C++ may be among them, and nothing but the file's name tells. */
        const char *file = buffer_string(&path);
        if (*file != '<' && fnmatch("*.py", file, 0))
            continue;
        line_choice_offer(&choice, frame.data, line_fit_of_python(file));
        if (choice.frames[0] == frame.data)
            snprintf(place->site, sizeof(place->site), "%.128s:%" PRId64, basename(file), line);
        place->is_users = choice.fit == FIT_USER;
    }
    buffer_free(&path);
}

static void read_flight_recorder(struct event_call *call, const struct line *line)
{
    struct json_span args = line->args, description = {0};
    call->bytes = tensor_bytes(json_find(args, "input_sizes"), json_find(args, "input_dtypes"));
    struct place place;
    flight_recorder_place(json_find(args, "frames"), &place);
    buffer_puts(&call->site, place.site);

    /* A send is named as in "nccl:send 0->1", and a group by its name and then its description. */
    const char *arrow = strstr(buffer_string(&call->name), "->");
    struct json_walk group = json_walk_array(json_find(args, "process_group"));
    if (arrow && json_next_element(&group, &description))
        json_next_element(&group, &description);
    if (arrow)
        call->destination = world_rank(json_between(arrow + 2, strchr(arrow, '\0')), description);
    cut_name_at(call, " ");
}

static void read_param(struct event_call *call, const struct line *line)
{
    struct json_span args = line->args;
    call->bytes = multiply(element_size(json_find(args, "dtype")), json_find(args, "in_msg_size"));
    if (json_equals(line->name, "\"send\"") || json_equals(line->name, "\"isend\""))
        call->destination = rank_or_other(json_find(args, "dst_rank"));
}

static void read_parsec(struct event_call *call, const struct line *line)
{
    bool is_send = json_equals(line->name, "\"MPI_DATA_PLD_SND\"");
    if (is_send || json_equals(line->name, "\"MPI_DATA_PLD_RCV\""))
        call->bytes = multiply(1, json_find(line->args, "msg_size"));
    if (is_send)
        call->destination = rank_or_other(json_find(line->args, "dst"));
}

int event_call_read(struct event_call *call, enum format format, const struct line *line)
{
    bool is_call = line->ph && strchr("XBEiI", line->ph);
    call->role = is_call ? EVENT_CALL : EVENT_IGNORED;
    call->name.size = call->site.size = 0;
    call->bytes = PROFILE_UNKNOWN;
    call->destination = NO_DESTINATION;
    if (!is_call)
        return 0;
    json_unquote(line->name, &call->name);
    if (format == FORMAT_KINETO)
        read_kineto(call, line);
    else if (format == FORMAT_FLIGHT_RECORDER)
        read_flight_recorder(call, line);
    else if (format == FORMAT_PARAM)
        read_param(call, line);
    else if (format == FORMAT_PARSEC)
        read_parsec(call, line);
    return buffer_error(&call->name) ?: buffer_error(&call->site);
}

void event_call_free(struct event_call *call)
{
    buffer_free(&call->name);
    buffer_free(&call->site);
}
