/* SPDX-License-Identifier: MIT */
#include "core/doom.h"

#include "core/end.h"

bool doom_applies(struct chime_pool *pool, uint32_t mode, struct slot *slot, struct view view)
{
	int64_t due;

	if (!(mode & MODE_SHUT))
		return false;
	if (mode & MODE_STOP)
		return true;
	if (view.state & SLOT_QUEUED)
		return false;
	due = slot_due(slot, view);
	if (due == CHIME_FOREVER)
		return true;
	if (view.state & SLOT_EXTRA && extra_get(slot_extra(slot), period))
		return mode & MODE_DROP_PERIODIC;
	return mode & MODE_DROP_DELAYED && due > pool_now(pool);
}

void doom_check(struct chime_pool *pool, struct slot *slot, chime_id id)
{
	struct view view;

	do
		view = slot_read_unlatched(slot);
	while (state_holds(view.state, id) && stage_of(view.state) == STAGE_PENDING &&
	       doom_applies(pool, pool_mode(pool), slot, view) &&
	       !end_pending(pool, slot, view, CHIME_DROPPED));
}
