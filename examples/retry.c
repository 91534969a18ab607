/* SPDX-License-Identifier: MIT */
/* Retry with back-off and jitter: a task that fails resets itself, and so runs again. */
#include <chime.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "check.h"

#define MAX_ATTEMPTS 8
#define MAX_BACKOFF (100 * CHIME_MS)

/* Runs of one task never overlap, so this needs no lock. */
struct request {
	struct chime_pool *pool;
	int64_t began, backoff;
	int attempts;
};

/* Stands for a server that takes a while to come back. */
static int connect_to_server(int attempt)
{
	return attempt < 6 ? -ECONNREFUSED : 0;
}

static int attempt(void *arg)
{
	struct request *request = arg;
	int64_t elapsed = chime_now(request->pool) - request->began;
	int result = connect_to_server(++request->attempts);

	printf("%4" PRId64 " ms: attempt %d %s\n", elapsed / CHIME_MS, request->attempts,
	       result ? "failed" : "succeeded");
	if (result < 0 && request->attempts < MAX_ATTEMPTS) {
		/* After a cancel or a shutdown this is refused, and the task ends as failed. */
		chime_reset(request->pool, chime_self(), request->backoff);
		request->backoff *= 2;
		if (request->backoff > MAX_BACKOFF)
			request->backoff = MAX_BACKOFF;
	}
	return result;
}

int main(void)
{
	struct request request = { .backoff = 10 * CHIME_MS };
	struct chime_task task = {
		.run = attempt,
		.arg = &request,
		.jitter = 10 * CHIME_MS, /* so that many clients do not retry in step */
		.flags = CHIME_KEEP,	 /* for chime_wait() */
	};
	chime_id id;
	int result;

	check(chime_create(NULL, &request.pool), "chime_create");
	request.began = chime_now(request.pool);
	id = check(chime_schedule(request.pool, &task), "chime_schedule");

	/* One id stands for all the attempts: wait for it, or cancel it to give up. */
	check(chime_wait(request.pool, id, CHIME_FOREVER, &result), "chime_wait");
	chime_release(request.pool, id);
	chime_destroy(request.pool);
	check(result, "connecting");
	return 0;
}
