/* SPDX-License-Identifier: MIT */
/* Slow work: done on a worker, and answered on the loop's thread. Call these from the loop. */
#ifndef SERVER_JOB_H
#define SERVER_JOB_H

#include "server.h"

struct job;

typedef void (*job_reply_fn)(void *context, bool completed);

/* NULL if there is no room for it. @reply is called later, unless the job is abandoned. */
struct job *job_start(struct server *server, int64_t duration, job_reply_fn reply, void *context);

/* Stops the work, without waiting for it. */
void job_abandon(struct job *job);

#endif
