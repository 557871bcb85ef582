#include "torch_events/kineto_event.h"

#include "torch_events/tensors.h"

#define OPERATION_SIZE 96
#define CYCLE_NAME "PyTorch Profiler ("

/* In small letters and without underscores, since each layer spells them its own way. */
static const char *const operations[] = {"allreduce", "allgather", "reducescatter", "alltoall",
                                         "barrier"};

bool kineto_line_may_matter(const char *text)
{
    return strstr(text, "\"gloo:") || strstr(text, "nccl") || strstr(text, CYCLE_NAME);
}

static enum kineto_kind find_kind(struct json_span name, struct json_span category)
{
    if (json_equals(category, "gpu_user_annotation"))
        return KINETO_GPU_ANNOTATION;
    if (json_equals(category, "Trace") || json_starts(name, CYCLE_NAME))
        return KINETO_CYCLE;
    if (json_equals(category, "gpu_memcpy"))
        return KINETO_GPU_COPY;
    if (json_equals(category, "kernel") || json_equals(category, "Kernel"))
        return json_search(name, "nccl") ? KINETO_NCCL_KERNEL : KINETO_OTHER;
    return json_starts(name, "gloo:")                ? KINETO_GLOO
           : json_starts(name, "nccl:")              ? KINETO_NCCL_LAUNCH
           : json_starts(name, "record_param_comms") ? KINETO_COMMS_RECORD
                                                     : KINETO_OTHER;
}

static struct json_span before(struct json_span text, const char *mark)
{
    const char *found = json_search(text, mark);
    return found ? json_between(text.data, found) : text;
}

struct kineto_event kineto_event_parse(const struct line *line)
{
    struct json_span name = json_inside(line->name);
    struct kineto_event event = {find_kind(name, json_inside(line->cat)), name, line->args, name};
    if (event.kind == KINETO_GLOO || event.kind == KINETO_NCCL_LAUNCH)
        event.call = before(name, " ");
    else if (event.kind == KINETO_NCCL_KERNEL || event.kind == KINETO_COMMS_RECORD)
        event.call = before(name, "(");
    else if (json_starts(name, "ProfilerStep#"))
        event.call = before(name, "#");
    return event;
}

int64_t kineto_event_bytes(const struct kineto_event *event)
{
    struct json_span args = event->args;
    if (event->kind == KINETO_GLOO || event->kind == KINETO_NCCL_LAUNCH)
        return tensors_bytes(json_find(args, "Input Dims"), json_find(args, "Input type"));
    if (event->kind == KINETO_NCCL_KERNEL || event->kind == KINETO_COMMS_RECORD)
        return tensor_bytes(json_find(args, "In msg nelems"), json_find(args, "dtype"));
    if (event->kind == KINETO_GPU_COPY)
        return tensor_bytes(json_find(args, "bytes"), JSON_SPAN("byte"));
    return BYTES_UNKNOWN;
}

struct kineto_group kineto_event_group(const struct kineto_event *event)
{
    struct kineto_group group = {.identity = json_find(event->args, "Process Group Name")};
    if (!group.identity.size)
        group.identity = json_find(event->args, "Process Group Ranks");
    if (group.identity.size)
        json_integer(json_find(event->args, "Seq"), &group.sequence);
    return group;
}

static struct json_span label_of(const struct kineto_event *event)
{
    return json_find(event->args, "Collective name");
}

/* PyTorch numbers a peer within its group, which only in the default group is its rank. */
bool kineto_event_sends(const struct kineto_event *event, struct json_span *rank)
{
    *rank = (struct json_span){0};
    if (event->kind != KINETO_COMMS_RECORD)
        return event->kind == KINETO_GLOO && json_starts(event->call, "gloo:send");
    if (json_equals(json_find(event->args, "Process Group Description"), "\"default_pg\""))
        *rank = json_find(event->args, "Dst Rank");
    return json_equals(label_of(event), "\"send\"");
}

static const char *find_operation(struct json_span name)
{
    char plain[OPERATION_SIZE];
    size_t length = 0;
    for (size_t i = 0; i < name.size && length < sizeof(plain) - 1; i++)
        if (name.data[i] != '_')
            plain[length++] = name.data[i];
    plain[length] = '\0';
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (strcasestr(plain, operations[i]))
            return operations[i];
    return NULL;
}

const char *kineto_event_collective(const struct kineto_event *event)
{
    struct json_span label =
        event->kind == KINETO_NCCL_KERNEL ? label_of(event) : (struct json_span){0};
    return find_operation(label.size ? label : event->name);
}

bool kineto_event_is_unlabelled_exchange(const struct kineto_event *event)
{
    return event->kind == KINETO_NCCL_KERNEL && json_search(event->name, "SendRecv") &&
           !label_of(event).size;
}

bool kineto_event_launches_messages(const struct kineto_event *event)
{
    struct json_span name = event->name;
    return event->kind == KINETO_NCCL_LAUNCH &&
           (json_search(name, "send") || json_search(name, "recv") ||
            json_search(name, ":gather") || json_search(name, ":scatter"));
}
