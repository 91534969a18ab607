/* SPDX-License-Identifier: MIT */
#include "store/scan.h"

bool scan_any(struct store *store, enum kind kind, int64_t limit,
	      bool (*visit)(struct shard *shard, void *arg), void *arg)
{
	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1) {
		struct level_iterator shards =
			level_iterate(store, lowest_bit(levels), kind, limit, 0);
		struct shard *shard;

		while ((shard = level_next(&shards)))
			if (visit(shard, arg))
				return true;
	}
	return false;
}

static bool has_pending(struct shard *shard, void *kind)
{
	return counts_pending(&shard->counts, *(enum kind *)kind);
}

bool scan_has_pending(struct store *store, enum kind kind)
{
	uint64_t begun = deferred_begin_look(&store->deferred);

	return scan_any(store, kind, TIME_LAST, has_pending, &kind) ||
	       (kind == KIND_TIMER && deferred_was_missed(&store->deferred, begun));
}

static bool is_in_scope(struct shard *shard, void *scope)
{
	return *(enum scan_scope *)scope == SCAN_ALL || !shard_was_missed(shard);
}

struct next_event scan_next_event(struct store *store, enum scan_scope scope)
{
	struct ranking ranking = { scope == SCAN_UNMISSED, CHIME_FOREVER, CHIME_FOREVER,
				   .refill_at = CHIME_FOREVER };
	uint64_t begun = deferred_begin_look(&store->deferred);
	struct next_event next;

	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1)
		level_rank(store, &store->levels[lowest_bit(levels)], &ranking);
	next = (struct next_event){
		.queued = scan_any(store, KIND_QUEUED, 0, is_in_scope, &scope),
		.first = deferred_was_missed(&store->deferred, begun) ? 0 : ranking.first,
		.second = ranking.second,
		.earliest = ranking.earliest,
	};
	if (next.earliest)
		next.second = time_min(next.second, atomic_load(&next.earliest->second));
	next.wake_at = time_min(next.first, ranking.refill_at);
	if (next.wake_at < next.first)
		next.second = next.first;
	return next;
}

/* ---- Choosing ---- */

/* What one level has to offer of one kind. */
struct offer {
	struct shard *shard;
	int64_t limit;
	uint32_t next; /* the position after the shard's */
};

/* Runners that need not keep the order spread out over the shards, rather than wait at one. */
static bool is_attended(struct shard *shard, const struct scan *scan)
{
	return !scan->keeps_order && trylock_peek(&shard->lock) & LOCK_BY_RUNNER;
}

static bool is_spent(struct shard *shard, const struct scan *scan)
{
	return scan->before_cutoff &&
	       atomic_load(&shard->spent_cutoff) == atomic_load(&shard->cutoff);
}

/* The next shard in turn that has a task due, and if possible no runner in it. */
ALWAYS_INLINE struct offer next_in_turn(struct store *store, uint32_t rank, enum kind kind,
					const struct scan *scan, struct shard **to_refill)
{
	uint32_t start =
		atomic_load_explicit(&scan->round_robin->start[rank][kind], memory_order_relaxed);
	struct level_iterator shards =
		level_iterate(store, rank, kind, kind == KIND_TIMER ? scan->now : 0, start);
	struct offer offer = { .limit = scan->now };
	struct shard *shard;

	while ((shard = level_next(&shards))) {
		if ((!scan->keeps_order && shard_was_missed(shard)) ||
		    (kind == KIND_QUEUED && is_spent(shard, scan)))
			continue;
		if (kind == KIND_TIMER && shard_earliest(shard) > scan->now) {
			*to_refill = shard;
			continue;
		}
		offer.shard = shard;
		offer.next = shards.next;
		if (!is_attended(shard, scan))
			break;
	}
	return offer;
}

static struct offer earliest_timer(struct store *store, uint32_t rank, const struct scan *scan,
				   struct shard **to_refill)
{
	struct ranking ranking = { false, scan->now + 1, scan->now + 1,
				   .refill_at = scan->now + 1 };

	level_rank(store, &store->levels[rank], &ranking);
	if (ranking.to_refill)
		*to_refill = ranking.to_refill;
	return (struct offer){ ranking.earliest, time_min(ranking.second, scan->now), 0 };
}

static struct offer offer_timer(struct store *store, uint32_t rank, const struct scan *scan,
				struct shard **to_refill)
{
	if (scan->now == TIME_NONE)
		return (struct offer){ 0 };
	if (scan->keeps_order)
		return earliest_timer(store, rank, scan, to_refill);
	return next_in_turn(store, rank, KIND_TIMER, scan, to_refill);
}

static struct choice accept(const struct scan *scan, uint32_t rank, enum kind kind,
			    struct offer offer, bool had_rival)
{
	atomic_store_explicit(&scan->round_robin->start[rank][kind], offer.next,
			      memory_order_relaxed);
	return (struct choice){ kind == KIND_TIMER ? WORK_TIMER : WORK_QUEUED, offer.shard,
				offer.limit, had_rival };
}

struct choice scan_choose(struct store *store, const struct scan *scan)
{
	struct shard *to_refill = NULL;

	for (uint32_t levels = atomic_load(&store->in_use); levels;
	     levels ^= 1U << highest_bit(levels)) {
		uint32_t rank = highest_bit(levels);
		struct offer timer = offer_timer(store, rank, scan, &to_refill);
		struct offer queued = next_in_turn(store, rank, KIND_QUEUED, scan, NULL);

		if (timer.shard &&
		    !(queued.shard && atomic_load_explicit(&scan->round_robin->queued_next[rank],
							   memory_order_relaxed)))
			return accept(scan, rank, KIND_TIMER, timer, queued.shard);
		if (queued.shard && to_refill && scan->may_refill && scan->owes_refill)
			break;
		if (queued.shard)
			return accept(scan, rank, KIND_QUEUED, queued, timer.shard);
	}
	if (to_refill && scan->may_refill)
		return (struct choice){ .work = WORK_REFILL, .shard = to_refill };
	return (struct choice){ .work = WORK_NONE };
}
