/* SPDX-License-Identifier: MIT */
/* Sending a changed slot to its shard's inbox, with all that must follow. */
#ifndef CHIME_CORE_POST_H
#define CHIME_CORE_POST_H

#include "core/wake.h"

#pragma GCC visibility push(hidden)

static inline void post_tidy(struct chime_pool *pool, struct shard *shard)
{
	wake_do_duty(pool, filing_tidy(shard));
}

/* So that the inbox stays short even while every worker sleeps or is stuck. */
static inline void post_tidy_if_long(struct chime_pool *pool, struct shard *shard, uint32_t length)
{
	if (unlikely(length >= INBOX_LIMIT))
		post_tidy(pool, shard);
}

static inline void post_queued(struct chime_pool *pool, struct shard *shard, struct slot *slot)
{
	uint32_t length = arrival_push(shard, slot);

	wake_for_queued(pool);
	if (unlikely(length >= ARRIVALS_LIMIT))
		post_tidy(pool, shard);
}

/*
 * For a timer that the caller has just made due at @due and marked SLOT_IN_INBOX, from the state
 * @before. A caller that is about to look for work itself need not @wake anyone.
 */
static inline void post_timer(struct chime_pool *pool, struct shard *shard, struct slot *slot,
			      uint64_t before, int64_t due, bool wake)
{
	uint32_t length = 0;

	if (before & SLOT_IN_INBOX) {
		inbox_note_timer(shard, due);
	} else {
		length = inbox_push(shard, slot);
		due = inbox_note_pushed_timer(shard, slot);
	}
	if (wake)
		wake_for_timer(pool, due);
	post_tidy_if_long(pool, shard, length);
}

#pragma GCC visibility pop

#endif /* CHIME_CORE_POST_H */
