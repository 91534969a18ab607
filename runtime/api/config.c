/* SPDX-License-Identifier: MIT */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "api/api.h"

#define POOL_FLAGS                                                                                 \
	(CHIME_PRESTART | CHIME_CORE_TIMEOUT | CHIME_QUEUE_FIRST | CHIME_KEEP_SIGMASK |            \
	 CHIME_MEASURE | CHIME_GROW_ON_BLOCK)
#define DEFAULT_KEEP_ALIVE (60 * CHIME_SEC)
#define DEFAULT_STALL_AFTER CHIME_SEC

/* How many blocked workers a pool with no maximum stands in for. */
#define STAND_INS 256

/* A shard costs nothing until a thread uses it, and a thread with one of its own is faster. */
#define SHARDS_A_CPU 4
#define FEWEST_SHARDS 16

/* musl's PTHREAD_STACK_MIN is 2 KiB, which is too little for a worker's own frames. */
#define SMALLEST_STACK 16384

#define SPACES " \t\r\n"

static bool equals_in_any_case(const char *text, const char *lower, size_t length)
{
	/* Not strncasecmp(), to which the locale can make "I" another letter than "i". */
	for (size_t i = 0; i < length; i++)
		if (lower[i] != (text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]))
			return false;
	return !lower[length];
}

/* The value of $CHIME_BACKEND, in any case and with any spaces around it; or -EINVAL. */
static int config_parse_backend(const char *text)
{
	static const char *const names[] = {
		[CHIME_BACKEND_AUTO] = "auto",
		[CHIME_BACKEND_URING] = "uring",
		[CHIME_BACKEND_FUTEX] = "futex",
	};
	const char *word = text + strspn(text, SPACES);
	size_t length = strcspn(word, SPACES);

	if (!length)
		return CHIME_BACKEND_AUTO;
	if (word[length + strspn(word + length, SPACES)])
		return -EINVAL;
	for (int backend = 0; backend <= CHIME_BACKEND_FUTEX; backend++)
		if (equals_in_any_case(word, names[backend], length))
			return backend;
	return equals_in_any_case(word, "io_uring", length) ? CHIME_BACKEND_URING : -EINVAL;
}

static bool is_in_range(const struct chime_config *config)
{
	const int64_t numbers[] = { config->core_workers, config->max_workers,
				    config->keep_alive,	  config->queue_capacity,
				    config->max_tasks,	  config->block_timeout,
				    config->spin,	  config->slack,
				    config->stall_after };

	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
		if (numbers[i] < CHIME_ZERO)
			return false;
	if (config->stack_size && ((int64_t)config->stack_size < (int64_t)PTHREAD_STACK_MIN ||
				   config->stack_size < SMALLEST_STACK))
		return false;
	return config->core_workers <= CHIME_WORKERS_MAX &&
	       config->max_workers <= CHIME_WORKERS_MAX && config->shards <= CHIME_SHARDS_MAX &&
	       !(config->flags & ~(uint32_t)POOL_FLAGS) &&
	       config->on_full <= CHIME_FULL_DROP_OLDEST && config->clock <= CHIME_CLOCK_MANUAL &&
	       config->backend <= CHIME_BACKEND_FUTEX && !config->reserved;
}

static int64_t or_default(int64_t value, int64_t fallback)
{
	return value == CHIME_ZERO ? 0 : value ? value : fallback;
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
	value = value > low ? value : low;
	return value < high ? value : high;
}

static void write_out_defaults(struct chime_config *config, unsigned int cpus)
{
	int64_t most = or_default(config->max_workers, CHIME_WORKERS_MAX), more;

	if (!config->core_workers && !config->max_workers && !(config->flags & CHIME_QUEUE_FIRST))
		config->flags |= CHIME_GROW_ON_BLOCK;
	more = config->flags & CHIME_GROW_ON_BLOCK ? STAND_INS : 0;
	config->core_workers = (int32_t)or_default(config->core_workers, clamp(cpus, 2, most));
	config->max_workers = (int32_t)or_default(config->max_workers,
						  clamp(config->core_workers + more, 1, most));
	config->keep_alive = or_default(config->keep_alive, DEFAULT_KEEP_ALIVE);
	config->queue_capacity = or_default(config->queue_capacity, CONFIG_NO_LIMIT);
	config->max_tasks = or_default(config->max_tasks, CONFIG_NO_LIMIT);
	config->block_timeout = or_default(config->block_timeout, CHIME_FOREVER);
	config->stall_after = or_default(config->stall_after, DEFAULT_STALL_AFTER);
	config->spin = or_default(config->spin, 0);
	config->slack = or_default(config->slack, 0);
	config->shards =
		(uint32_t)or_default(config->shards, clamp((int64_t)cpus * SHARDS_A_CPU,
							   FEWEST_SHARDS, CHIME_SHARDS_MAX));
}

static int64_t or_zero(int64_t value)
{
	return value == CONFIG_NO_LIMIT ? 0 : value ? value : CHIME_ZERO;
}

void config_unresolve(struct chime_config *config)
{
	config->core_workers = (int32_t)or_zero(config->core_workers);
	config->max_workers = (int32_t)or_zero(config->max_workers);
	config->queue_capacity = or_zero(config->queue_capacity);
	config->max_tasks = or_zero(config->max_tasks);
	config->keep_alive = config->keep_alive ? config->keep_alive : CHIME_ZERO;
	config->stall_after = config->stall_after ? config->stall_after : CHIME_ZERO;
	config->block_timeout = config->block_timeout ? config->block_timeout : CHIME_ZERO;
}

static int resolve_backend(struct chime_config *config)
{
	const char *text = secure_getenv("CHIME_BACKEND");
	int backend = (int)config->backend;

	/* The threads that wait are the program's, and must never own a ring. */
	if (!config->max_workers)
		backend = CHIME_BACKEND_FUTEX;
	else if (backend == CHIME_BACKEND_AUTO && text)
		backend = config_parse_backend(text);
	if (backend < 0)
		return backend;
	config->backend = (uint32_t)backend;
	return 0;
}

int config_resolve(struct chime_config *config, unsigned int cpus)
{
	if (!is_in_range(config))
		return -EINVAL;
	write_out_defaults(config, cpus);
	if (config->core_workers > config->max_workers || (config->slack && config->spin))
		return -EINVAL;
	if (config->flags & CHIME_GROW_ON_BLOCK &&
	    (!config->max_workers || config->flags & CHIME_QUEUE_FIRST))
		return -EINVAL;
	if (config->max_workers && config->wake)
		return -EINVAL;
	if (!config->max_workers &&
	    (!config->queue_capacity || config->on_full == CHIME_FULL_BLOCK))
		return -EINVAL;
	return resolve_backend(config);
}
