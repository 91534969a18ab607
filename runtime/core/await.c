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
		struct view view = slot_read(watch->slot);

		if (!state_holds(view.state, watch->id) ||
		    watch->is_enough(watch->pool, view.state))
			return true;
		if (view.state & SLOT_WAITED ||
		    slot_change_state(watch->slot, view, view.state | SLOT_WAITED))
			return false;
	}
}

bool await_task(struct chime_pool *pool, struct slot *slot, chime_id id,
		bool (*is_enough)(struct chime_pool *pool, uint64_t state), int64_t limit)
{
	struct watch watch = { pool, slot, id, is_enough };

	return event_wait(pool_task_event(pool, id), is_over, &watch, limit);
}
