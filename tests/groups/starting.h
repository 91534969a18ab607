/* SPDX-License-Identifier: MIT */
/* What the tests of the limits on starting share. */
#ifndef STARTING_H
#define STARTING_H

#include "behaviour/request.h"
#include "groups.h"

#define PAUSED .max_active = CHIME_ZERO

/* These take designated fields, as GROUP() does. */
#define TRY_LIMITS(pool, id, ...)                                                                  \
	chime_group_set_limits(pool, id, &(struct chime_group){ __VA_ARGS__ })
#define SET_LIMITS(pool, id, ...) ASSERT_EQ(TRY_LIMITS(pool, id, __VA_ARGS__), 0)

#define ASSERT_MEMBERS(pool, id, active_count, waiting_count)                                      \
	do {                                                                                       \
		ASSERT_EQ(status_of(pool, id).active, active_count);                               \
		ASSERT_EQ(status_of(pool, id).waiting, waiting_count);                             \
	} while (0)

#endif
