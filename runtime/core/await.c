/* SPDX-License-Identifier: MIT */
#include "core/await.h"

bool watch_is_over(void *watch)
{
	const struct watch *own = watch;

	for (;;) {
		uint64_t state = task_state(own->slot);

		if (!state_holds(state, own->id) || own->is_enough(state))
			return true;
		if (task_mark(own->slot, state, TASK_WAITED))
			return false;
	}
}
