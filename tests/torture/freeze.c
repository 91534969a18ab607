/* SPDX-License-Identifier: MIT */
/*
 * A signal freezes producers at whatever instruction they have reached, as losing the CPU would.
 * A witness with a shard of its own then schedules jobs, and they must run before any is thawed.
 *
 * No stall is excused, so the round stays clear of those that docs/design.md lists: all workers
 * are started and every shard has its chunk beforehand, and there is no .wake or full queue.
 * Where one runner keeps the order, either the witness has the higher priority, or the
 * producers make only calls that take no shard's lock.
 */
#include <sched.h>
#include <signal.h>

#include "scene.h"

#define MAX_PRODUCERS 3
#define FREEZES 24

/* More than an inbox holds before its producer drains it, and less than the arrivals do. */
#define OPEN_TASKS 256

/* [fixed] set before it starts   [own] its thread only   [any] any thread */
struct producer {
	pthread_t thread;	  /* [fixed] */
	bool takes_locks;	  /* [fixed] */
	bool is_leisurely;	  /* [fixed] so that most of its calls have a worker to wake */
	chime_id ids[OPEN_TASKS]; /* [own] */
	atomic_int open;	  /* [any] tasks that have not ended */
	atomic_int points_left;	  /* [any] until it freezes itself; zero if it is not to */
	atomic_int is_warm;	  /* [any] futex words */
	atomic_int is_frozen;
};

static struct producer producers[MAX_PRODUCERS];
static _Thread_local struct producer *self;
static atomic_int is_winter; /* [main] writes; a futex word */
static atomic_bool is_over;  /* [main] writes */

static void await_value(atomic_int *word, bool value)
{
	while (peek(*word) != value)
		word_wait(word, !value, CHIME_FOREVER);
}

static void on_signal(int number)
{
	int saved = errno;

	(void)number;
	word_set(&self->is_frozen, true);
	await_value(&is_winter, false);
	word_set(&self->is_frozen, false);
	errno = saved;
}

/* A signal seldom meets a window of a few instructions, so a build with racy points aims too. */
static void on_racy_point(void)
{
	int left = peek(self->points_left);

	if (left &&
	    atomic_compare_exchange_strong_explicit(&self->points_left, &left, left - 1,
						    memory_order_relaxed, memory_order_relaxed) &&
	    left == 1)
		on_signal(0);
}

static void freeze(struct producer *producer)
{
	bool aims = one_in(2);

	poke(producer->points_left, aims ? 1 + (int)below(12) : 0);
	word_wait(&producer->is_frozen, false, below(aims ? CHIME_MS : 100 * CHIME_US));
	if (!aims || atomic_exchange_explicit(&producer->points_left, 0, memory_order_relaxed))
		check_equal(pthread_kill(producer->thread, SIGUSR1), 0, NULL);
	await_value(&producer->is_frozen, true);
}

/* ---- The producers ------------------------------------------------------- */

static void count_out(void *arg, chime_id id, enum chime_state end, int result)
{
	struct producer *producer = arg;

	(void)id;
	(void)end;
	(void)result;
	atomic_fetch_sub_explicit(&producer->open, 1, memory_order_relaxed);
}

static chime_id produce_one(void)
{
	struct chime_task task = { .run = do_nothing, .done = count_out, .arg = self };
	chime_id id;

	if (one_in(2))
		task.delay = 1 + below(this_round.near * (self->takes_locks ? 16 : 1));
	bump(self->open);
	id = chime_schedule(this_round.pool, &task);
	check(id > 0, NULL);
	return id;
}

static void change_mind(chime_id id)
{
	if (one_in(2))
		chime_cancel(this_round.pool, id);
	else if (one_in(2))
		chime_reset(this_round.pool, id, below(16 * this_round.near));
	else
		chime_expedite(this_round.pool, id, below(this_round.near));
}

static void *produce(void *arg)
{
	self = arg;
	/* The first calls take the index's mutex, and liburcu's. */
	chime_query(this_round.pool, produce_one(), &(struct chime_status){ 0 });
	/* ThreadSanitizer 14 can lose a signal that meets a thread's first blocking call. */
	nap(1);
	chaos_watcher = on_racy_point;
	word_set(&self->is_warm, true);
	while (!peek(is_over)) {
		chime_id *id = &self->ids[below(OPEN_TASKS)];

		if (self->is_leisurely)
			nap(below(100 * CHIME_US));
		else if (one_in(4))
			dawdle();
		if (self->takes_locks && one_in(2))
			change_mind(*id);
		else if (peek(self->open) < OPEN_TASKS)
			*id = produce_one();
		else
			sched_yield();
	}
	return NULL;
}

/* ---- The witness --------------------------------------------------------- */

static void witness(int32_t priority)
{
	int first = job_total();
	struct job *job = job_new(one_in(2) ? QUEUED : ONE_SHOT);

	job->spec.priority = priority;
	job->spec.done = on_done;
	if (job->kind == ONE_SHOT)
		job->spec.delay = below(this_round.near);
	check(job_schedule(job) > 0, job);
	quiet_settle(first);
}

static void freeze_and_witness(int count, int32_t priority)
{
	watchdog_enter("producers are frozen, and another thread's jobs must run");
	poke(is_winter, true);
	for (int i = 0; i < count; i++)
		freeze(&producers[i]);
	for (int64_t left = 1 + below(3); left > 0; left--) {
		dawdle();
		witness(priority);
	}
	word_set(&is_winter, false);
	for (int i = 0; i < count; i++)
		await_value(&producers[i].is_frozen, false);
}

void freeze_pick_config(struct chime_config *config)
{
	static const int32_t workers[] = { CHIME_ZERO, 1, 2, 2, 4 };

	config->max_workers = config->core_workers = PICK(workers);
	config->flags = CHIME_PRESTART;
	config->shards = one_in(2) ? 0 : 100;
	config->queue_capacity = one_in(4) ? MAX_JOBS : 0;
	config->clock = one_in(4) ? CHIME_CLOCK_BOOTTIME : CHIME_CLOCK_MONOTONIC;
	config->slack = one_in(4) ? 200 * CHIME_US : 0;
}

void freeze_play(void)
{
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	int count = 1 + (int)below(MAX_PRODUCERS);
	int32_t priority = one_in(3);

	watchdog_enter("producers start");
	check_equal(sigaction(SIGUSR1, &action, NULL), 0, NULL);
	witness(priority);
	poke(is_over, false);
	for (int i = 0; i < count; i++) {
		producers[i] = (struct producer){
			.takes_locks = priority || this_round.config.max_workers > 1,
			.is_leisurely = one_in(2),
		};
		producers[i].thread = spawn(produce, &producers[i]);
		await_value(&producers[i].is_warm, true);
	}
	for (int i = 0; i < FREEZES; i++)
		freeze_and_witness(count, priority);
	poke(is_over, true);
	for (int i = 0; i < count; i++)
		join(producers[i].thread);
}
