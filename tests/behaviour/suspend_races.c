/* SPDX-License-Identifier: MIT */
/* No resume is lost, whatever it races with. */
#include "request.h"

#include <sched.h>

SUITE(suspend_races);

#define ROUNDS 2000

struct exchange {
	atomic_int sent, seen; /* [any] */
};

static int take_messages(void *arg)
{
	struct exchange *exchange = arg;

	exchange->seen = exchange->sent;
	return exchange->seen < ROUNDS ? chime_suspend(HOUR) : 0;
}

/* Each message follows the last one's run at once, and so meets that run's return. */
static void exchange_messages(struct chime_pool *pool, chime_id group)
{
	struct exchange exchange = { 0 };
	const chime_id id =
		SCHEDULE(pool, take_messages, &exchange, .flags = CHIME_KEEP, .group = group);
	unsigned int seed = 1;

	for (int i = 1; i <= ROUNDS; i++) {
		EVENTUALLY(exchange.seen == i - 1);
		spin_for(random_below(&seed, CHIME_US));
		if (i == ROUNDS / 2)
			ASSERT_EQ(chime_cancel(pool, id), -EBUSY);
		if (i == ROUNDS * 3 / 4)
			ASSERT_EQ(chime_shutdown_now(pool, NULL, NULL), 0);
		exchange.sent = i;
		chime_resume(pool, id);
		chime_reset(pool, id, HOUR);
		for (int spins = 0; spins < 10000 && exchange.seen < i; spins++)
			continue;
	}
	ASSERT_EQ(chime_wait(pool, id, PATIENCE, NULL), CHIME_COMPLETED);
	finish_pool(pool);
}

Test(suspend_races, a_resume_meets_the_runs_return_a_reset_a_cancel_and_a_shutdown)
{
	const struct chime_group limits = { .max_running = 1, .max_active = 1 };
	struct chime_pool *pool = make_pool(NULL);

	exchange_messages(pool, accepted(chime_group_open(pool, &limits)));
	exchange_messages(POOL(.max_workers = 1), 0);
}

struct completion {
	struct chime_pool *pool;
	chime_id id;
	struct request request;
	int64_t handicap;
	int result; /* read after the join */
};

/* As the kernel's answer to a read, which the stopped task has suspended again to wait for. */
static void *complete_late(void *arg)
{
	struct completion *completion = arg;

	while (completion->request.record.runs < 2)
		sched_yield();
	spin_for(completion->handicap);
	completion->result = chime_resume(completion->pool, completion->id);
	return NULL;
}

/* AddressSanitizer would see a resume that touched the pool after it was freed. */
Test(suspend_races, destroy_waits_for_the_resume_that_ends_the_last_task)
{
	for (int round = 0; round < 40; round++) {
		struct completion completion = { POOL(.max_workers = round % 2 ? 1 : CHIME_ZERO),
						 .request.suspensions = 2,
						 .handicap = round * CHIME_US };
		pthread_t thread;

		completion.id = SUSPENDED(completion.pool, &completion.request);
		thread = start_thread(complete_late, &completion);
		ASSERT_EQ(chime_destroy(completion.pool), 0);
		ASSERT_ENDED(&completion.request.record, CHIME_COMPLETED, 3);
		join_thread(thread);
		ASSERT_EQ(completion.result, 0);
	}
}
