/* SPDX-License-Identifier: MIT */
/*
 * A crowd of tasks from one thread, in the midst of a storm. The index grows, the heap gets large
 * enough to be swept, and whole chunks fill, empty and are used again.
 */
#include "torture.h"

#define LARGEST 14000
#define TIMEOUT (20 * CHIME_MS)

static int gather(struct job **crowd, int64_t delay)
{
	int count = 0;

	for (int64_t left = LARGEST - below(LARGEST / 2); left > 0; left--) {
		struct job *job = job_new(ONE_SHOT);

		if (!job)
			break;
		job->spec.delay = delay + below(TIMEOUT);
		job->spec.priority = 0;
		job->spec.flags &= ~CHIME_KEEP;
		if (job_schedule(job) > 0)
			crowd[count++] = job;
	}
	return count;
}

static void come_and_go(struct job **crowd)
{
	int count = gather(crowd, FAR_OFF);

	for (int i = 0; i < count; i++)
		move_cancel(crowd[i], false);
}

/* As a server's connections: most are put off, some close, and the rest time out. */
static void postpone_and_expire(struct job **crowd)
{
	int count = gather(crowd, TIMEOUT);

	for (int i = 0; i < 2 * count; i++) {
		if (one_in(8))
			move_cancel(crowd[i % count], false);
		else
			move_reset(crowd[i % count], TIMEOUT + below(TIMEOUT));
	}
}

/* Queued tasks, faster than the workers take them, and then changes of mind about some. */
void crowd_backlog(int size)
{
	struct job *crowd[LARGEST];
	int count = 0;

	for (struct job *job; size > 0 && (job = job_new(one_in(16) ? RETRYING : QUEUED)); size--) {
		job->spec.priority = 0;
		if (job_schedule(job) > 0)
			crowd[count++] = job;
		if (count && one_in(16))
			move_cancel(crowd[count - 1 - below(count < 64 ? count : 64)], false);
	}
}

void *crowd_play(void *unused)
{
	struct job *crowd[LARGEST];

	if (!this_round.config.queue_capacity && one_in(2)) {
		crowd_backlog((int)below(LARGEST));
		return unused;
	}
	if (one_in(2))
		come_and_go(crowd);
	postpone_and_expire(crowd);
	return unused;
}
