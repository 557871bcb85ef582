#include "rank/torch/call_types.h"

#include <stdio.h>
#include <stdlib.h>

#define TYPE(title, mode, waits, form)                                      \
    {                                                                       \
        .call = {title, mode, waits}, .wait = {title, CALL_BLOCKING, true}, \
        .event = {title, form, 0, 0, 0},                                    \
    }

static const struct {
    const char *name;
    enum event_form form;
} calls[TORCH_CALL_COUNT] = {
    [TORCH_SEND] = {"send", FORM_MESSAGE},
    [TORCH_RECV] = {"recv", FORM_MESSAGE},
    [TORCH_BARRIER] = {"barrier", FORM_BARRIER},
    [TORCH_MONITORED_BARRIER] = {"monitored_barrier", FORM_BARRIER},
    [TORCH_BROADCAST] = {"broadcast", FORM_ROOTED},
    [TORCH_REDUCE] = {"reduce", FORM_ROOTED},
    [TORCH_ALL_REDUCE] = {"all_reduce", FORM_COLLECTIVE},
    [TORCH_GATHER] = {"gather", FORM_ROOTED},
    [TORCH_ALL_GATHER] = {"all_gather", FORM_COLLECTIVE},
    [TORCH_SCATTER] = {"scatter", FORM_ROOTED},
    [TORCH_REDUCE_SCATTER] = {"reduce_scatter", FORM_COLLECTIVE},
    [TORCH_ALL_TO_ALL] = {"all_to_all", FORM_COLLECTIVE},
};

static struct torch_type new_group_types[] = {
    TYPE("new_group", CALL_BLOCKING, true, FORM_NEW_GROUP),
    TYPE("init_process_group", CALL_BLOCKING, true, FORM_NEW_GROUP),
    TYPE("split_group", CALL_BLOCKING, true, FORM_NEW_GROUP),
    TYPE("shrink_group", CALL_BLOCKING, true, FORM_NEW_GROUP),
};

static void describe_call(struct backend_type *type, enum torch_call call)
{
    char title[sizeof(type->call_names[call])];
    snprintf(title, sizeof(title), "%s:%s", type->name, calls[call].name);
    const char *kept = memcpy(type->call_names[call], title, sizeof(title));
    bool blocks = call == TORCH_MONITORED_BARRIER || type->manner == RUNS_ANYHOW;
    /* A GPU's barrier also holds up the thread, but it is the stream that waits for the others. */
    bool waits = blocks || (call == TORCH_BARRIER && type->manner == RUNS_ON_GPU);
    type->calls[call] = (struct torch_type)TYPE(kept, blocks ? CALL_BLOCKING : CALL_NONBLOCKING,
                                                waits, calls[call].form);
}

struct backend_type *backend_type_find(const char *name, enum backend_manner manner)
{
    static struct backend_type *newest;
    struct backend_type *type = newest;
    while (type && (type->manner != manner || strncmp(type->name, name, sizeof(type->name) - 1)))
        type = type->next;
    if (type || !(type = malloc(sizeof(*type))))
        return type;
    *type = (struct backend_type){
        .manner = manner, .sends_when_received = !strcmp(name, "gloo"), .next = newest};
    memcpy(type->name, name, strnlen(name, sizeof(type->name) - 1));
    for (enum torch_call call = 0; call < TORCH_CALL_COUNT; call++)
        describe_call(type, call);
    return newest = type;
}

enum torch_call torch_call_find(const char *name)
{
    enum torch_call call = 0;
    while (call < TORCH_CALL_COUNT && strcmp(calls[call].name, name))
        call++;
    return call;
}

struct torch_type *new_group_type_find(const char *name)
{
    size_t i = COUNT_OF(new_group_types) - 1;
    while (i && strcmp(new_group_types[i].call.name, name))
        i--;
    return &new_group_types[i];
}
