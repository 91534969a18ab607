/* SPDX-License-Identifier: MIT */
#include "core/await.h"

struct watch {
	struct chime_pool *pool;
	struct slot *slot;
	chime_id id;
	bool (*is_enough)(struct chime_pool *pool, uint64_t state);
};

static bool is_over(void *arg)
{
	struct watch *watch = arg;

	for (;;) {
		uint64_t state = task_state(watch->slot);

		if (!state_holds(state, watch->id) || watch->is_enough(watch->pool, state))
			return true;
		if (task_mark_waited(watch->slot, state))
			return false;
	}
}

bool await_task(struct chime_pool *pool, struct slot *slot, chime_id id,
		bool (*is_enough)(struct chime_pool *pool, uint64_t state), int64_t limit)
{
	struct watch watch = { pool, slot, id, is_enough };

	return channel_wait(pool_task_channel(pool, id), is_over, &watch, limit);
}
