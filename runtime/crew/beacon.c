/* SPDX-License-Identifier: MIT */
#include "crew/beacon.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

int beacon_make(clockid_t clock, struct beacon **beacon)
{
	struct beacon *made = malloc(sizeof(*made));
	int err;

	if (!made)
		return -ENOMEM;
	atomic_init(&made->until, CHIME_FOREVER);
	err = alarm_open(&made->alarm, clock);
	if (err)
		goto undo_malloc;
	made->fd = err = alarm_join(&made->alarm);
	if (err < 0)
		goto undo_alarm;
	*beacon = made;
	return 0;
undo_alarm:
	alarm_close(&made->alarm);
undo_malloc:
	free(made);
	return err;
}

void beacon_free(struct beacon *beacon)
{
	close(beacon->fd);
	alarm_close(&beacon->alarm);
	free(beacon);
}

void beacon_ring(struct beacon *beacon)
{
	if (lower_to(&beacon->until, TIME_NONE)) {
		racy_point();
		alarm_ring(&beacon->alarm);
	}
}

/* Threads may reach the kernel in any order, so each checks afterwards that its time holds. */
static void set_timer(struct beacon *beacon)
{
	int64_t set, until = atomic_load(&beacon->until);

	do {
		set = until;
		racy_point();
		alarm_set(&beacon->alarm, set == TIME_NONE ? CHIME_FOREVER : set);
		until = atomic_load(&beacon->until);
	} while (until != set);
}

void beacon_set_by(struct beacon *beacon, int64_t deadline)
{
	if (lower_to(&beacon->until, deadline))
		set_timer(beacon);
}

/* In this order, a ring can be left over but never lost. */
void beacon_clear(struct beacon *beacon)
{
	alarm_hush(&beacon->alarm);
	racy_point();
	atomic_store(&beacon->until, CHIME_FOREVER);
}

void beacon_reset(struct beacon *beacon, int64_t deadline)
{
	lower_to(&beacon->until, deadline);
	set_timer(beacon);
}
