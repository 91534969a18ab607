/* SPDX-License-Identifier: MIT */
/*
 * A job is two tasks: the work, and a timer parked in the loop's pool, which the work's .done sets
 * off. As that is armed first, the way back needs no allocation and cannot fail. The timer frees
 * the job, so neither a timeout nor a lost client has to wait for a worker.
 */
#include "job.h"

#include <stdatomic.h>
#include <stdlib.h>

/* [fixed] set before the work is scheduled   [loop] the loop's thread only */
struct job {
	struct chime_pool *timers, *workers; /* [fixed] */
	int64_t duration;		     /* [fixed] */
	chime_id way_back;		     /* [fixed] */
	chime_id work;			     /* [loop] */
	job_reply_fn reply;		     /* [loop] NULL once abandoned */
	void *context;			     /* [loop] */
	atomic_bool completed;		     /* the last that .done touches; then [loop] */
};

/* Stands for a query or a computation, which should watch chime_stop_requested(). */
static int do_work(void *arg)
{
	const struct job *job = arg;

	return chime_sleep(job->duration);
}

/* Called however the work ends: run, failed, or cancelled in the queue. */
static void on_work_ended(void *arg, chime_id id, enum chime_state end, int result)
{
	struct job *job = arg;
	struct chime_pool *timers = job->timers;
	chime_id way_back = job->way_back;

	(void)id, (void)result;
	atomic_store(&job->completed, end == CHIME_COMPLETED);
	chime_reset(timers, way_back, 0);
}

static int back_in_loop(void *arg)
{
	struct job *job = arg;
	bool completed = atomic_load(&job->completed);

	if (job->reply)
		job->reply(job->context, completed);
	free(job);
	return 0;
}

struct job *job_start(struct server *server, int64_t duration, job_reply_fn reply, void *context)
{
	struct job *job = malloc(sizeof(*job));
	struct chime_task work = { .run = do_work, .arg = job, .done = on_work_ended };

	if (!job)
		return NULL;
	*job = (struct job){
		.timers = server->timers,
		.workers = server->work,
		.duration = duration,
		.reply = reply,
		.context = context,
	};
	job->way_back = chime_at(job->timers, CHIME_FOREVER, back_in_loop, job);
	if (job->way_back < 0)
		goto undo_job;
	job->work = chime_schedule(job->workers, &work);
	if (job->work < 0)
		goto undo_way_back;
	return job;

undo_way_back:
	chime_cancel(job->timers, job->way_back);
undo_job:
	free(job);
	return NULL;
}

void job_abandon(struct job *job)
{
	job->reply = NULL;
	chime_cancel(job->workers, job->work);
}
