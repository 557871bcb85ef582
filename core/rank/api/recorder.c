#include "rank/api/recorder.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/api/spans.h"
#include "rank/guest/guest.h"
#include "rank/guest/runtime.h"
#include "rank/guest/wakeup.h"
#include "rank/log/rings.h"
#include "rank/log/types.h"

/* The functions behind these macros are defined here. */
#undef rankfs_begin
#undef rankfs_end
#undef rankfs_instant

/* The producer's side of one ring. */
struct recorder {
    uint64_t gate; /* as it was when the rest was last checked */
    uint64_t head;
    uint64_t limit;  /* a record that starts before this needs no further check */
    uint64_t events; /* that the ring has had */
    struct ring_memory *memory;
    struct ring *ring;
    int tid;          /* whose events the ring is taking, or 0 */
    uint64_t sharing; /* the trace in which it was refused a ring of its own */
};

/* A record being written. */
struct draft {
    uint64_t *record;
    uint32_t words;
    uint64_t check;
};

int rankfs_trace_level;

/* 0 while events are off. Any change sends each thread's next event down the slow path. */
static _Alignas(64) _Atomic uint64_t gate;

static _Atomic bool is_open, wakeup_wanted;
static _Atomic uint64_t traces_opened;
static pthread_key_t exit_key;
static __thread struct recorder own __attribute__((tls_model("initial-exec")));
static __thread int own_tid __attribute__((tls_model("initial-exec")));

static const rankfs_value no_values[FIELD_LIMIT];

static pthread_mutex_t shared_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct recorder shared;

static ALWAYS_INLINE void draft_put(struct draft *draft, uint64_t word)
{
    draft->record[draft->words++] = word;
    draft->check = check_add(draft->check, word);
}

static ALWAYS_INLINE struct draft draft_start(const struct recorder *recorder, uint64_t ticks)
{
    struct draft draft = {
        .record = &recorder->memory->words[recorder->head % RING_WORDS],
        .words = 1,
        .check = check_start(recorder->head),
    };
    draft_put(&draft, ticks);
    return draft;
}

/* `label` has all but the size and the check. */
static ALWAYS_INLINE void draft_finish(struct recorder *recorder, struct draft *draft,
                                       uint64_t label)
{
    draft->record[0] = check_finish(draft->check, label | (uint64_t)draft->words << LABEL_WORDS);
    recorder->head += draft->words;
    /* Pairs with the helper's load in log_writer_drain: the record is whole before it counts. */
    atomic_store_explicit(&recorder->memory->head, recorder->head, memory_order_release);
}

/* Returns whether the strings had to be cut. They are mostly short, so they go byte by byte. */
static ALWAYS_INLINE bool draft_put_strings(struct draft *draft, uint64_t fields,
                                            const rankfs_value *values)
{
    size_t room = RECORD_TEXT_LIMIT;
    uint64_t word = 0;
    unsigned shift = 0;
    bool cut = false;
    for (; fields; fields &= fields - 1) {
        const char *text = values[__builtin_ctzll(fields)].s;
        unsigned char byte;
        do {
            byte = text ? (unsigned char)*text++ : 0;
            if (UNLIKELY(byte && !room)) {
                cut = true;
                byte = 0;
            }
            room -= byte != 0;
            word |= (uint64_t)byte << shift;
            if ((shift += 8) == 64) {
                draft_put(draft, word);
                word = shift = 0;
            }
        } while (byte);
    }
    if (shift)
        draft_put(draft, word);
    return cut;
}

static ALWAYS_INLINE void draft_finish_event(struct recorder *recorder, struct draft *draft,
                                             uint64_t label)
{
    draft_finish(recorder, draft, label & LABEL_UNCHECKED);
    recorder->events++;
}

/* For a type with no strings. */
static ALWAYS_INLINE void put_numbers(struct recorder *recorder, uint64_t label,
                                      const rankfs_value *values, uint64_t ticks)
{
    struct draft draft = draft_start(recorder, ticks);
    for (uint32_t field = 0; field < label_numbers(label); field++)
        draft_put(&draft, (uint64_t)values[field].i);
    draft_finish_event(recorder, &draft, label);
}

static void put_event(struct recorder *recorder, uint64_t label, const rankfs_value *values,
                      uint64_t ticks)
{
    if (!(label & TYPE_HAS_TEXT)) {
        put_numbers(recorder, label, values, ticks);
        return;
    }
    struct draft draft = draft_start(recorder, ticks);
    const struct definition *definition = types_defined[label_type(label)];
    uint64_t text_fields = definition->text_fields;
    for (uint32_t field = 0, count = definition->field_count; field < count; field++)
        if (!(text_fields >> field & 1))
            draft_put(&draft, (uint64_t)values[field].i);
    label |= (uint64_t)draft_put_strings(&draft, text_fields, values) << LABEL_CUT;
    draft_finish_event(recorder, &draft, label);
}

static void put_thread_notice(struct recorder *recorder, int tid, uint64_t ticks)
{
    struct draft draft = draft_start(recorder, ticks);
    draft_put(&draft, (uint64_t)tid);
    draft_put(&draft, recorder->events);
    draft_finish(recorder, &draft, label_make(0, NOTICE_THREAD, 2));
    recorder->tid = tid;
}

static void put_type_notice(struct recorder *recorder, const struct definition *definition)
{
    struct draft draft = draft_start(recorder, 0);
    draft_put(&draft, label_type(definition->type));
    for (size_t at = 0; at < definition->size; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, definition->text + at, MIN(sizeof(word), definition->size - at));
        draft_put(&draft, word);
    }
    draft_finish(recorder, &draft, label_make(0, NOTICE_TYPE, 1));
}

static void attach(struct recorder *recorder, struct ring *ring)
{
    *recorder = (struct recorder){.ring = ring};
    if (ring) {
        recorder->memory = ring->memory;
        recorder->events = ring->events;
        recorder->head = atomic_load_explicit(&ring->memory->head, memory_order_relaxed);
    }
}

static void detach(struct recorder *recorder)
{
    if (recorder->ring) {
        recorder->ring->events = recorder->events;
        ring_give_back(recorder->ring);
    }
    attach(recorder, NULL);
}

static void detach_if_retired(struct recorder *recorder)
{
    if (recorder->ring && recorder->ring->retired)
        detach(recorder);
}

/* Readies the ring for a record of the thread `tid`. Returns false if there is no room. */
static bool make_room(struct recorder *recorder, int tid, uint64_t ticks)
{
    bool stride_is_over = recorder->head >= recorder->limit;
    if (stride_is_over && !(recorder->limit = ring_start_stride(recorder->ring, recorder->head)))
        return false;
    if (stride_is_over || recorder->tid != tid)
        put_thread_notice(recorder, tid, ticks);
    return true;
}

static void put_or_drop(struct recorder *recorder, uint64_t label, const rankfs_value *values,
                        uint64_t ticks)
{
    if (make_room(recorder, own_tid, ticks))
        put_event(recorder, label, values, ticks);
    else
        recorder->memory->dropped++;
}

/* Locks the shared recorder, and returns whether it has a ring. */
static bool lock_shared(void)
{
    pthread_mutex_lock(&shared_mutex);
    detach_if_retired(&shared);
    if (!shared.ring)
        attach(&shared, ring_take_shared());
    return shared.ring;
}

/* It waits a round, so that the program's own destructors still record in the same ring. */
static void detach_at_exit(void *round)
{
    if (round == &own)
        pthread_setspecific(exit_key, &exit_key);
    else
        detach(&own);
}

static void create_exit_key(void)
{
    pthread_key_create(&exit_key, detach_at_exit);
}

static void find_own_ring(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    own_tid = (int)syscall(SYS_gettid);
    attach(&own, ring_take());
    /* It keeps to the shared ring, or its events might overtake each other. */
    own.sharing = own.ring ? 0 : traces_opened;
    pthread_setspecific(exit_key, &own);
}

/* `current` is the gate, which is open. */
static NEVER_INLINE void record_slowly(uint64_t label, const rankfs_value *values, uint64_t ticks,
                                       uint64_t current)
{
    AS_GUEST;
    spans_catch_up();
    detach_if_retired(&own);
    if (!own.ring && own.sharing != traces_opened)
        find_own_ring();
    if (own.ring) {
        put_or_drop(&own, label, values, ticks);
        own.gate = current;
    } else {
        if (lock_shared())
            put_or_drop(&shared, label, values, ticks);
        pthread_mutex_unlock(&shared_mutex);
    }
    if (wakeup_wanted && atomic_exchange(&wakeup_wanted, false))
        wakeup_helper();
}

/* Whether the thread's ring takes a record as it is. While events are off, it never does. */
static ALWAYS_INLINE bool own_is_ready(void)
{
    return own.gate == atomic_load_explicit(&gate, memory_order_relaxed) && own.head < own.limit;
}

/* For any event. The callers take the common ones themselves, and so save no registers. */
static NEVER_INLINE void record_at(uint64_t label, const rankfs_value *values, uint64_t ticks)
{
    uint64_t current = gate; /* pairs with recorder_set_level: the trace is seen whole */
    if (!current || !(label & TYPE_VALID))
        return;
    if (own_is_ready())
        put_event(&own, label, values ? values : no_values, ticks);
    else
        record_slowly(label, values ? values : no_values, ticks, current);

    if (type_span_number(label) && label_phase(label) == PHASE_BEGIN)
        spans_begin(label, ticks);
    else if (label_phase(label) == PHASE_END)
        spans_end(label, ticks);
}

static NEVER_INLINE void record_now(uint64_t label, const rankfs_value *values)
{
    if (atomic_load_explicit(&gate, memory_order_relaxed))
        record_at(label, values, runtime_ticks());
}

static ALWAYS_INLINE void record(uint64_t label, const rankfs_value *values, enum phase phase)
{
    if (UNLIKELY(!(label & TYPE_QUICK) || !own_is_ready())) {
        record_now(label | phase, values);
        return;
    }
    uint64_t ticks = ticks_read(true);
    put_numbers(&own, label | phase, values ? values : no_values, ticks);
    if (phase == PHASE_BEGIN)
        spans_begin(label, ticks);
    else if (phase == PHASE_END)
        spans_end(label, ticks);
}

void rankfs_begin(rankfs_type type, const rankfs_value *values)
{
    record(type, values, PHASE_BEGIN);
}

void rankfs_end(rankfs_type type)
{
    const uint64_t fields = TYPE_HAS_TEXT | label_make(0, 0, 2 * FIELD_LIMIT - 1);
    record(type & ~fields, NULL, PHASE_END);
}

void rankfs_instant(rankfs_type type, const rankfs_value *values)
{
    record(type, values, PHASE_INSTANT);
}

/* The rest of a B event whose last field is a short_name. */
static ALWAYS_INLINE void finish_with_name(struct draft *draft, rankfs_type type, const char *text)
{
    const union short_name *name = (const void *)text;
    draft_put(draft, name->words[0]);
    if (name->text[sizeof(uint64_t) - 1])
        draft_put(draft, name->words[1]);
    draft_finish_event(&own, draft, type | PHASE_BEGIN);
    /* Stores take effect in order, so a miss here would hold up the runtime's own next store. */
    __builtin_prefetch(draft->record + 16, 1);
    __builtin_prefetch(draft->record + 24, 1);
}

void rankfs_runtime_begin_at(rankfs_type type, const rankfs_value *values, uint32_t name,
                             uint64_t ticks)
{
    if (UNLIKELY(name == RUNTIME_NO_NAME || !(type & TYPE_VALID) || !own_is_ready())) {
        record_at(type | PHASE_BEGIN, values, ticks);
        return;
    }
    struct draft draft = draft_start(&own, ticks);
    for (uint32_t number = 0; number < label_numbers(type); number++)
        draft_put(&draft, (uint64_t)values[number + (number >= name)].i);
    finish_with_name(&draft, type, values[name].s);
}

void rankfs_runtime_end_at(rankfs_type type, const rankfs_value *values, uint64_t ticks)
{
    if (LIKELY(type & TYPE_QUICK && own_is_ready()))
        put_numbers(&own, type | PHASE_END_WITH_VALUES, values ? values : no_values, ticks);
    else
        record_at(type | PHASE_END_WITH_VALUES, values, ticks);
}

static NEVER_INLINE void record_message(uint64_t label, uint64_t ticks, int64_t peer, int64_t tag,
                                        int64_t bytes, const char *comm)
{
    record_at(label, (rankfs_value[]){{.i = peer}, {.i = tag}, {.i = bytes}, {.s = comm}}, ticks);
}

static ALWAYS_INLINE struct draft draft_message(uint64_t ticks, int64_t peer, int64_t tag,
                                                int64_t bytes)
{
    struct draft draft = draft_start(&own, ticks);
    draft_put(&draft, (uint64_t)peer);
    draft_put(&draft, (uint64_t)tag);
    draft_put(&draft, (uint64_t)bytes);
    return draft;
}

void rankfs_runtime_begin_message(rankfs_type type, uint64_t ticks, int64_t peer, int64_t tag,
                                  int64_t bytes, const char *comm)
{
    if (UNLIKELY(!(type & TYPE_VALID) || !own_is_ready())) {
        record_message(type | PHASE_BEGIN, ticks, peer, tag, bytes, comm);
        return;
    }
    struct draft draft = draft_message(ticks, peer, tag, bytes);
    finish_with_name(&draft, type, comm);
}

void rankfs_runtime_end_message(rankfs_type type, uint64_t ticks, int64_t peer, int64_t tag,
                                int64_t bytes)
{
    if (UNLIKELY(!(type & TYPE_VALID) || !own_is_ready())) {
        record_message(type | PHASE_END_WITH_VALUES, ticks, peer, tag, bytes, NULL);
        return;
    }
    struct draft draft = draft_message(ticks, peer, tag, bytes);
    draft_finish_event(&own, &draft, type | PHASE_END_WITH_VALUES);
}

/* The helper writes definitions to the log itself. This copy is for a kill that comes first. */
static void announce_type(const struct definition *definition)
{
    if (lock_shared() && make_room(&shared, shared.tid, runtime_ticks()))
        put_type_notice(&shared, definition);
    pthread_mutex_unlock(&shared_mutex);
}

rankfs_type rankfs_runtime_define(const char *name, const char *category, const char *fields)
{
    if (!is_open)
        return 0;
    AS_GUEST;
    return types_define(name, category, fields, announce_type);
}

rankfs_type rankfs_define(const char *name, const char *fields)
{
    return rankfs_runtime_define(name, NULL, fields);
}

void rankfs_debug(const char *format, ...)
{
    static _Atomic rankfs_type type;
    if (RANKFS_LEVEL() < 2 || !format)
        return;
    AS_GUEST;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    if (!type)
        type = rankfs_runtime_define("debug", "debug", "message:str");
    rankfs_instant(type, &(rankfs_value){.s = message});
    free(message);
}

static uint64_t new_gate(void)
{
    static _Atomic uint64_t last;
    return ++last;
}

void recorder_set_level(int level)
{
    if (!is_open && level != RECORDER_CLOSED)
        traces_opened++;
    is_open = level != RECORDER_CLOSED;
    if (atomic_exchange(&gate, level > 0 ? new_gate() : 0) && level <= 0)
        spans_interrupt(runtime_ticks());
    __atomic_store_n(&rankfs_trace_level, MAX(level, 0), __ATOMIC_RELAXED);
}

bool recorder_is_open(void)
{
    return is_open;
}

void recorder_wake_helper_on_next_event(void)
{
    uint64_t current = gate;
    if (current && !atomic_exchange(&wakeup_wanted, true))
        atomic_compare_exchange_strong(&gate, &current, new_gate());
}

void recorder_release(void)
{
    detach(&own);
    pthread_mutex_lock(&shared_mutex);
    detach(&shared);
    pthread_mutex_unlock(&shared_mutex);
}

void recorder_forget_after_fork(void)
{
    spans_forget_after_fork();
    recorder_set_level(RECORDER_CLOSED);
    attach(&own, NULL);
    attach(&shared, NULL);
    pthread_mutex_init(&shared_mutex, NULL);
}
