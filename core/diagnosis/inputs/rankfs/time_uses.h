/* Fills a job's uses of time from a run's samples, and from the profiles of the ranks examined. */
#pragma once

#include "diagnosis/model/job.h"

job_use_reader native_read_time_uses;
