/* SPDX-License-Identifier: MIT */
/*
 * A shard's two tiers together, against a sorted array. The pool is on the manual clock, and the
 * runtime is built with small passes, so that refills are often incomplete.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "shards/timers.h"
#include "workers/wake.h"

/* From four chunks on, a shard is refilled ahead of time. */
#define CAPACITY (5 * CHUNK_SLOTS)

/* Roughly in calls. It keeps one input from taking seconds. */
#define MOST_WORK (3 * CAPACITY)

struct timer {
	chime_id id;
	int64_t deadline;
	int64_t starts_at; /* the deadline, or when it was set if it had passed */
};

static struct chime_pool *pool;
static struct timer timers[CAPACITY];
static uint32_t timers_used;

/* Places in timers[]. The first @count are pending, latest first. */
static uint16_t sorted[CAPACITY];
static uint32_t count;
static uint16_t unused[CAPACITY];
static uint32_t unused_count;

static chime_id last_ended;
static uint32_t work;
static unsigned short scatter[3];

/* ---- The array ----------------------------------------------------------- */

static struct timer *timer_at(uint32_t at)
{
	return &timers[sorted[at]];
}

static int64_t first_deadline(void)
{
	return count ? timer_at(count - 1)->deadline : CHIME_FOREVER;
}

static uint32_t count_later(int64_t time)
{
	uint32_t low = 0;

	for (uint32_t high = count; low < high;) {
		uint32_t middle = (low + high) / 2;

		if (timer_at(middle)->deadline > time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* It runs after its equals, and so goes ahead of them in the array. */
static void array_insert(struct timer *timer, int64_t deadline)
{
	uint32_t at = count_later(deadline);

	timer->deadline = deadline;
	timer->starts_at = time_max(deadline, chime_now(pool));
	work += 1 + (count - at) / 4096;
	memmove(&sorted[at + 1], &sorted[at], (count++ - at) * sizeof(sorted[0]));
	sorted[at] = (uint16_t)(timer - timers);
}

static struct timer *array_remove(uint32_t at)
{
	struct timer *timer = timer_at(at);

	count--;
	work += 1 + (count - at) / 4096;
	memmove(&sorted[at], &sorted[at + 1], (count - at) * sizeof(sorted[0]));
	return timer;
}

static void forget(uint32_t at)
{
	struct timer *timer = array_remove(at);

	last_ended = timer->id;
	unused[unused_count++] = (uint16_t)(timer - timers);
}

/* ---- Calls on one timer -------------------------------------------------- */

static int expire(void *arg)
{
	struct timer *timer = arg;

	require(count && timer == timer_at(count - 1),
		"a timer for %" PRId64 " ran while the first was for %" PRId64, timer->deadline,
		first_deadline());
	require_equal(chime_now(pool), timer->starts_at);
	forget(count - 1);
	return 0;
}

static void arm(int64_t deadline)
{
	struct timer *timer;

	if (count == CAPACITY)
		return;
	timer = &timers[unused_count ? unused[--unused_count] : timers_used++];
	timer->id = chime_at(pool, deadline, expire, timer);
	require(timer->id > 0, "arming returned %" PRId64, timer->id);
	array_insert(timer, deadline);
}

static void cancel(uint32_t at)
{
	require_equal(chime_cancel(pool, timer_at(at)->id), 0);
	forget(at);
}

static void reset(uint32_t at, int64_t deadline)
{
	struct timer *timer = array_remove(at);

	require_equal(chime_reset_at(pool, timer->id, deadline), 0);
	array_insert(timer, deadline);
}

/* ---- Choices ------------------------------------------------------------- */

/* On both sides of the distances at which timers are promoted. */
static int64_t pick_unit(void)
{
	static const int64_t units[] = { 0, 1, CHIME_US, 100 * CHIME_US, CHIME_MS, CHIME_SEC };

	return SCRIPT_PICK(units);
}

static int64_t pick_duration(void)
{
	int64_t unit = pick_unit();

	return unit * script_below(64);
}

/* Not zero once the clock has moved, as that would mean "now". */
static int64_t pick_deadline(void)
{
	switch (script_below(16)) {
	case 12:
	case 13:
		return count ? first_deadline() : chime_now(pool);
	case 14:
		return time_max(chime_now(pool) - pick_duration(), 1);
	case 15:
		return CHIME_FOREVER;
	default:
		return chime_now(pool) + pick_duration();
	}
}

/* Half of them are among the next few to run, and so probably near. */
static uint32_t pick_timer(void)
{
	uint16_t at;

	script_read(&at, sizeof(at));
	return count - 1 - (at % 2 ? at / 2 : at / 2 % 16) % count;
}

/* ---- Moves --------------------------------------------------------------- */

enum bulk {
	BULK_ARM,
	BULK_CANCEL,
	BULK_RESET,
	BULK_REARM,
	BULKS
};

/* Thousands of calls for a few bytes of the script, on the earliest timers or on any. */
static void make_many_calls(void)
{
	enum bulk bulk = script_below(BULKS);
	uint32_t many = 1U << (script_one_in(8) ? 11 + script_below(4) : script_below(11));
	int64_t base = pick_deadline(), width = 1 + pick_duration();
	bool takes_earliest = script_one_in(2);

	for (; many > 0 && work < MOST_WORK && (count || bulk == BULK_ARM); many--) {
		int64_t deadline = time_add(base, nrand48(scatter) % width);
		uint32_t at = takes_earliest || !count ? count - 1 : nrand48(scatter) % count;

		if (bulk == BULK_RESET)
			reset(at, deadline);
		if (bulk == BULK_CANCEL || bulk == BULK_REARM)
			cancel(at);
		if (bulk == BULK_ARM || bulk == BULK_REARM)
			arm(deadline);
		work++;
	}
}

static void move_clock(int64_t duration)
{
	require_equal(chime_advance(pool, duration), 0);
	require(first_deadline() > chime_now(pool), "a timer for %" PRId64 " has not run",
		first_deadline());
}

static void run(uint32_t limit)
{
	uint32_t due = count - count_later(chime_now(pool));

	require_equal(chime_run(pool, 0, (int)limit), limit && limit < due ? limit : due);
}

/* With a limit in the future, it also promotes timers as a worker does that warms up. */
static void peek(int64_t limit)
{
	struct shard *shard = store_own_shard(&pool->store, 0);
	struct slot *slot;

	if (!shard)
		return;
	trylock_wait(&shard->lock);
	slot = timers_peek(shard, limit);
	wake_unlock(pool, shard);
	require_equal(slot != NULL, first_deadline() <= limit);
	if (slot)
		require_equal(slot_number(slot), timer_at(count - 1)->id % CHIME_TASKS_MAX);
}

static void check_next_deadline(void)
{
	int64_t next = chime_next_deadline(pool);

	require(count ? next <= first_deadline() : next == CHIME_FOREVER,
		"the next deadline is %" PRId64 " and the first timer's %" PRId64, next,
		first_deadline());
}

static void make_move(void)
{
	unsigned int move = script_below(32);

	if (move >= 29) {
		make_many_calls();
	} else if (move >= 26) {
		move_clock(pick_duration());
	} else if (move >= 22) {
		run(script_below(4));
	} else if (move >= 20) {
		peek(time_min(pick_deadline(), TIME_LAST));
	} else if (move == 19) {
		require_equal(chime_reset(pool, last_ended, 0), -ENOENT);
	} else if (move < 9 || !count) {
		arm(pick_deadline());
	} else if (move < 13) {
		cancel(pick_timer());
	} else {
		uint32_t at = pick_timer();

		reset(at, pick_deadline());
	}
	check_next_deadline();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct chime_config config = { .clock = CHIME_CLOCK_MANUAL,
					     .max_workers = CHIME_ZERO };

	script_open(data, size);
	script_read(scatter, sizeof(scatter));
	count = timers_used = unused_count = work = 0;
	last_ended = 0;
	require_equal(chime_create(&config, &pool), 0);
	while (!script_over() && work < MOST_WORK)
		make_move();
	move_clock(1000 * CHIME_SEC);
	require_equal(first_deadline(), CHIME_FOREVER);
	require_equal(chime_shutdown_now(pool, NULL, NULL), count);
	require_equal(chime_destroy(pool), 0);
	return 0;
}
