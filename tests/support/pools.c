/* SPDX-License-Identifier: MIT */
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum chime_backend backend_under_test(void)
{
	const char *name = getenv("CHIME_BACKEND");

	if (name && strcmp(name, "uring") == 0)
		return CHIME_BACKEND_URING;
	if (name && strcmp(name, "futex") == 0)
		return CHIME_BACKEND_FUTEX;
	return CHIME_BACKEND_AUTO;
}

struct chime_pool *make_pool(const struct chime_config *config)
{
	const enum chime_backend backend = backend_under_test();
	struct chime_pool *pool = NULL;

	ASSERT_EQ(chime_create(config, &pool), 0);
	if (config && (config->backend || config->max_workers == CHIME_ZERO))
		return pool;
	if (backend != CHIME_BACKEND_AUTO)
		ASSERT_EQ(stats_of(pool).backend, backend);
	return pool;
}

void finish_pool(struct chime_pool *pool)
{
	struct chime_stats stats;

	ASSERT_THAT(chime_shutdown_now(pool, NULL, NULL), >=, 0);
	ASSERT_EQ(chime_await_termination(pool, PATIENCE), 0);
	stats = stats_of(pool);
	ASSERT_EQ(stats.pending, 0);
	ASSERT_EQ(stats.running, 0);
	ASSERT_EQ(stats.queued, 0);
	ASSERT_EQ(stats.accepted, stats.completed + stats.failed + stats.cancelled + stats.dropped);
	ASSERT_EQ(chime_destroy(pool), 0);
}

chime_id accepted(chime_id id)
{
	ASSERT_THAT(id, >, 0);
	return id;
}

struct chime_stats stats_of(struct chime_pool *pool)
{
	struct chime_stats stats;

	ASSERT_EQ(chime_get_stats(pool, &stats), 0);
	return stats;
}

struct chime_config config_of(struct chime_pool *pool)
{
	struct chime_config config;

	ASSERT_EQ(chime_get_config(pool, &config), 0);
	return config;
}

struct chime_status status_of(struct chime_pool *pool, chime_id id)
{
	struct chime_status status;

	ASSERT_EQ(chime_query(pool, id, &status), 0);
	return status;
}

void advance(struct chime_pool *pool, int64_t duration)
{
	ASSERT_EQ(chime_advance(pool, duration), 0);
}

int do_nothing(void *arg)
{
	(void)arg;
	return 0;
}

int count_run(void *arg)
{
	atomic_fetch_add((atomic_int *)arg, 1);
	return 0;
}

int try_create(struct chime_config config)
{
	struct chime_pool *pool = NULL;
	const int err = chime_create(&config, &pool);

	if (!err)
		finish_pool(pool);
	return err;
}
