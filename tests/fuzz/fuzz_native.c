/*
 * Damages one file of a real rankfs run, and reads every view of that run.
 *
 * FUZZ_FILE names the file. The input is a list of changes to it, so that a few bytes reach any
 * place. Checksums would turn nearly all of them away, so they are made to hold.
 */
#include <fcntl.h>

#include "base/file.h"
#include "base/log.h"
#include "formats/source.h"
#include "fuzz.h"
#include "store/checksum.h"
#include "store/run_folder.h"
#include "store/spool.h"
#include "views/tree.h"
#include "json/compact.h"

#define LINE 64 /* changes fall on stretches of this size that are not all zeros */

struct change {
    uint16_t place;
    uint8_t value;
    uint8_t length; /* 0 cuts the file there */
};

static const char *const views[] = {
    "status.json",
    "diagnosis",
    "diagnosis.json",
    "stacks",
    "stacks.json",
    "profile",
    "profile.json",
    "traffic.csv",
    "hotspots",
    "hotspots.json",
    "resources",
    "resources.json",
    "export/hotspots.folded",
    "runs.json",
    "rank0.jsonl",
    "dumps/rank0.txt",
    "export/report.html",
};

static const char *path;
static char *run_folder;
static struct buffer original, used_lines;

bool __wrap_checksum_holds(const void *record, size_t size, uint64_t seed);

bool __wrap_checksum_holds(const void *record, size_t size, uint64_t seed)
{
    (void)record, (void)size, (void)seed;
    return true;
}

static bool is_a(const char *suffix)
{
    return !strcmp(strrchr(path, '.'), suffix);
}

/* A reader takes a spool that lies in the run for its own host's. */
static int move_spool_into_run(struct rank_slot slot, void *run)
{
    struct state state;
    struct rank_store store = rank_store_of(*(int *)run, slot, O_RDWR);
    REQUIRE(!state_read(&store, &state));
    state.file.identity.spool_home = SPOOL_IN_SOURCE;
    REQUIRE(!state_create(&store, &state.file));
    rank_store_close(&store);
    return 0;
}

static void each_slot(slot_visitor *visit)
{
    int run = open(run_folder, O_RDONLY | O_DIRECTORY);
    run_folder_each_slot(run, visit, &run);
    close(run);
}

static void load(void)
{
    static const char zeros[LINE];
    struct stat status;
    REQUIRE((path = getenv("FUZZ_FILE")));
    int fd = file_open(AT_FDCWD, path, O_RDONLY, &status);
    REQUIRE(fd >= 0 && buffer_reserve(&original, (size_t)status.st_size));
    original.size = (size_t)file_read(fd, original.data, (size_t)status.st_size, 0);
    close(fd);
    for (size_t at = 0; at < original.size; at += LINE)
        if (memcmp(original.data + at, zeros, MIN(LINE, original.size - at)))
            buffer_append(&used_lines, &at, sizeof(at));
    REQUIRE((run_folder = strdup(path)));
    *strrchr(run_folder, '/') = '\0';
    log_level = LOG_LEVEL_ERROR;
    if (is_a(".spool"))
        each_slot(move_spool_into_run);
}

static void apply(struct buffer *file, struct change change)
{
    size_t line = change.place / LINE % BUFFER_COUNT(&used_lines, size_t);
    size_t at = BUFFER_ITEMS(&used_lines, size_t)[line] + change.place % LINE;
    if (at >= file->size)
        return;
    if (change.length)
        memset(file->data + at, change.value, MIN(1U << change.length % 4, file->size - at));
    else
        file->size = at;
}

/* The fixture's rings have not gone round. */
static void sign_records(struct buffer *spool)
{
    for (uint32_t ring = 0; spool_ring_offset(ring + 1, RING_WORDS) <= spool->size; ring++) {
        struct ring_memory *memory = (void *)(spool->data + spool_ring_offset(ring, RING_WORDS));
        for (uint64_t at = 0, words;
             at < RING_WORDS / 2 && (words = label_words(memory->words[at])); at += words) {
            uint64_t check = check_start(at);
            for (uint64_t word = 1; word < words; word++)
                check = check_add(check, memory->words[at + word]);
            memory->words[at] = check_finish(check, memory->words[at] & LABEL_UNCHECKED);
        }
    }
}

static int sign_snapshot(struct rank_slot slot, void *run)
{
    static char snapshot[1 << 16];
    struct state state;
    struct rank_store store = rank_store_of(*(int *)run, slot, O_RDWR);
    struct heartbeat *heartbeat = &state.file.heartbeat;
    if (!state_read(&store, &state) && heartbeat->snapshot_size <= sizeof(snapshot) &&
        file_read(store.fd, snapshot, heartbeat->snapshot_size, heartbeat->snapshot_offset) ==
            heartbeat->snapshot_size) {
        heartbeat->snapshot_checksum =
            checksum(snapshot, heartbeat->snapshot_size, state.file.header.trace);
        REQUIRE(!state_write_heartbeat(&store, &state.file));
    }
    rank_store_close(&store);
    return 0;
}

static void write_changed(const uint8_t *data, size_t size)
{
    struct buffer file = {0};
    buffer_append(&file, original.data, original.size);
    for (struct change change; size >= sizeof(change);
         data += sizeof(change), size -= sizeof(change)) {
        memcpy(&change, data, sizeof(change));
        apply(&file, change);
    }
    if (is_a(".spool"))
        sign_records(&file);
    int fd = file_open(AT_FDCWD, path, O_RDWR, NULL);
    REQUIRE(!file_write(fd, file.data, file.size, 0) && !ftruncate(fd, (off_t)file.size));
    if (is_a(".state") || is_a(".ranks"))
        each_slot(sign_snapshot);
    close(fd);
    buffer_free(&file);
}

static void require_json(struct buffer *text)
{
    struct json_object object = {0};
    REQUIRE(json_compact_buffer(&object, text) == JSON_WHOLE);
    json_object_free(&object);
    text->size = 0;
}

struct reading {
    const char *view;
    struct buffer text;
};

/* Whatever the file holds, no control character is printed. */
static int take_line(char *line, size_t size, void *context)
{
    struct reading *reading = context;
    for (size_t i = 0; i < size; i++)
        REQUIRE((unsigned char)line[i] >= ' ');
    buffer_append(&reading->text, line, size);
    if (strstr(reading->view, ".jsonl"))
        require_json(&reading->text);
    return 0;
}

static void read_view(struct tree *tree, const char *view)
{
    struct reading reading = {.view = view};
    struct stream *contents = NULL;
    struct node node;
    if (tree_find(tree, view, &node))
        return;
    if (!node_contents(&node, &contents) && !stream_each_line(contents, take_line, &reading) &&
        strstr(view, ".json") && reading.text.size)
        require_json(&reading.text);
    buffer_free(&reading.text);
    stream_release(contents);
    node_release(&node);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!path)
        load();
    write_changed(data, size);

    struct source *source;
    struct tree *tree;
    REQUIRE(!source_open(run_folder, &(struct source_options){.format = FORMAT_RANKFS}, &source));
    REQUIRE(!tree_create(source, &(struct tree_options){.exports = true}, &tree));
    for (size_t i = 0; i < COUNT_OF(views); i++)
        read_view(tree, views[i]);
    tree_destroy(tree);
    source_close(source);
    return 0;
}
