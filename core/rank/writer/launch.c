#include "rank/writer/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "rank/writer/guest.h"
#include "rank/writer/runtime.h"
#include "store/checksum.h"

#define ANCESTORS_SEARCHED 8

struct launcher {
    const char *mark; /* a variable that shows it to be this launcher, if its rank does not */
    const char *rank;
    const char *size;
    const char *name;   /* begins the name of a run */
    const char *ids[4]; /* variables that are the same for one launch's ranks, and not the next's */
};

/* Innermost first: torchrun and mpirun are often started by Slurm. */
static const struct launcher launchers[] = {
    {"TORCHELASTIC_RUN_ID",
     "RANK",
     "WORLD_SIZE",
     "torchrun",
     {"TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"}},
    {NULL,
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "mpi",
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}},
    {NULL, "PMI_RANK", "PMI_SIZE", "mpi", {"PMI_JOBID", "PMI_KVSNAME", "FLUX_JOB_ID"}},
    {NULL, "RANK", "WORLD_SIZE", "run", {"MASTER_ADDR", "MASTER_PORT"}},
    {NULL, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "run", {NULL}},
    {NULL, "SLURM_PROCID", "SLURM_NTASKS", "run", {NULL}},
};

/* The variable's value, or NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static int number_variable(const char *name)
{
    uint64_t number;
    const char *value = variable(name);
    return value && !text_parse_number(value, RANK_LIMIT, &number) ? (int)number : -1;
}

static const struct launcher *find_launcher(int *rank, int *size)
{
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++) {
        *rank = number_variable(each->rank);
        *size = number_variable(each->size);
        if ((!each->mark || variable(each->mark)) && *rank >= 0 && *rank < *size)
            return each;
    }
    return NULL;
}

bool rankfs_runtime_launcher(int *rank, int *size)
{
    AS_GUEST;
    return find_launcher(rank, size);
}

static uint64_t mix_text(uint64_t id, const char *text)
{
    return text ? checksum(text, strlen(text), id) : id;
}

static void read_process_file(int pid, const char *name, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    text->size = 0;
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    if (fd >= 0)
        file_read_rest(fd, 0, 1 << 20, text);
    file_close(&fd);
}

/*
 * MPICH's Hydra puts nothing in the environment that names the launch. But each host's proxy, an
 * ancestor of its ranks, has the address of the one mpiexec among its arguments.
 */
static uint64_t mix_hydra_proxy(uint64_t id)
{
    struct buffer text = {0};
    bool found = false;
    int pid = getppid();
    for (int depth = 0; depth < ANCESTORS_SEARCHED && pid > 1 && !found; depth++) {
        read_process_file(pid, "cmdline", &text);
        const char *word = buffer_string(&text);
        const char *end = text.failed ? word : word + text.size;
        found = strstr(word, "hydra_pmi_proxy");
        for (const char *before = ""; found && word < end; word += strlen(word) + 1) {
            if (!strcmp(before, "--control-port") || !strcmp(before, "--pgid"))
                id = mix_text(id, word);
            before = word;
        }
        read_process_file(pid, "status", &text);
        const char *parent = strstr(buffer_string(&text), "\nPPid:");
        pid = parent ? (int)strtol(parent + strlen("\nPPid:"), NULL, 10) : 0;
    }
    buffer_free(&text);
    return id;
}

static uint64_t launcher_id(const struct launcher *launcher)
{
    uint64_t id = 0;
    for (const char *const *name = launcher->ids; *name; name++)
        id = mix_text(id, variable(*name));
    if (variable("PMI_RANK"))
        id = mix_hydra_proxy(id);
    /* Only the hosts that saw a failure count a restart. Others go by the new port. */
    if (number_variable("GROUP_WORLD_SIZE") <= 1)
        id = mix_text(id, variable("TORCHELASTIC_RESTART_COUNT"));
    return id;
}

static void name_run(struct launch *launch, const struct launcher *launcher)
{
    const char *job = variable("SLURM_JOB_ID");
    const char *step = variable("SLURM_STEP_ID");
    /* Open MPI's mpirun starts its own host's ranks outside the step that has the others. */
    bool in_step = job && step && !variable("OMPI_COMM_WORLD_RANK");
    launch->id = launcher ? launcher_id(launcher) : 0;
    if (in_step)
        launch->id =
            mix_text(mix_text(mix_text(launch->id, job), step), variable("SLURM_RESTART_COUNT"));

    if (variable("RANKFS_RUN"))
        snprintf(launch->run, sizeof(launch->run), "%s", variable("RANKFS_RUN"));
    else if (in_step)
        snprintf(launch->run, sizeof(launch->run), "slurm-%s.%s", job, step);
    else if (launch->id)
        snprintf(launch->run, sizeof(launch->run), "%s-%08" PRIx32, launcher->name,
                 (uint32_t)launch->id);
    else
        snprintf(launch->run, sizeof(launch->run), "run");

    /* It names a folder, and is written to control/run as one line. */
    for (char *byte = launch->run; *byte; byte++)
        if (*byte == '/' || (unsigned char)*byte < ' ' || (byte == launch->run && *byte == '.'))
            *byte = '_';
}

static void ignore_variable(const char *name, const char *syntax)
{
    guest_warn("ignoring %s=%s: it takes %s", name, variable(name), syntax);
}

static void read_settings(struct launch *launch)
{
    const char *max_size = variable("RANKFS_MAX_SIZE");
    const char *spool = variable("RANKFS_SPOOL_DIR");
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *name = setting_variable(setting);
        if (name && variable(name) && settings_set(&launch->settings, setting, variable(name)))
            ignore_variable(name, setting_syntax(setting));
    }
    if (max_size && setting_parse_size(max_size, &launch->max_size))
        ignore_variable("RANKFS_MAX_SIZE", "a size from 64K up, such as 500M, or 0 for no limit");
    if (spool && (*spool != '/' || strlen(spool) >= sizeof(launch->spool_folder)))
        ignore_variable("RANKFS_SPOOL_DIR", "an absolute path of at most 351 bytes");
    else if (spool)
        snprintf(launch->spool_folder, sizeof(launch->spool_folder), "%s", spool);
}

int launch_read(struct launch *launch, const char *source, int rank, int size)
{
    int launcher_rank, launcher_size;
    const struct launcher *launcher = find_launcher(&launcher_rank, &launcher_size);
    *launch = (struct launch){
        .rank = rank == -1 ? (launcher ? launcher_rank : 0) : rank,
        .size = size == -1 ? (launcher ? launcher_size : rank == -1) : size,
        .settings = SETTINGS_UNSET,
        .max_size = DEFAULT_MAX_SIZE,
        .spool_folder = DEFAULT_SPOOL_FOLDER,
    };
    if (variable(SEAL_NOTIFY_VARIABLE))
        snprintf(launch->notify, sizeof(launch->notify), "%s", variable(SEAL_NOTIFY_VARIABLE));

    /* No folder is how a program that always calls rankfs_open is run without a trace. */
    if (!source && !(source = variable("RANKFS_DIR")))
        return -EINVAL;
    if (snprintf(launch->source, sizeof(launch->source), "%s", source) >= PATH_MAX) {
        guest_warn("no trace: the folder's path is over %d bytes", PATH_MAX - 1);
        return -ENAMETOOLONG;
    }
    if (launch->rank < 0 || launch->rank >= (launch->size ? launch->size : RANK_LIMIT) ||
        size == 0 || launch->size > RANK_LIMIT) {
        guest_warn("no trace: there is no rank %d in a job of %d (the largest job is %d)",
                   launch->rank, launch->size, RANK_LIMIT);
        return -EINVAL;
    }
    name_run(launch, launcher);
    read_settings(launch);
    return 0;
}

static void put_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "%+,-./0123456789:=@ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
                                "abcdefghijklmnopqrstuvwxyz";
    bool quoted = !*word || word[strspn(word, plain)];
    buffer_puts(out, quoted ? "'" : "");
    for (; *word; word++)
        if (*word == '\'')
            buffer_puts(out, "'\\''");
        else
            buffer_putc(out, *word);
    buffer_puts(out, quoted ? "'" : "");
}

void launch_describe_command(char *command, size_t size)
{
    static const char cut[] = "...";
    struct buffer words = {0}, line = {0};
    read_process_file(getpid(), "cmdline", &words);
    const char *first = buffer_string(&words);
    for (size_t at = 0; !words.failed && at < words.size && line.size < size;
         at += strlen(first + at) + 1) {
        buffer_puts(&line, at ? " " : "");
        put_shell_word(&line, first + at);
    }
    if (snprintf(command, size, "%s", buffer_string(&line)) >= (int)size)
        memcpy(command + size - sizeof(cut), cut, sizeof(cut));
    buffer_free(&words);
    buffer_free(&line);
}
