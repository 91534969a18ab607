/* SPDX-License-Identifier: MIT */
#include "core/evict.h"

#include "store/claim.h"

struct eviction {
	struct chime_pool *pool;
	struct admission *admission;
	struct victim *victim;
};

struct candidate {
	struct slot *slot;
	struct view view;
};

/* The first few are passed over if there are free workers, as those tasks are as good as theirs. */
static struct candidate candidate_of(struct chime_pool *pool, struct shard *shard)
{
	struct candidate candidate = { 0 };

	token_wait(&shard->token);
	candidate.slot = claim_peek_queued(shard, gate_free_workers(pool));
	if (candidate.slot)
		candidate.view = slot_read(candidate.slot);
	wake_do_duty(pool, filing_release(shard));
	return candidate;
}

static struct candidate find_oldest(struct chime_pool *pool)
{
	struct tour tour = tour_begin(&pool->store);
	struct candidate oldest = { 0 };
	struct shard *shard;

	while ((shard = tour_next(&tour))) {
		struct candidate candidate;

		if (!atomic_load(&shard->has_queued) && !token_peek(&shard->token))
			continue;
		candidate = candidate_of(pool, shard);
		if (candidate.slot &&
		    (!oldest.slot || candidate.view.deadline < oldest.view.deadline))
			oldest = candidate;
	}
	return oldest;
}

/* The victim's place is not given back, so no other thread can take it first. */
static bool seize(struct eviction *eviction, struct candidate oldest)
{
	struct victim *victim = eviction->victim;
	struct held held;

	if (!state_is_queued(oldest.view.state) ||
	    !end_seize(oldest.slot, oldest.view, CHIME_DROPPED, &held, &victim->outcome))
		return false;
	victim->held = held;
	end_unqueue(eviction->pool, &held, false);
	eviction->admission->verdict = VERDICT_QUEUE;
	return true;
}

static bool has_place(void *arg)
{
	struct eviction *eviction = arg;

	while (!gate_try_queue(eviction->pool, eviction->admission)) {
		struct candidate oldest = find_oldest(eviction->pool);

		if (!oldest.slot)
			return false;
		if (seize(eviction, oldest))
			break;
	}
	return true;
}

bool evict_for_place(struct chime_pool *pool, struct admission *admission, struct victim *victim)
{
	struct eviction eviction = { pool, admission, victim };

	if (!pool->config.queue_capacity)
		return false;
	if (has_place(&eviction))
		return true;
	/*
	 * The queue is full of tasks that other threads are adding or taking out, and they signal
	 * when they have. But one in .decorate could take for ever, and be this thread's own.
	 */
	return !pool->config.decorate &&
	       event_wait(&pool->gate.room, has_place, &eviction, CHIME_FOREVER);
}
