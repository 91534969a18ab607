/* SPDX-License-Identifier: MIT */
/*
 * Crowds of tasks, in the midst of a storm. The index grows, a shard gets large enough to be
 * refilled ahead of time, and whole chunks fill, empty and go to other shards.
 */
#include "torture.h"

#define CHUNK 4096
#define LARGEST (5 * CHUNK)
#define TIMEOUT (20 * CHIME_MS)

static int gather(struct job **crowd, int64_t size, int64_t delay, int32_t priority)
{
	int count = 0;

	for (struct job *job; size > 0 && (job = job_new(ONE_SHOT)); size--) {
		job->spec.delay = delay + below(TIMEOUT);
		job->spec.priority = priority;
		job->spec.flags &= ~CHIME_KEEP;
		if (job_schedule(job) > 0)
			crowd[count++] = job;
	}
	return count;
}

/*
 * Each burst is for another shard than the one before, and takes over the chunks that it left
 * empty. A few timers of the last come due, and are lost if a chunk's bounds went astray.
 */
static void come_and_go(struct job **crowd)
{
	for (int32_t priority = 1 + (int32_t)below(2); priority >= 0; priority--) {
		int count = gather(crowd, LARGEST - below(2 * CHUNK), FAR_OFF, priority);

		for (int i = 0; i < count; i++) {
			if (!priority && one_in(64))
				move_reset(crowd[i], below(this_round.near));
			else
				move_cancel(crowd[i], false);
		}
	}
}

/*
 * As a server's connections: most are put off, some close, and the rest time out. Those that start
 * far off are sure to fill four chunks, however slowly they are armed.
 */
static void postpone_and_expire(struct job **crowd)
{
	int count = gather(crowd, LARGEST - below(2 * CHUNK), one_in(2) ? FAR_OFF : TIMEOUT, 0);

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

	if (!this_round.config.queue_capacity && one_in(3))
		crowd_backlog((int)below(LARGEST));
	else
		(one_in(2) ? come_and_go : postpone_and_expire)(crowd);
	return unused;
}
