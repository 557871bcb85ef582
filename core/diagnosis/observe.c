/* Takes one look at every rank of a rankfs run, and has the job judged. */
#include "diagnosis/analyses.h"
#include "diagnosis/verdict.h"

/* Free the job whatever it returns. */
static int observe(struct job *job, struct run *run)
{
    *job = (struct job){0};
    struct buffer list = {0};
    int size = run_ranks(run, &list);
    const int *ranks = BUFFER_ITEMS(&list, int);
    size_t count = BUFFER_COUNT(&list, int);
    int error = size < 0 ? size : job_init(job, count ? MAX(size, ranks[count - 1] + 1) : size);
    for (size_t i = 0; i < count && !error; i++) {
        struct observation observation = {0};
        native_observe(run, ranks[i], &observation);
        error = job_add(job, ranks[i], &observation);
    }
    buffer_free(&list);
    return error ?: job_survey(job);
}

int analyse_native(struct run *run, struct diagnosis *finding)
{
    struct job job;
    int error = observe(&job, run) ?: verdict_reach(&job, finding);
    job_free(&job);
    return error;
}
