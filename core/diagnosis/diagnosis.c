#include "diagnosis/diagnosis.h"

#include "diagnosis/inputs/inputs.h"
#include "diagnosis/report/report.h"
#include "diagnosis/report/stays.h"
#include "formats/native/native.h"

#define PYTORCH_ADVICE                                                  \
    "for a hang, collect Flight Recorder dumps (TORCH_FR_BUFFER_SIZE, " \
    "TORCH_NCCL_DUMP_ON_TIMEOUT); for a slow rank, a torch.profiler trace of every rank"
#define TRACING_ADVICE \
    "run an MPI or PyTorch job under rankfs-run, or mark another's waits with librankfs"

/* A format can be read into the model, or else says why not and what to collect instead. */
static const struct diagnosis_input {
    int (*read)(struct job *job, struct run *run);
    const char *lack;
    const char *advice;
} inputs[FORMAT_AUTO] = {
    [FORMAT_RANKFS] = {.read = native_read},
    [FORMAT_KINETO] = {.read = kineto_read},
    [FORMAT_EXECUTION_TRACE] = {.lack = "execution traces do not record who waits, or how long",
                                .advice = PYTORCH_ADVICE},
    [FORMAT_PARAM] = {.lack = "PARAM traces do not record who waits, or how long",
                      .advice = PYTORCH_ADVICE},
    [FORMAT_FLIGHT_RECORDER] = {.read = flight_recorder_read},
    [FORMAT_PARSEC] = {.lack = "PaRSEC profiles do not record who waits for whom",
                       .advice = TRACING_ADVICE},
    [FORMAT_JSONL] = {.lack = "JSON Lines files do not record who waits for whom",
                      .advice = TRACING_ADVICE},
};

static const struct diagnosis_input no_run = {.lack = "there is no trace here yet",
                                              .advice = TRACING_ADVICE
                                              "; status lists any folder that you may not read"};

static const struct diagnosis_input attached = {.read = attached_read};

/* `*is_final` is false if the job was wrongly presumed to have hung. */
static int make(struct run *run, struct diagnosis *diagnosis, bool wants_timings, bool *is_final)
{
    const struct diagnosis_input *input = !run                      ? &no_run
                                          : native_is_attached(run) ? &attached
                                                                    : &inputs[run->format];
    *diagnosis = (struct diagnosis){0};
    struct job job;
    job_init(&job, &diagnosis->texts);
    job.wants_timings = wants_timings;
    if (!input->read)
        job.otherwise = (struct conclusion){VERDICT_UNKNOWN, input->lack, input->advice};
    int error = input->read ? input->read(&job, run) : 0;
    rank_files_begin_keeping(); /* the report looks at the stacks of rank after rank */
    error = error ?: job_finish(&job) ?: (job.stays ? stays_report : report_make)(&job, diagnosis);
    rank_files_end_keeping();
    *is_final = error || !job.is_presumed_hung || diagnosis->verdict == VERDICT_DEADLOCK;
    job_free(&job);
    return error;
}

int diagnosis_make(struct run *run, struct diagnosis *diagnosis)
{
    bool is_final;
    int error = make(run, diagnosis, false, &is_final);
    if (is_final)
        return error;
    diagnosis_free(diagnosis);
    return make(run, diagnosis, true, &is_final);
}

static int put_file(struct buffer *out, struct run *run,
                    int (*put)(struct buffer *out, struct diagnosis *diagnosis))
{
    struct diagnosis diagnosis;
    int error = diagnosis_make(run, &diagnosis) ?: diagnosis_add_attempts(run, &diagnosis) ?: put(out, &diagnosis);
    diagnosis_free(&diagnosis);
    return error;
}

int diagnosis_text(struct run *run, struct buffer *out)
{
    return put_file(out, run, diagnosis_put_text);
}

int diagnosis_json(struct run *run, struct buffer *out)
{
    return put_file(out, run, diagnosis_put_json);
}
