/* SPDX-License-Identifier: MIT */
#include "core/terminate.h"

#include "core/frame.h"
#include "core/wake.h"

static void finish(struct chime_pool *pool)
{
	struct frame frame = { .pool = pool };
	struct beacon *beacon;

	if (pool->config.terminated) {
		frame_push(&frame);
		pool->config.terminated(pool->config.context);
		frame_pop(&frame);
	}
	atomic_fetch_or(&pool->mode, MODE_TERMINATED);
	idle_call_all(&pool->idle);
	beacon = atomic_load(&pool->beacon);
	/* Even if it is readable already: an edge-triggered loop may have spent that edge. */
	if (beacon) {
		beacon_clear(beacon);
		beacon_ring(beacon);
	}
	event_signal(&pool->terminated);
}

void terminate_let_go(struct chime_pool *pool)
{
	if (crew_let_go(&pool->crew))
		finish(pool);
}

/* A call that enters after its shard was seen empty is sure to see the mode, and to withdraw. */
void terminate_if_empty(struct chime_pool *pool)
{
	if (pool_mode(pool) & MODE_CLOSING || !store_is_empty(&pool->store))
		return;
	/* Pairs with enter_count(). The look above only spares most calls this cost. */
	pool_flush_counts(pool);
	if (!store_is_empty(&pool->store))
		return;
	racy_point();
	crew_close(&pool->crew);
	if (atomic_fetch_or(&pool->mode, MODE_CLOSING) & MODE_CLOSING)
		return;
	wake_everyone(pool);
	terminate_let_go(pool);
}

void terminate_note_slowly(struct chime_pool *pool, uint32_t mode)
{
	if (mode & MODE_STAYING &&
	    atomic_fetch_and(&pool->mode, ~(uint32_t)MODE_STAYING) & MODE_STAYING)
		idle_call_all(&pool->idle);
	if (mode & MODE_MANUAL)
		event_signal(&pool->manual.progress);
	if (mode & MODE_SHUT)
		terminate_if_empty(pool);
}
