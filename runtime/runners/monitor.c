/* SPDX-License-Identifier: MIT */
/*
 * The monitor is one thread that sees what stuck workers cannot. It ticks while it has a reason to,
 * and otherwise sleeps with no timeout; a pool that never has a reason never has one. The reasons:
 *
 *   - Under CHIME_GROW_ON_BLOCK, work can get no thread or no place, or workers are stood in for.
 *   - A run has both a stop hook and a timeout.
 *   - With .on_stall, a callback is in progress.
 *
 * It calls no .run and no .done, since programs rely on one worker meaning no lock. To sleep it
 * sets its watcher bits and then looks for a reason again; whoever gives it one then reads those
 * bits. tests/model/monitor.pml is the model.
 */
#include "runners/runner.h"
#include "tasks/members.h"
#include "tasks/stop.h"

#define TICK (10 * CHIME_MS)

struct monitor {
	struct chime_pool *pool;
	int64_t now;
	uint32_t asleep; /* workers, as the worker set was last told */
};

/* ---- Stuck callbacks ---- */

static void report_stall(struct chime_pool *pool, chime_id id)
{
	struct callback callback = { .pool = pool, .kind = IN_HOOK };

	/* Pairs with worker_set_bar_monitor(): we see the bar, or that waits for us. */
	in_flight_enter(&pool->workers.reports);
	if (!atomic_load(&pool->workers.bars_monitor)) {
		callback_push(&callback);
		sanitizer_acquire(pool);
		pool->config.on_stall(pool->config.context, id);
		callback_pop(&callback);
	}
	in_flight_leave(&pool->workers.reports);
}

/* A stall is timed from when the monitor first saw the callback, so no report is early. */
static bool is_unchanged(struct monitor *monitor, struct runner_record *record, uint32_t depth,
			 const struct frame_copy *frame)
{
	struct sighting *sighting = &record->sighting;
	struct chime_pool *pool = monitor->pool;

	if (sighting->serials[depth] != frame->serial) {
		sighting->serials[depth] = frame->serial;
		sighting->since[depth] = clock_read(CLOCK_MONOTONIC);
		return false;
	}
	if (pool->config.on_stall && frame->serial % FRAME_KINDS != IN_PIECE &&
	    monitor->now - sighting->since[depth] >= pool->config.stall_after) {
		sighting->since[depth] = CHIME_FOREVER;
		report_stall(pool, frame->id);
	}
	return true;
}

/* Whether the runner is "stuck": in the same outermost callback as at the last tick. */
static bool is_stuck(struct monitor *monitor, struct runner_record *record)
{
	struct frame_copy frame;
	bool stuck = false;

	for (uint32_t depth = 0; record_read_frame(record, depth, &frame); depth++)
		stuck |= is_unchanged(monitor, record, depth, &frame) && !depth;
	return stuck;
}

/* ---- Blocked workers ---- */

/*
 * CPU time cannot tell sleep from waiting for a CPU, so that is read from /proc. But a thread that
 * has had most of a CPU has only met a lock for a moment, and one that has had none is as it was.
 */
static bool is_asleep(struct runner_record *record, bool stuck)
{
	struct sighting *sighting = &record->sighting;
	struct timespec time = { 0 };
	int64_t used = -sighting->cpu_time;

	clock_gettime(atomic_load(&record->thread), &time);
	sighting->cpu_time = time.tv_sec * CHIME_SEC + time.tv_nsec;
	used += sighting->cpu_time;
	if (!stuck || used > TICK / 2 || atomic_load(&record->waits_in))
		sighting->is_asleep = false;
	else if (used || !sighting->is_asleep)
		sighting->is_asleep = thread_is_asleep(atomic_load(&record->proc_id));
	return sighting->is_asleep;
}

static bool is_starving(struct chime_pool *pool)
{
	struct next_event next = scan_next_event(&pool->store, SCAN_UNMISSED);

	return !(pool_mode(pool) & MODE_HALTED) && !wake_find_thread(pool, next.queued, next.first);
}

static bool has_overdue_timer(struct chime_pool *pool)
{
	return scan_has_pending(&pool->store, KIND_TIMER) &&
	       wake_is_due(pool, false, scan_next_event(&pool->store, SCAN_UNMISSED).first);
}

static void look_at_runners(struct monitor *monitor)
{
	struct chime_pool *pool = monitor->pool;
	uint32_t asleep = 0, blocked_in_timers = 0;
	struct runner_record *record;
	bool all_stuck = true;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));) {
		bool stuck = is_stuck(monitor, record);
		bool is_watched = atomic_load(&record->proc_id) && atomic_load(&record->depth);
		bool sleeps = is_watched && is_asleep(record, stuck);

		if (record_status(record) & RECORD_WORKER) {
			all_stuck &= stuck;
			asleep += sleeps;
		} else if (is_watched) {
			blocked_in_timers += sleeps || atomic_load(&record->waits_in);
		}
	}
	if (!pool->workers.grows_on_block)
		return;
	if (asleep != monitor->asleep)
		worker_set_note_asleep(&pool->workers, monitor->asleep = asleep);
	if (is_starving(pool) && all_stuck && has_overdue_timer(pool))
		worker_set_start_for_timers(&pool->workers, blocked_in_timers);
}

/* ---- Timeouts ---- */

/* With the hooks' lock, which keeps the run from ending. */
static bool has_timed_out(const struct callback *run, void *has_timeout)
{
	int64_t timeout = CHIME_FOREVER;

	if (task_state(run->slot) & TASK_MEMBER &&
	    member_should_stop(run->pool, run->slot, &timeout))
		return true;
	*(bool *)has_timeout |= timeout != CHIME_FOREVER;
	return false;
}

/* Returns whether any hook is left that has a timeout. */
static bool call_stop_hooks(struct chime_pool *pool)
{
	bool has_timeout = false;

	if (atomic_load(&pool->stop_hooks.has_members))
		stop_hook_call_if(pool, has_timed_out, &has_timeout);
	return has_timeout;
}

/* ---- Its life ---- */

static bool has_callback(struct chime_pool *pool)
{
	struct runner_record *record;

	for (uint32_t i = 0; (record = records_next(&pool->records, &i));)
		if (atomic_load(&record->depth))
			return true;
	return false;
}

static bool has_reason(struct monitor *monitor)
{
	struct chime_pool *pool = monitor->pool;

	return call_stop_hooks(pool) || monitor->asleep ||
	       (pool->config.on_stall && has_callback(pool)) ||
	       (pool->workers.grows_on_block && (is_starving(pool) || wake_has_no_taker(pool)));
}

/* Returns false if it is to exit. */
static bool await_reason(struct monitor *monitor)
{
	struct chime_pool *pool = monitor->pool;
	struct worker_set *set = &pool->workers;
	uint32_t orders = atomic_load(&set->monitor_orders);

	if (has_reason(monitor))
		return true;
	/* Pairs with monitor_wake(). */
	atomic_fetch_or(&pool->idle.watchers, pool_monitor_watches(pool));
	racy_point();
	if (has_reason(monitor)) {
		atomic_fetch_and(&pool->idle.watchers, ~(uint32_t)WATCH_MONITOR);
		return true;
	}
	if (worker_set_dismisses_monitor(set, orders))
		return false;
	while (atomic_load(&set->monitor_orders) == orders)
		futex_wait(&set->monitor_orders, orders, CHIME_FOREVER);
	return true;
}

/* It sleeps out a tick before it asks to be woken, so a busy pool wakes it at most once a tick. */
void monitor_main(struct chime_pool *pool)
{
	struct callback frame = { .pool = pool, .kind = IN_MONITOR };
	struct monitor monitor = { .pool = pool };
	_Atomic uint32_t *orders = &pool->workers.monitor_orders;

	thread_set_name(pool->name, "mon");
	callback_push(&frame);
	do {
		uint32_t seen;

		monitor.now = clock_read(CLOCK_MONOTONIC);
		look_at_runners(&monitor);
		while (seen = atomic_load(orders), !atomic_load(&pool->workers.bars_monitor) &&
							   !until_passed(monitor.now + TICK))
			futex_wait(orders, seen, monitor.now + TICK);
	} while (!pool_is_inherited(pool) && !atomic_load(&pool->workers.bars_monitor) &&
		 await_reason(&monitor));
	callback_pop(&frame);
}
