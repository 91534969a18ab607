/* SPDX-License-Identifier: MIT */
/* Making and destroying pools, and changing their settings. */
#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "runners/runner.h"
#include "sys/ring.h"
#include "tasks/done_on.h"

/* ---- Making and destroying ---- */

/* The back end that stands for @asked, or a negative errno. */
static int choose_backend(uint32_t asked)
{
	int err;

	if (asked == CHIME_BACKEND_FUTEX || (asked == CHIME_BACKEND_AUTO && ring_is_risky()))
		return CHIME_BACKEND_FUTEX;
	err = ring_probe();
	if (!err)
		return CHIME_BACKEND_URING;
	return asked == CHIME_BACKEND_URING ? err : CHIME_BACKEND_FUTEX;
}

/* A quarter of what the cheap clock leaves is for waking, and for the timers ahead in the batch. */
static void divide_slack(struct chime_pool *pool)
{
	int64_t slack = pool->is_manual ? 0 : pool->config.slack;

	pool->has_cheap_clock = pool->clock == CLOCK_MONOTONIC && slack >= 2 * CHEAP_CLOCK_ERROR;
	if (pool->has_cheap_clock)
		slack -= CHEAP_CLOCK_ERROR;
	pool->oversleep = slack / 4 * 3;
}

static void configure(struct chime_pool *pool, const struct chime_config *config, unsigned int cpus)
{
	const char *name = config->name ? config->name : "chime";

	pool->config = *config;
	pool->config.name = pool->name;
	memcpy(pool->name, name, strnlen(name, NAME_SIZE - 1));
	pool->fork_depth = fork_depth;
	pool->clock = config->clock == CHIME_CLOCK_BOOTTIME   ? CLOCK_BOOTTIME
		      : config->clock == CHIME_CLOCK_REALTIME ? CLOCK_REALTIME
							      : CLOCK_MONOTONIC;
	pool->is_manual = config->clock == CHIME_CLOCK_MANUAL;
	atomic_init(&pool->mode, pool->is_manual ? MODE_WATCHER : 0);
	pool->has_workers = config->max_workers;
	atomic_init(&pool->store.is_fifo, config->max_workers <= 1);
	pool->is_bounded = config->queue_capacity != CONFIG_NO_LIMIT;
	pool->limits_tasks = config->max_tasks != CONFIG_NO_LIMIT;
	pool->measures = config->flags & CHIME_MEASURE;
	pool->watches_runs = config->before_run || config->after_run || pool->measures;
	pool->may_spin = cpus > 1;
	divide_slack(pool);
	/* So that servers which start together do not draw the same jitter. */
	pool->seed = (uint32_t)clock_read(CLOCK_REALTIME) ^ (uint32_t)((uintptr_t)pool >> 12);

	atomic_init(&pool->admission.on_full, config->on_full);
	atomic_init(&pool->admission.block_timeout, config->block_timeout);
	pool->stop_hooks = (struct stop_hooks){ .lock = PTHREAD_MUTEX_INITIALIZER };
	atomic_init(&pool->admission.ceiling, (uint64_t)config->queue_capacity);
	pthread_mutex_init(&pool->admission.lock, NULL);
	atomic_init(&pool->loop.sleeps_until, TIME_NONE);
	for (int i = 0; i < TIMED_WAITERS; i++)
		atomic_init(&pool->idle.until[i], CHIME_FOREVER);
	worker_set_init(&pool->workers, (struct thread_bodies){ worker_main, monitor_main },
			config);
	atomic_init(&pool->idle.watchers, pool_monitor_watches(pool));
	worker_set_change_sizes(&pool->workers, (uint32_t)config->core_workers,
				(uint32_t)config->max_workers);
	worker_set_change_keep_alive(&pool->workers, config->keep_alive,
				     config->flags & CHIME_CORE_TIMEOUT);
}

/* Counted, since under CHIME_CORE_TIMEOUT the first may retire before the last has started. */
static int prestart(struct chime_pool *pool)
{
	int result = 0;

	for (int32_t i = 0; i < pool->config.core_workers && result >= 0; i++)
		result = worker_set_start(&pool->workers, &pool->workers.core, false);
	return result < 0 ? result : 0;
}

static int make_pool(const struct chime_config *config, unsigned int cpus, struct chime_pool **made)
{
	int err, backend = choose_backend(config->backend);
	struct chime_pool *pool;

	if (backend < 0)
		return backend;
	pool = aligned_alloc(alignof(struct chime_pool), sizeof(*pool));
	if (!pool)
		return -ENOMEM;
	memset(pool, 0, sizeof(*pool));
	err = store_init(&pool->store, config->shards);
	if (err) {
		free(pool);
		return err;
	}
	configure(pool, config, cpus);
	pool->config.backend = (uint32_t)backend;
	pool->workers.uring_by_name = config->backend == CHIME_BACKEND_URING;
	/* Already, since .worker_start may want to call into the pool. */
	*made = pool;
	err = config->flags & CHIME_PRESTART ? prestart(pool) : 0;
	if (err) {
		pool->config.terminated = NULL;
		chime_destroy(pool);
		*made = NULL;
	}
	return err;
}

int chime_create_sized(const struct chime_config *config, size_t size, struct chime_pool **pool)
{
	struct chime_config resolved = { 0 };
	int err = pool ? 0 : -EINVAL;
	unsigned int cpus;

	cancellation_hold();
	cpus = cpus_usable();
	if (!err && config)
		err = sized_read(&resolved, sizeof(resolved), config, size);
	if (!err)
		err = config_resolve(&resolved, cpus);
	if (!err)
		err = fork_watch();
	if (!err)
		err = make_pool(&resolved, cpus, pool);
	cancellation_release();
	return err;
}

int chime_destroy(struct chime_pool *pool)
{
	struct poll_fd *poll_fd;

	if (!pool)
		return 0;
	if (pool_is_inherited(pool))
		return -ECHILD;
	if (callback_holds_up_pool(pool))
		return -EDEADLK;
	cancellation_hold();
	chime_shutdown_now(pool, NULL, NULL);
	chime_await_termination(pool, CHIME_FOREVER);
	done_on_await_in_flight(pool);
	in_flight_await(&pool->in_flight);
	worker_set_destroy(&pool->workers);
	poll_fd = atomic_load(&pool->poll_fd);
	if (poll_fd)
		poll_fd_free(poll_fd);
	records_destroy(&pool->records);
	done_on_destroy(pool);
	store_destroy(&pool->store);
	free(pool);
	cancellation_release();
	return 0;
}

/* ---- Settings ---- */

static int check_workers(struct chime_pool *pool)
{
	int err = pool_check(pool);

	return !err && !pool->has_workers ? -EINVAL : err;
}

/* One for each task that waits, as if it had been scheduled now. */
static void start_core_workers(struct chime_pool *pool)
{
	uint64_t pending = 0;
	struct shard *shard;

	for (uint32_t i = 0; (shard = store_shard(&pool->store, i)); i++)
		pending += counts_pending(&shard->counts, KIND_TIMER) +
			   counts_pending(&shard->counts, KIND_QUEUED);
	for (uint64_t i = 0; i < pending && i < CHIME_WORKERS_MAX; i++)
		if (worker_set_start(&pool->workers, &pool->workers.core, false) <= 0)
			break;
}

int chime_resize(struct chime_pool *pool, int core_workers, int max_workers)
{
	int err = check_workers(pool);

	if (err)
		return err;
	if (core_workers < 0 || max_workers < 1 || core_workers > max_workers ||
	    max_workers > CHIME_WORKERS_MAX)
		return -EINVAL;
	if (max_workers > 1)
		atomic_store(&pool->store.is_fifo, false);
	worker_set_change_sizes(&pool->workers, (uint32_t)core_workers, (uint32_t)max_workers);
	start_core_workers(pool);
	wake_everyone(pool);
	wake_for_all_work(pool);
	return 0;
}

int chime_set_keep_alive(struct chime_pool *pool, int64_t keep_alive, bool core_too)
{
	int err = check_workers(pool);

	if (err)
		return err;
	if (keep_alive < 0)
		return -EINVAL;
	worker_set_change_keep_alive(&pool->workers, keep_alive, core_too);
	wake_everyone(pool);
	return 0;
}

int chime_prestart(struct chime_pool *pool, int count)
{
	int err = count < 0 ? -EINVAL : check_workers(pool), started = 0;

	if (err)
		return err;
	if (pool_mode(pool) & MODE_SHUT)
		return -ESHUTDOWN;
	/* Workers may be retiring as fast as they start. */
	count = (int)time_min(count, atomic_load(&pool->workers.core));
	while (started < count &&
	       (err = worker_set_start(&pool->workers, &pool->workers.core, false)) > 0)
		started++;
	return started ? started : err;
}

int chime_set_on_full(struct chime_pool *pool, enum chime_on_full on_full, int64_t block_timeout)
{
	int err = on_full == CHIME_FULL_BLOCK ? check_workers(pool) : pool_check(pool);

	if (err)
		return err;
	if ((unsigned int)on_full > CHIME_FULL_DROP_OLDEST)
		return -EINVAL;
	/* First, so that no call blocks by the new policy and an old timeout. */
	atomic_store(&pool->admission.block_timeout, time_max(block_timeout, 0));
	atomic_store(&pool->admission.on_full, on_full);
	return 0;
}

int chime_get_config_sized(struct chime_pool *pool, struct chime_config *config, size_t size)
{
	int err = config ? pool_check(pool) : -EINVAL;
	struct chime_config now;

	if (err)
		return err;
	now = pool->config;
	now.on_full = atomic_load(&pool->admission.on_full);
	now.block_timeout = atomic_load(&pool->admission.block_timeout);
	worker_set_describe(&pool->workers, &now);
	config_unresolve(&now);
	sized_write(config, size, &now, sizeof(now));
	return 0;
}

const char *chime_version(void)
{
	return CHIME_VERSION;
}
