#include "store/snapshot.h"

#include <link.h>
#include <unistd.h>

#include "store/sample_rows.h"
#include "store/stack_rows.h"

/* How far back to look for equal text or an equal site. It keeps adding linear in time. */
#define REUSE_WINDOW 4096

/* On disk, this precedes each table's rows. */
struct table_header {
    uint32_t table;
    uint32_t row_size;
    uint32_t rows;
};

static const uint32_t row_sizes[SNAPSHOT_TABLE_COUNT] = {
    [SNAPSHOT_TEXT] = 1,
    [SNAPSHOT_SITES] = sizeof(struct snapshot_site),
    [SNAPSHOT_THREADS] = sizeof(struct snapshot_thread),
    [SNAPSHOT_REQUESTS] = sizeof(struct snapshot_request),
    [SNAPSHOT_COMMS] = sizeof(struct snapshot_comm),
    [SNAPSHOT_RANGES] = sizeof(struct snapshot_range),
    [SNAPSHOT_CHANNELS] = sizeof(struct snapshot_channel),
    [SNAPSHOT_COLLECTIVES] = sizeof(struct snapshot_collective),
    [SNAPSHOT_RUNTIMES] = sizeof(struct snapshot_runtime),
    [SNAPSHOT_TIMES] = sizeof(struct snapshot_times),
    [SNAPSHOT_PERIODS] = sizeof(struct snapshot_period),
    [SNAPSHOT_PROFILE] = 1,
    [SNAPSHOT_TOTALS] = sizeof(struct snapshot_total),
    [SNAPSHOT_TRAFFIC] = sizeof(struct snapshot_traffic),
    [SNAPSHOT_STRETCHES] = sizeof(struct snapshot_stretch),
    [SNAPSHOT_OMISSIONS] = sizeof(struct snapshot_omissions),
    [SNAPSHOT_EXCEPTIONS] = sizeof(struct snapshot_exception),
    [SNAPSHOT_EXIT] = sizeof(struct snapshot_exit),
    [SNAPSHOT_CAPTURE] = sizeof(struct stacks_capture),
    [SNAPSHOT_STACKS] = sizeof(struct stack),
    [SNAPSHOT_CHILDREN] = sizeof(struct stack_child),
    [SNAPSHOT_FRAMES] = sizeof(struct stack_frame),
    [SNAPSHOT_RESOURCES] = sizeof(struct resources),
    [SNAPSHOT_USAGE] = sizeof(struct usage),
    [SNAPSHOT_PLACES] = sizeof(struct sampled_place),
    [SNAPSHOT_LINKS] = sizeof(struct stack_link),
    [SNAPSHOT_SAMPLES] = sizeof(struct sampled_stack),
};

/*
 * No row has ever been shorter, and none that comes in numbers has grown by more. So filling rows
 * with zeros takes at most a few times their room.
 */
#define SHORTEST_ROW 8
#define MOST_GROWTH 8
#define FEW_ROWS 16

void snapshot_free(struct snapshot *snapshot)
{
    for (int table = 0; table < SNAPSHOT_TABLE_COUNT; table++)
        buffer_free(&snapshot->tables[table]);
}

void snapshot_clear(struct snapshot *snapshot)
{
    for (int table = 0; table < SNAPSHOT_TABLE_COUNT; table++) {
        snapshot->tables[table].size = 0;
        snapshot->tables[table].failed = false;
    }
}

uint32_t snapshot_count(const struct snapshot *snapshot, enum snapshot_table table)
{
    return (uint32_t)(snapshot->tables[table].size / row_sizes[table]);
}

const void *snapshot_row(const struct snapshot *snapshot, enum snapshot_table table,
                         uint32_t number)
{
    if (number == 0 || (size_t)number * row_sizes[table] > snapshot->tables[table].size)
        return NULL;
    return snapshot->tables[table].data + (size_t)(number - 1) * row_sizes[table];
}

const char *snapshot_text(const struct snapshot *snapshot, uint32_t offset)
{
    const struct buffer *text = &snapshot->tables[SNAPSHOT_TEXT];
    return offset && offset < text->size ? text->data + offset : "";
}

uint32_t snapshot_add(struct snapshot *snapshot, enum snapshot_table table, const void *row)
{
    buffer_append(&snapshot->tables[table], row, row_sizes[table]);
    return snapshot_count(snapshot, table);
}

uint32_t snapshot_add_text(struct snapshot *snapshot, const char *text)
{
    struct buffer *all = &snapshot->tables[SNAPSHOT_TEXT];
    if (!text || !*text)
        return 0;
    if (all->size == 0)
        buffer_putc(all, '\0');
    if (all->failed)
        return 0;
    size_t size = strlen(text) + 1;
    size_t window = MIN(all->size, REUSE_WINDOW);
    const char *known = memmem(all->data + all->size - window, window, text, size);
    size_t offset = known ? (size_t)(known - all->data) : all->size;
    if (!known)
        buffer_append(all, text, size);
    return (uint32_t)offset;
}

struct site_search {
    struct snapshot *snapshot;
    uintptr_t address;
    struct snapshot_site site;
};

static uint32_t add_build_id(struct snapshot *snapshot, const struct dl_phdr_info *binary)
{
    struct buffer hex = {0};
    for (int i = 0; i < binary->dlpi_phnum && !hex.size; i++) {
        const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];
        if (segment->p_type != PT_NOTE)
            continue;
        const unsigned char *next = (const unsigned char *)(binary->dlpi_addr + segment->p_vaddr);
        const unsigned char *end = next + segment->p_memsz;
        while (next + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const void *)next;
            const unsigned char *value = next + sizeof(*note) + roundup(note->n_namesz, 4U);
            next = value + roundup(note->n_descsz, 4U);
            if (note->n_type == NT_GNU_BUILD_ID && next <= end)
                for (size_t byte = 0; byte < note->n_descsz; byte++)
                    buffer_printf(&hex, "%02x", value[byte]);
        }
    }
    uint32_t text = snapshot_add_text(snapshot, buffer_string(&hex));
    buffer_free(&hex);
    return text;
}

static int search_binary(struct dl_phdr_info *binary, size_t size, void *context)
{
    (void)size;
    struct site_search *search = context;
    uintptr_t offset = search->address - binary->dlpi_addr;
    bool inside = false;
    for (int i = 0; i < binary->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &binary->dlpi_phdr[i];
        inside |= segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz;
    }
    if (!inside)
        return 0;

    /* The loader has no name for the program itself. */
    char program[PATH_MAX] = "";
    if (!*binary->dlpi_name && readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return 1;
    search->site = (struct snapshot_site){
        .binary = snapshot_add_text(search->snapshot, *program ? program : binary->dlpi_name),
        .build_id = add_build_id(search->snapshot, binary),
        .offset = offset,
    };
    return 1;
}

static uint32_t add_site_once(struct snapshot *snapshot, const struct snapshot_site *site)
{
    const struct snapshot_site *known =
        SNAPSHOT_ROWS(snapshot, SNAPSHOT_SITES, struct snapshot_site);
    for (uint32_t i = 0; i < MIN(snapshot_count(snapshot, SNAPSHOT_SITES), REUSE_WINDOW); i++)
        if (known[i].offset == site->offset && !memcmp(&known[i], site, sizeof(*site)))
            return i + 1;
    return snapshot_add(snapshot, SNAPSHOT_SITES, site);
}

uint32_t snapshot_add_frame(struct snapshot *snapshot, const void *return_address, uint32_t caller)
{
    struct site_search search = {.snapshot = snapshot, .address = (uintptr_t)return_address};
    if (return_address)
        dl_iterate_phdr(search_binary, &search);
    search.site.caller = caller;
    return search.site.binary ? add_site_once(snapshot, &search.site) : caller;
}

uint32_t snapshot_add_site(struct snapshot *snapshot, const void *return_address)
{
    return snapshot_add_frame(snapshot, return_address, 0);
}

uint32_t snapshot_add_line(struct snapshot *snapshot, const char *file, uint32_t line,
                           const char *function, uint32_t caller)
{
    struct snapshot_site site = {.caller = caller, .line = line};
    site.file = snapshot_add_text(snapshot, file);
    site.function = snapshot_add_text(snapshot, function);
    return add_site_once(snapshot, &site);
}

bool snapshot_has_room_for_channel(const struct snapshot *snapshot)
{
    return !snapshot->limit || snapshot->tables[SNAPSHOT_CHANNELS].size < snapshot->limit / 2;
}

bool snapshot_admits_request(struct snapshot *snapshot, bool is_awaited)
{
    const struct buffer *tables = snapshot->tables;
    size_t used = tables[SNAPSHOT_REQUESTS].size + tables[SNAPSHOT_TEXT].size +
                  MIN(tables[SNAPSHOT_CHANNELS].size, snapshot->limit / 2);
    if (!snapshot->limit || used < snapshot->limit - (is_awaited ? 0 : snapshot->limit / 8))
        return true;
    if (snapshot_count(snapshot, SNAPSHOT_OMISSIONS) ||
        snapshot_add(snapshot, SNAPSHOT_OMISSIONS, &(struct snapshot_omissions){0}))
        SNAPSHOT_ROWS(snapshot, SNAPSHOT_OMISSIONS, struct snapshot_omissions)->requests++;
    return false;
}

uint64_t snapshot_omitted_requests(const struct snapshot *snapshot)
{
    const struct snapshot_omissions *omissions = snapshot_row(snapshot, SNAPSHOT_OMISSIONS, 1);
    return omissions ? omissions->requests : 0;
}

int snapshot_add_profile(struct snapshot *snapshot, const struct snapshot *profile)
{
    return snapshot_encode(profile, &snapshot->tables[SNAPSHOT_PROFILE]);
}

int snapshot_encode(const struct snapshot *snapshot, struct buffer *out)
{
    for (uint32_t table = 0; table < SNAPSHOT_TABLE_COUNT; table++) {
        const struct buffer *rows = &snapshot->tables[table];
        struct table_header header = {table, row_sizes[table], snapshot_count(snapshot, table)};
        if (rows->failed)
            return -ENOMEM;
        if (header.rows) {
            buffer_append(out, &header, sizeof(header));
            buffer_append(out, rows->data, rows->size);
        }
    }
    return buffer_error(out);
}

/* Format 1 knew only MPI, and told what a group is by nothing but the start of its name. */
static void infer_kind(const struct snapshot *snapshot, struct table_header header, void *row)
{
    static const struct {
        const char *prefix;
        enum snapshot_comm_kind kind;
    } names[] = {{"win-", SNAPSHOT_WINDOW}, {"file-", SNAPSHOT_FILE}, {"pact-", SNAPSHOT_FOUNDERS}};

    if (header.table == SNAPSHOT_RUNTIMES &&
        header.row_size <= offsetof(struct snapshot_runtime, kind))
        ((struct snapshot_runtime *)row)->kind = SNAPSHOT_RUNTIME_MPI;
    if (header.table == SNAPSHOT_COMMS && header.row_size <= offsetof(struct snapshot_comm, kind)) {
        struct snapshot_comm *comm = row;
        const char *name = snapshot_text(snapshot, comm->name);
        comm->kind = SNAPSHOT_COMMUNICATOR;
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            size_t length = strlen(names[i].prefix);
            if (!strncmp(name, names[i].prefix, length) && strlen(name) == length + 8 &&
                strspn(name + length, "0123456789abcdef") == 8)
                comm->kind = names[i].kind;
        }
    }
}

static void resize_rows(struct snapshot *snapshot, struct table_header header, const char *rows)
{
    struct buffer *table = &snapshot->tables[header.table];
    size_t row_size = row_sizes[header.table];
    char *next = header.rows ? buffer_reserve(table, header.rows * row_size) : NULL;
    for (size_t row = 0; next && row < header.rows; row++, next += row_size) {
        memset(next, 0, row_size);
        memcpy(next, rows + row * header.row_size, MIN(row_size, header.row_size));
        infer_kind(snapshot, header, next);
        table->size += row_size;
    }
}

static int decode_table(struct snapshot *snapshot, struct table_header header, const char *rows)
{
    if (header.table >= SNAPSHOT_TABLE_COUNT || header.table == SNAPSHOT_PROFILE)
        return 0;
    struct buffer *table = &snapshot->tables[header.table];
    size_t row_size = row_sizes[header.table];
    if (header.row_size < MIN(row_size, SHORTEST_ROW) ||
        (header.rows > FEW_ROWS && header.row_size < row_size / MOST_GROWTH))
        return -EBADMSG;
    if (header.row_size == row_size)
        buffer_append(table, rows, header.rows * row_size);
    else
        resize_rows(snapshot, header, rows);
    if (header.table == SNAPSHOT_TEXT)
        buffer_putc(table, '\0');
    return buffer_error(table);
}

/* Moves `*at` past the next table. Returns its rows, or NULL if it is cut short. */
static const char *next_table(const char *data, size_t size, size_t *at,
                              struct table_header *header)
{
    if (size - *at < sizeof(*header))
        return NULL;
    memcpy(header, data + *at, sizeof(*header));
    size_t start = *at + sizeof(*header);
    uint64_t length = (uint64_t)header->row_size * header->rows;
    if (length > size - start)
        return NULL;
    *at = start + length;
    return data + start;
}

static void cut_circular_chains(struct snapshot *snapshot)
{
    struct snapshot_site *sites = SNAPSHOT_ROWS(snapshot, SNAPSHOT_SITES, struct snapshot_site);
    for (uint32_t i = 0; i < snapshot_count(snapshot, SNAPSHOT_SITES); i++)
        if (sites[i].caller > i)
            sites[i].caller = 0;
}

int snapshot_decode(struct snapshot *snapshot, const void *data, size_t size)
{
    int error = 0;
    for (size_t at = 0; at < size && !error;) {
        struct table_header header;
        const char *rows = next_table(data, size, &at, &header);
        error = rows ? decode_table(snapshot, header, rows) : -EBADMSG;
    }
    cut_circular_chains(snapshot);
    return error;
}

int snapshot_decode_profile(struct snapshot *profile, const void *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        struct table_header header;
        const char *rows = next_table(data, size, &at, &header);
        if (!rows)
            return -EBADMSG;
        if (header.table == SNAPSHOT_PROFILE)
            return snapshot_decode(profile, rows, (size_t)header.row_size * header.rows);
    }
    return 0;
}
