/* The rank's end of protocol/timer_sample.h. Until a request comes, no timer or signal is used. */
#pragma once

/* Makes the calling thread, which must be one of rankfs's own, the one that takes requests. */
void timer_service_start(void);
