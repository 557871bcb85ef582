/* Reads the graph of operators that PyTorch's ExecutionTraceObserver writes. Nodes have no time. */
#include "formats/foreign/reader.h"

static void read_header(struct facts *facts, const struct json_member *member)
{
    if (json_equals(member->key, "pid"))
        json_integer(member->value, &facts->pid);
}

/* Schema 1.0.1 has it as a member, and later ones as a named attribute. */
static struct json_span find_thread(const struct json_event *node)
{
    struct json_span attribute;
    struct json_walk attributes = json_walk_array(json_event_find(node, "attrs"));
    while (json_next_element(&attributes, &attribute))
        if (json_equals(json_find(attribute, "name"), "\"tid\""))
            return json_find(attribute, "value");
    return json_event_find(node, "tid");
}

/* The node's one input is a string with a JSON list of process groups. The largest is the job. */
static void read_process_groups(struct facts *facts, const struct json_event *node)
{
    struct json_span inputs = json_event_find(node, "inputs");
    struct json_span values = json_find(inputs, "values"), group;
    struct buffer groups = {0};
    json_unquote(json_element(values.size ? values : inputs, 0), &groups);
    struct json_walk walk = json_walk_array(json_in_buffer(&groups));
    while (json_next_element(&walk, &group))
        facts_take_size(facts, json_find(group, "group_size"));
    buffer_free(&groups);
}

static void read_node(struct decoder *decoder, const struct json_event *node)
{
    struct reader_event event = {.tid = find_thread(node), .args = node->text};
    event.name = json_event_string(node, "name");
    if (json_equals(event.name, "\"## process_group:init ##\""))
        read_process_groups(&decoder->facts, node);
    decoder_emit(decoder, &event);
}

static const struct json_layout layout = {
    .array_key = "nodes",
    .header_marks = (const char *const[]){"schema", "start_ts", "finish_ts", NULL},
    .event_marks = (const char *const[]){"ctrl_deps", "rf_id", "op_schema", NULL},
    .event_keys = (const char *const[]){"id", "inputs", NULL},
    .header = read_header,
    .event = read_node,
};

const struct reader execution_trace_reader = {.format = FORMAT_EXECUTION_TRACE, .layout = &layout};
