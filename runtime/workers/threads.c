/* SPDX-License-Identifier: MIT */
#include "workers/threads.h"

#include <errno.h>

#include "workers/pool.h"

/*
 * A start that fails costs as much as a hundred calls. So after a burst of failures there is one
 * try an interval, by the first call that comes. Calls that come less often than that always try.
 */
#define RETRY_INTERVAL CHIME_MS
#define RETRY_BURST 8

void worker_set_init(struct worker_set *set, struct thread_bodies bodies,
		     const struct chime_config *config)
{
	size_t stack_size = config->stack_size ? config->stack_size : stack_default_size();

	*set = (struct worker_set){
		.grows_on_block = config->flags & CHIME_GROW_ON_BLOCK,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.references = 1,
		.bodies = bodies,
		.stack_size = 2 * (size_t)time_min((int64_t)stack_size, INT64_MAX / 2),
	};
	if (config->max_workers || config->on_stall)
		thread_attrs_capture(&set->attrs, config->flags & CHIME_KEEP_SIGMASK);
}

void worker_set_destroy(struct worker_set *set)
{
	if (set->has_unjoined)
		thread_join(set->unjoined);
	if (set->has_monitor)
		thread_join(set->monitor);
	pthread_mutex_destroy(&set->lock);
}

/* ---- Sizes ---- */

static void give_orders(_Atomic uint32_t *orders)
{
	atomic_fetch_add(orders, 1);
	futex_wake(orders, 1);
}

/* With the lock, after a change to anything that worker_set_await_duty() goes by. */
static void rouse_standby(struct worker_set *set)
{
	for (struct runner_record *record = set->standby; record; record = record->next_standby)
		give_orders(&record->orders);
}

/* Lets the lock go. */
static void update_max(struct worker_set *set)
{
	uint32_t runnable = atomic_load(&set->floor) + set->waiting + set->asleep;

	atomic_store(&set->max,
		     set->grows_on_block && runnable < set->ceiling ? runnable : set->ceiling);
	pthread_mutex_unlock(&set->lock);
	pool_signal_room(pool_of_workers(set));
}

void worker_set_change_sizes(struct worker_set *set, uint32_t core, uint32_t max)
{
	pthread_mutex_lock(&set->lock);
	atomic_store(&set->core, core);
	atomic_store(&set->floor, core || !max ? core : 1);
	atomic_store(&set->retry_at, 0);
	set->ceiling = max;
	rouse_standby(set);
	update_max(set);
}

void worker_set_change_keep_alive(struct worker_set *set, int64_t keep_alive, bool core_too)
{
	pthread_mutex_lock(&set->lock);
	atomic_store(&set->keep_alive, keep_alive);
	atomic_store(&set->core_timeout, core_too);
	rouse_standby(set);
	pthread_mutex_unlock(&set->lock);
}

void worker_set_note_waiting(struct worker_set *set, bool waits)
{
	pthread_mutex_lock(&set->lock);
	set->waiting += waits ? 1 : UINT32_MAX;
	update_max(set);
}

void worker_set_note_asleep(struct worker_set *set, uint32_t asleep)
{
	pthread_mutex_lock(&set->lock);
	set->asleep = asleep;
	update_max(set);
}

/* ---- Starting ---- */

static void begin_thread(struct worker_set *set)
{
	/* For good: a cancelled worker would take its task and its place in the count with it. */
	cancellation_hold();
	thread_attrs_adopt(&set->attrs);
	/* Waits until the starter has counted this thread, and set its affinity. */
	pthread_mutex_lock(&set->lock);
	pthread_mutex_unlock(&set->lock);
}

static void *worker_thread(void *arg)
{
	struct runner_record *record = arg;

	begin_thread(&record->pool->workers);
	record->pool->workers.bodies.worker(record);
	return NULL;
}

/* Callers that were already waiting for the lock fail too, and must not lengthen the pause. */
static void note_failed_start(struct worker_set *set)
{
	int64_t now = clock_read(CLOCK_MONOTONIC);
	int64_t from = time_max(atomic_load(&set->retry_at), now - RETRY_BURST * RETRY_INTERVAL);

	atomic_store(&set->retry_at, time_min(from, now) + RETRY_INTERVAL);
}

/* With no worker at all a call must try, as it would otherwise have to refuse its task. */
static bool is_backing_off(struct worker_set *set)
{
	return !until_passed(atomic_load(&set->retry_at)) && atomic_load(&set->count);
}

static int start_thread(struct worker_set *set, pthread_t *thread, size_t stack_size,
			void *(*body)(void *arg), void *arg)
{
	if (thread_start(thread, stack_size, body, arg)) {
		note_failed_start(set);
		return -EAGAIN;
	}
	thread_attrs_give(&set->attrs, *thread);
	atomic_store(&set->retry_at, 0);
	return 0;
}

static uint32_t count_threads(struct worker_set *set)
{
	return atomic_load(&set->count) + set->uncounted;
}

/* With the lock: one more worker that stands by, and is yet to be put on the stack. */
static int add_thread(struct worker_set *set, struct runner_record **record)
{
	int err = count_threads(set) < set->ceiling ? records_take(pool_of_workers(set), record)
						    : -EAGAIN;
	pthread_t thread;

	if (err)
		return err;
	if (start_thread(set, &thread, set->stack_size, worker_thread, *record)) {
		records_vacate(*record);
		return -EAGAIN;
	}
	atomic_fetch_add(&set->references, 1);
	set->uncounted++;
	if (count_threads(set) > set->peak)
		set->peak = count_threads(set);
	return 0;
}

/* With the lock. Returns 1 or a negative errno. */
static int assign(struct worker_set *set, enum duty duty)
{
	struct runner_record *record = set->standby;
	int err = set->closed ? -ESHUTDOWN : record ? 0 : add_thread(set, &record);

	if (err)
		return err;
	if (record == set->standby) {
		set->standby = record->next_standby;
		give_orders(&record->orders);
	}
	record->duty = duty;
	if (duty == DUTY_WORK) {
		set->uncounted--;
		atomic_fetch_or(&record->status, RECORD_WORKER);
		atomic_fetch_add(&set->count, 1);
	}
	return 1;
}

int worker_set_start(struct worker_set *set, _Atomic uint32_t *most, bool unless_free)
{
	int result = 0;

	if (is_backing_off(set))
		return worker_set_is_below(set, most) ? -EAGAIN : 0;
	pthread_mutex_lock(&set->lock);
	if (worker_set_is_below(set, most) &&
	    !(unless_free && records_count_free(&pool_of_workers(set)->records, 1)))
		result = assign(set, DUTY_WORK);
	pthread_mutex_unlock(&set->lock);
	if (result > 0)
		pool_signal_room(pool_of_workers(set));
	return result;
}

void worker_set_start_for_timers(struct worker_set *set, uint32_t blocked)
{
	pthread_mutex_lock(&set->lock);
	if (set->for_timers <= blocked && count_threads(set) <= set->ceiling)
		set->for_timers += assign(set, DUTY_TIMERS) > 0;
	pthread_mutex_unlock(&set->lock);
}

/* ---- Leaving ---- */

/* With the lock, in one step with its leaving, so a starter finds a worker or a standby. */
static void stand_by(struct worker_set *set, struct runner_record *record)
{
	record->duty = DUTY_STAND_BY;
	record->next_standby = set->standby;
	set->standby = record;
}

/* With the lock. */
static void dismiss(struct worker_set *set, struct runner_record *record)
{
	records_vacate(record);
	if (set->monitor_runs && !count_threads(set))
		give_orders(&set->monitor_orders);
}

static bool may_stand_by(struct worker_set *set)
{
	return !set->closed && count_threads(set) <= set->ceiling;
}

enum duty worker_set_leave(struct worker_set *set, struct runner_record *record, bool idle_too_long,
			   bool (*is_needed)(struct chime_pool *pool))
{
	enum duty duty = DUTY_WORK;
	bool must;

	pthread_mutex_lock(&set->lock);
	must = set->closed || worker_set_has_surplus(set);
	if (must || (idle_too_long && worker_set_can_shrink(set))) {
		duty = must && may_stand_by(set) ? DUTY_STAND_BY : DUTY_EXIT;
		/* Pairs with submit_count_in(): it sees us gone, or @is_needed its task. */
		atomic_fetch_sub(&set->count, 1);
		racy_point();
		if (!must && is_needed(record->pool)) {
			atomic_fetch_add(&set->count, 1);
			duty = DUTY_WORK;
		}
	}
	if (duty == DUTY_EXIT)
		dismiss(set, record);
	if (duty == DUTY_STAND_BY) {
		atomic_fetch_and(&record->status, ~(RECORD_WORKER | RECORD_BUSY));
		set->uncounted++;
		stand_by(set, record);
	}
	pthread_mutex_unlock(&set->lock);
	return duty;
}

bool worker_set_has_room(struct worker_set *set)
{
	bool has_room;

	pthread_mutex_lock(&set->lock);
	has_room = may_stand_by(set);
	pthread_mutex_unlock(&set->lock);
	return has_room;
}

void worker_set_end_timers(struct worker_set *set, struct runner_record *record)
{
	pthread_mutex_lock(&set->lock);
	atomic_fetch_and(&record->status, ~RECORD_BUSY);
	set->for_timers--;
	stand_by(set, record);
	pthread_mutex_unlock(&set->lock);
	pool_signal_room(record->pool);
}

static void stop_standing_by(struct worker_set *set, struct runner_record *record)
{
	struct runner_record **link = &set->standby;

	while (*link != record)
		link = &(*link)->next_standby;
	*link = record->next_standby;
	set->uncounted--;
	dismiss(set, record);
}

enum duty worker_set_await_duty(struct worker_set *set, struct runner_record *record)
{
	const int64_t since = clock_read(CLOCK_MONOTONIC);
	enum duty duty;

	pthread_mutex_lock(&set->lock);
	while ((duty = record->duty) == DUTY_STAND_BY) {
		int64_t until = time_add(since, atomic_load(&set->keep_alive));
		uint32_t seen = atomic_load(&record->orders);

		if (!may_stand_by(set) || until_passed(until)) {
			stop_standing_by(set, record);
			duty = DUTY_EXIT;
			break;
		}
		pthread_mutex_unlock(&set->lock);
		futex_wait(&record->orders, seen, until);
		pthread_mutex_lock(&set->lock);
	}
	pthread_mutex_unlock(&set->lock);
	return duty;
}

void worker_set_close(struct worker_set *set)
{
	pthread_mutex_lock(&set->lock);
	set->closed = true;
	rouse_standby(set);
	pthread_mutex_unlock(&set->lock);
}

void worker_set_reap(struct worker_set *set)
{
	pthread_t previous;
	bool has_previous;

	pthread_mutex_lock(&set->lock);
	previous = set->unjoined;
	has_previous = set->has_unjoined;
	set->unjoined = pthread_self();
	set->has_unjoined = true;
	pthread_mutex_unlock(&set->lock);
	if (has_previous)
		thread_join(previous);
}

/* ---- The monitor's thread ---- */

static void *monitor_thread(void *set)
{
	begin_thread(set);
	((struct worker_set *)set)->bodies.monitor(pool_of_workers(set));
	return NULL;
}

bool worker_set_rouse_monitor(struct worker_set *set)
{
	bool runs;

	pthread_mutex_lock(&set->lock);
	if (set->monitor_runs) {
		give_orders(&set->monitor_orders);
	} else if (!atomic_load(&set->bars_monitor) && until_passed(atomic_load(&set->retry_at))) {
		if (set->has_monitor) /* It has only to return. */
			thread_join(set->monitor);
		set->has_monitor = set->monitor_runs =
			!start_thread(set, &set->monitor, set->stack_size / 2, monitor_thread, set);
	}
	runs = set->monitor_runs;
	pthread_mutex_unlock(&set->lock);
	return runs;
}

bool worker_set_dismisses_monitor(struct worker_set *set, uint32_t orders)
{
	bool exits;

	pthread_mutex_lock(&set->lock);
	exits = atomic_load(&set->bars_monitor) || (set->ceiling && !count_threads(set) &&
						    orders == atomic_load(&set->monitor_orders));
	set->monitor_runs = !exits;
	pthread_mutex_unlock(&set->lock);
	return exits;
}

void worker_set_bar_monitor(struct worker_set *set)
{
	bool is_another;

	pthread_mutex_lock(&set->lock);
	atomic_store(&set->bars_monitor, true);
	is_another = set->monitor_runs && !pthread_equal(set->monitor, pthread_self());
	if (set->monitor_runs)
		give_orders(&set->monitor_orders);
	pthread_mutex_unlock(&set->lock);
	if (is_another)
		in_flight_await(&set->reports);
}

/* ---- Reading ---- */

uint32_t worker_set_size(struct worker_set *set)
{
	uint32_t count;

	pthread_mutex_lock(&set->lock);
	count = atomic_load(&set->count);
	pthread_mutex_unlock(&set->lock);
	return count;
}

void worker_set_count(struct worker_set *set, struct chime_stats *stats)
{
	pthread_mutex_lock(&set->lock);
	stats->workers = count_threads(set);
	stats->peak_workers = set->peak;
	pthread_mutex_unlock(&set->lock);
}

void worker_set_describe(struct worker_set *set, struct chime_config *config)
{
	pthread_mutex_lock(&set->lock);
	config->core_workers = (int32_t)atomic_load(&set->core);
	config->max_workers = (int32_t)set->ceiling;
	config->keep_alive = atomic_load(&set->keep_alive);
	config->flags &= ~(uint32_t)CHIME_CORE_TIMEOUT;
	config->flags |= atomic_load(&set->core_timeout) ? CHIME_CORE_TIMEOUT : 0;
	pthread_mutex_unlock(&set->lock);
}
