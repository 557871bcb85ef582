#include "rank/torch/events.h"

#define CATEGORY "torch"
#define PLACE "group:str sequence:int request:int"
#define DATA PLACE " bytes:int dtype:str"

static const char *const fields[] = {
    [FORM_NEW_GROUP] = "group:str",
    [FORM_BARRIER] = PLACE,
    [FORM_COLLECTIVE] = DATA,
    [FORM_ROOTED] = DATA " root:int",
    [FORM_MESSAGE] = DATA " peer:int tag:int",
    [FORM_WAIT] = "call:str request:int requests:int",
};

static struct event_type wait = {.name = "wait", .form = FORM_WAIT};

/* Threads that race here are given the same type. */
static rankfs_type defined(rankfs_type *type, const char *name, const char *keys)
{
    if (UNLIKELY(!__atomic_load_n(type, __ATOMIC_ACQUIRE)))
        __atomic_store_n(type, rankfs_runtime_define(name, CATEGORY, keys), __ATOMIC_RELEASE);
    return READ_ONCE(*type);
}

static void begin(struct event_type *type, struct call *call, const rankfs_value *values)
{
    call->recorded = call->level > 0;
    if (call->recorded)
        rankfs_runtime_begin_at(defined(&type->begin, type->name, fields[type->form]), values,
                                RUNTIME_NO_NAME, call->start.ticks);
}

void event_begin_operation(struct event_type *type, struct call *call,
                           const struct operation *operation, uint64_t sequence, int64_t request)
{
    const rankfs_value values[] = {
        {.s = operation->comm ? comm_shown_name(operation->comm) : "unknown"},
        {.i = (int64_t)sequence},
        {.i = request},
        {.i = operation->bytes},
        {.s = operation->datatype ?: ""},
        {.i = operation->peer},
        {.i = operation->tag},
    };
    begin(type, call, values);
}

void event_end_operation(struct event_type *type, const struct call *call, bool failed)
{
    if (call->recorded && failed)
        rankfs_runtime_end_at(defined(&type->failed, type->name, "error:int"),
                              &(rankfs_value){.i = 1}, call->end);
    else if (call->recorded)
        rankfs_runtime_end_at(defined(&type->end, type->name, NULL), NULL, call->end);
}

void event_begin_wait(struct call *call, const struct request *first, size_t count)
{
    const rankfs_value values[] = {
        {.s = call->type->name}, {.i = first ? first->number : 0}, {.i = (int64_t)count}};
    begin(&wait, call, values);
}

void event_end_wait(const struct call *call, bool failed, int source)
{
    static rankfs_type heard;
    if (call->recorded && source >= 0)
        rankfs_runtime_end_at(defined(&heard, wait.name, "peer:int"), &(rankfs_value){.i = source},
                              call->end);
    else
        event_end_operation(&wait, call, failed);
}

void event_unseen(const char *name, uint64_t count)
{
    static rankfs_type unseen;
    const rankfs_value values[] = {{.s = name}, {.i = (int64_t)count}};
    rankfs_instant(defined(&unseen, "unseen", "call:str count:int"), values);
}
