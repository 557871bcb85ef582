#include "rank/mpi/events.h"

#include <inttypes.h>
#include <stdio.h>

#define LIST_LIMIT 59000 /* within what an event's strings may hold */
#define NUMBER_SIZE 24

/* A set of fields. Its two extra members make it never empty, and add the call's arguments. */
#define HAS(field) (1U << (field))
#define SHAPE_VALID HAS(FIELD_COUNT)
#define SHAPE_ARRIVAL (HAS(FIELD_PEER) | HAS(FIELD_TAG) | HAS(FIELD_BYTES))
#define SHAPE_DETAILED HAS(FIELD_COUNT + 1)

static const struct {
    const char *name;
    const char *type;
} fields[FIELD_COUNT] = {
    [FIELD_PEER] = {"peer", "int"},
    [FIELD_TAG] = {"tag", "int"},
    [FIELD_BYTES] = {"bytes", "int"},
    [FIELD_COMM] = {"comm", "str"},
    [FIELD_SOURCE] = {"source", "int"},
    [FIELD_RECV_TAG] = {"recv_tag", "int"},
    [FIELD_RECV_BYTES] = {"recv_bytes", "int"},
    [FIELD_ROOT] = {"root", "int"},
    [FIELD_SEQUENCE] = {"sequence", "int"},
    [FIELD_FILENAME] = {"filename", "str"},
    [FIELD_REQUEST] = {"request", "int"},
    [FIELD_CANCELLED] = {"cancelled", "int"},
    [FIELD_COMPLETED] = {"completed", "int"},
    [FIELD_REQUESTS] = {"requests", "str"},
    [FIELD_NEWCOMM] = {"newcomm", "str"},
    [FIELD_CODE] = {"code", "int"},
    [FIELD_ERROR] = {"error", "int"},
};

/* An event's args. They are put in the order of enum event_field. */
struct args {
    uint32_t shape;
    unsigned count;
    unsigned comm; /* its place among the values */
    rankfs_value values[FIELD_COUNT + CALL_PARAMETERS];
};

static inline void args_init(struct args *args)
{
    args->shape = SHAPE_VALID;
    args->count = args->comm = 0;
}

static inline void put(struct args *args, enum event_field field, rankfs_value value)
{
    args->shape |= HAS(field);
    if (field == FIELD_COMM)
        args->comm = args->count;
    args->values[args->count++] = value;
}

static inline void put_number(struct args *args, enum event_field field, int64_t number)
{
    put(args, field, (rankfs_value){.i = number});
}

/* Whether the event already has a field of the parameter's name, which then stands for it. */
static bool is_shown(uint32_t shape, const struct parameter *parameter)
{
    for (enum event_field field = 0; field < FIELD_COUNT; field++)
        if (shape & HAS(field) && !strcmp(fields[field].name, parameter->name))
            return true;
    return false;
}

/* A name means one thing in every event, so an argument does not take that of another field. */
static const char *suffix_of(const struct parameter *parameter)
{
    return is_shown(~0U, parameter) ? "_arg" : "";
}

static rankfs_type define(const struct mpi_function *function, uint32_t shape)
{
    struct buffer list = {0};
    for (enum event_field field = 0; field < FIELD_COUNT; field++)
        if (shape & HAS(field))
            buffer_printf(&list, " %s:%s", fields[field].name, fields[field].type);
    for (const struct parameter *each = function->parameters; shape & SHAPE_DETAILED && each->name;
         each++)
        if (!is_shown(shape, each))
            buffer_printf(&list, " %s%s:%s", each->name, suffix_of(each),
                          each->kind == PARAMETER_NUMBER ? "int" : "str");
    rankfs_type defined = rankfs_runtime_define(function->type.name, "mpi",
                                                list.size ? buffer_string(&list) + 1 : NULL);
    buffer_free(&list);
    return defined;
}

static NEVER_INLINE rankfs_type learn_type(struct mpi_function *function, uint32_t shape)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    rankfs_type defined = define(function, shape);
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; defined && i < EVENT_SHAPES && function->events[i].shape != shape; i++) {
        if (!function->events[i].shape) {
            function->events[i].type = defined;
            function->events[i].shape = shape; /* pairs with the load in type_of */
            break;
        }
    }
    pthread_mutex_unlock(&mutex);
    return defined;
}

static inline rankfs_type type_of(struct mpi_function *function, uint32_t shape)
{
    for (size_t i = 0; i < EVENT_SHAPES; i++)
        if (LIKELY(atomic_load_explicit(&function->events[i].shape, memory_order_acquire) == shape))
            return function->events[i].type;
    return learn_type(function, shape);
}

static NEVER_INLINE rankfs_type learn_usual_type(struct mpi_function *function,
                                                 enum usual_event which, uint32_t shape)
{
    rankfs_type type = type_of(function, shape | SHAPE_VALID);
    __atomic_store_n(&function->usual_events[which], type, __ATOMIC_RELEASE);
    return type;
}

static ALWAYS_INLINE rankfs_type usual_type(const struct call *call, enum usual_event which,
                                            uint32_t shape)
{
    struct mpi_function *function = call_function(call);
    /* Pairs with the store above: the type's definition is whole. */
    rankfs_type type = __atomic_load_n(&function->usual_events[which], __ATOMIC_ACQUIRE);
    return LIKELY(type) ? type : learn_usual_type(function, which, shape);
}

static const char *op_name(MPI_Op op)
{
#define NAMED(op) \
    {             \
        op, #op   \
    }
    static const struct {
        MPI_Op op;
        const char *name;
    } ops[] = {
        NAMED(MPI_SUM),    NAMED(MPI_PROD), NAMED(MPI_MAX),     NAMED(MPI_MIN),   NAMED(MPI_MAXLOC),
        NAMED(MPI_MINLOC), NAMED(MPI_LAND), NAMED(MPI_LOR),     NAMED(MPI_LXOR),  NAMED(MPI_BAND),
        NAMED(MPI_BOR),    NAMED(MPI_BXOR), NAMED(MPI_REPLACE), NAMED(MPI_NO_OP),
    };
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (ops[i].op == op)
            return ops[i].name;
    return NULL;
}

static rankfs_value show_argument(const struct call *call, size_t index, char text[NUMBER_SIZE])
{
    intptr_t argument = call_scratch(call)->arguments[index];
    const char *name = NULL;
    switch (call_function(call)->parameters[index].kind) {
    case PARAMETER_NUMBER:
        return (rankfs_value){.i = argument};
    case PARAMETER_DATATYPE:
        name = datatype_guess_name(&thread_scratch(call)->datatypes, (MPI_Datatype)argument);
        break;
    case PARAMETER_OP:
        name = op_name((MPI_Op)argument);
        break;
    case PARAMETER_ADDRESS:
        break;
    }
    snprintf(text, NUMBER_SIZE, "0x%" PRIxPTR, (uintptr_t)argument);
    return (rankfs_value){.s = name ? name : text};
}

static NEVER_INLINE void begin_detailed(struct call *call, struct args *args)
{
    char texts[CALL_PARAMETERS][NUMBER_SIZE];
    for (size_t i = 0; call_function(call)->parameters[i].name; i++)
        if (!is_shown(args->shape, &call_function(call)->parameters[i]))
            args->values[args->count++] = show_argument(call, i, texts[i]);
    rankfs_runtime_begin_at(type_of(call_function(call), args->shape | SHAPE_DETAILED),
                            args->values, RUNTIME_NO_NAME, call->start.ticks);
}

static inline void begin(struct call *call, struct args *args)
{
    call->recorded = true;
    if (UNLIKELY(call_is_detailed(call))) {
        begin_detailed(call, args);
        return;
    }
    bool only_name = (args->shape & (HAS(FIELD_COMM) | HAS(FIELD_FILENAME))) == HAS(FIELD_COMM);
    /* A poll is recorded as it returns, after any calls that a callback has made inside it. */
    uint64_t ticks = call->type->mode == CALL_POLLING ? call->end : call->start.ticks;
    rankfs_runtime_begin_at(type_of(call_function(call), args->shape), args->values,
                            only_name ? args->comm : RUNTIME_NO_NAME, ticks);
}

static inline void end(struct call *call, const struct args *args)
{
    rankfs_runtime_end_at(type_of(call_function(call), args->shape), args->values, call->end);
}

void event_begin(struct call *call)
{
    if (!call->level)
        return;
    struct args args;
    args_init(&args);
    begin(call, &args);
}

void event_begin_with(struct call *call, enum event_field field, rankfs_value value)
{
    if (!call->level)
        return;
    struct args args;
    args_init(&args);
    put(&args, field, value);
    begin(call, &args);
}

static inline void put_operation(struct args *args, const struct operation *operation)
{
    bool collective = operation->kind == SNAPSHOT_COLLECTIVE;
    bool message = operation->kind >= SNAPSHOT_SEND && operation->kind <= SNAPSHOT_PROBE;
    int no_peer = operation->kind == SNAPSHOT_LOCK ? SNAPSHOT_ANY : SNAPSHOT_NONE;
    if (message || (!collective && operation->peer != no_peer))
        put_number(args, FIELD_PEER, operation->peer);
    if (message)
        put_number(args, FIELD_TAG, operation->tag);
    if (operation->bytes != NO_BYTES)
        put_number(args, FIELD_BYTES, operation->bytes);
    if (operation->comm || operation->kind != SNAPSHOT_OTHER)
        put(args, FIELD_COMM, (rankfs_value){.s = comm_name(operation->comm)});
    if (collective && operation->peer != SNAPSHOT_NONE)
        put_number(args, FIELD_ROOT, operation->peer);
    if (operation->sequence)
        put_number(args, FIELD_SEQUENCE, (int64_t)operation->sequence);
}

static inline void put_request(struct args *args, const struct call *call)
{
    if (call->type->mode >= CALL_NONBLOCKING)
        put_number(args, FIELD_REQUEST, call->request_number);
}

void event_begin_operation(struct call *call, const struct operation *operation)
{
    if (!call->level)
        return;
    struct args args;
    args_init(&args);
    put_operation(&args, operation);
    put_request(&args, call);
    begin(call, &args);
}

static NEVER_INLINE void begin_unusual_message(struct call *call, const struct operation *message)
{
    event_begin_operation(call, message);
}

void event_begin_message(struct call *call, const struct operation *message)
{
    if (!call->level)
        return;
    if (UNLIKELY(call_is_detailed(call) || message->bytes == NO_BYTES)) {
        begin_unusual_message(call, message);
        return;
    }
    call->recorded = true;
    rankfs_runtime_begin_message(usual_type(call, USUAL_MESSAGE, SHAPE_ARRIVAL | HAS(FIELD_COMM)),
                                 call->start.ticks, message->peer, message->tag, message->bytes,
                                 comm_name(message->comm));
}

void event_begin_open(struct call *call, const struct operation *operation, const char *filename)
{
    if (!call->level)
        return;
    struct args args;
    args_init(&args);
    put_operation(&args, operation);
    put(&args, FIELD_FILENAME, (rankfs_value){.s = filename ?: ""});
    begin(call, &args);
}

void event_begin_exchange(struct call *call, const struct operation *send,
                          const struct operation *receive)
{
    if (!call->level)
        return;
    struct args args;
    args_init(&args);
    put_operation(&args, send);
    put_number(&args, FIELD_SOURCE, receive->peer);
    put_number(&args, FIELD_RECV_TAG, receive->tag);
    put_number(&args, FIELD_RECV_BYTES, receive->bytes);
    put_request(&args, call);
    begin(call, &args);
}

void event_end(struct call *call, int result)
{
    if (!call->recorded)
        return;
    if (LIKELY(result == MPI_SUCCESS))
        rankfs_runtime_end_at(usual_type(call, USUAL_END, 0), NULL, call->end);
    else
        event_end_with(call, FIELD_ERROR, (rankfs_value){.i = result});
}

void event_end_with(struct call *call, enum event_field field, rankfs_value value)
{
    if (!call->recorded)
        return;
    struct args args;
    args_init(&args);
    put(&args, field, value);
    end(call, &args);
}

static inline void put_arrival(struct args *args, const struct message_arrival *arrival)
{
    put_number(args, FIELD_PEER, arrival->peer);
    put_number(args, FIELD_TAG, arrival->tag);
    put_number(args, FIELD_BYTES, arrival->bytes);
}

void event_end_arrival(struct call *call, const struct message_arrival *arrival)
{
    if (LIKELY(call->recorded))
        rankfs_runtime_end_message(usual_type(call, USUAL_ARRIVAL, SHAPE_ARRIVAL), call->end,
                                   arrival->peer, arrival->tag, arrival->bytes);
}

void event_end_request(struct call *call, const struct event_request_end *ending)
{
    if (!call->recorded)
        return;
    struct args args;
    args_init(&args);
    if (ending->received)
        put_arrival(&args, &ending->arrival);
    if (ending->number)
        put_number(&args, FIELD_REQUEST, ending->number);
    if (ending->cancelled)
        put_number(&args, FIELD_CANCELLED, 1);
    end(call, &args);
}

/* printf would cost several times what the rest of an MPI_Waitall's tracing does. */
static ALWAYS_INLINE char *list_number(char *next, char before, int64_t number)
{
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if (before)
        *next++ = before;
    if (number < 0)
        *next++ = '-';
    char *end = next + 1;
    for (uint64_t limit = 10; rest >= limit; limit *= 10)
        end++;
    for (char *digit = end; digit > next; rest /= 10)
        *--digit = (char)('0' + rest % 10);
    return end;
}

void event_list_add(struct buffer *list, const struct event_request_end *ending)
{
    bool fits = ending->number && list->size <= LIST_LIMIT;
    char *next = fits ? buffer_reserve(list, (size_t)4 * NUMBER_SIZE) : NULL;
    if (!next)
        return;
    next = list_number(next, list->size ? ',' : '\0', ending->number);
    if (ending->cancelled)
        next = stpcpy(next, "=cancelled");
    if (ending->received) {
        next = list_number(next, '=', ending->arrival.peer);
        next = list_number(next, ':', ending->arrival.tag);
        next = list_number(next, ':', ending->arrival.bytes);
    }
    list->size = (size_t)(next - list->data);
}

void event_end_list(struct call *call, int64_t completed, struct buffer *list)
{
    if (!call->recorded)
        return;
    struct args args;
    args_init(&args);
    put_number(&args, FIELD_COMPLETED, completed);
    put(&args, FIELD_REQUESTS, (rankfs_value){.s = buffer_string(list)});
    end(call, &args);
}
