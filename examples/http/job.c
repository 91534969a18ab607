/* SPDX-License-Identifier: MIT */
/*
 * Slow work: done on a worker, and answered on the loop's thread, where .done_on brings its .done.
 * That frees the job, so neither a timeout nor a lost client has to wait for a worker.
 */
#include <errno.h>
#include <stdlib.h>

#include "connection.h"

struct job {
	int64_t duration;	       /* [fixed] all that the worker sees */
	chime_id id;		       /* [loop] */
	struct connection *connection; /* [loop] NULL once abandoned */
};

/* Stands for a query or a computation, which should watch chime_stop_requested(). */
static int do_work(void *arg)
{
	const struct job *job = arg;

	return chime_sleep(job->duration);
}

/* Called however the work ends: run, failed, or cancelled in the queue. */
static void reply(void *arg, chime_id id, enum chime_state end, int result)
{
	struct job *job = arg;
	struct connection *connection = job->connection;

	(void)id, (void)result;
	free(job);
	if (!connection)
		return;
	connection->job = NULL;
	connection_respond(connection, end == CHIME_COMPLETED ? HTTP_OK : HTTP_INTERNAL_ERROR,
			   NULL);
	connection_advance(connection);
}

int job_start(struct connection *connection, int64_t duration)
{
	struct loop *loop = connection->loop;
	struct job *job = malloc(sizeof(*job));
	struct chime_task task = {
		.run = do_work,
		.arg = job,
		.done = reply,
		.done_on = loop->timers,
		.name = "slow work",
	};
	chime_id id;

	if (!job)
		return -ENOMEM;
	*job = (struct job){ .duration = duration, .connection = connection };
	id = chime_schedule(loop->server->work, &task);
	if (id < 0) {
		free(job);
		return (int)id;
	}
	job->id = id; /* reply() cannot have freed the job: it runs on this thread */
	connection->job = job;
	return 0;
}

void job_abandon(struct job *job)
{
	chime_cancel(job->connection->loop->server->work, job->id);
	job->connection = NULL;
}
