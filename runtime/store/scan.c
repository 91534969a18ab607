/* SPDX-License-Identifier: MIT */
#include "store/scan.h"

ALWAYS_INLINE bool any_shard(struct store *store, enum kind kind, int64_t limit,
			     bool (*visit)(struct shard *shard, void *arg), void *arg)
{
	uint32_t count = atomic_load(&store->count);

	if (likely(count <= NARROW_SHARDS)) {
		for (uint32_t i = 0; i < count; i++)
			if (shard_next_event(store->shards[i], kind) <= limit &&
			    visit(store->shards[i], arg))
				return true;
		return false;
	}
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

bool scan_any(struct store *store, enum kind kind, int64_t limit,
	      bool (*visit)(struct shard *shard, void *arg), void *arg)
{
	return any_shard(store, kind, limit, visit, arg);
}

static bool is_another(struct shard *shard, void *own)
{
	return shard != own;
}

bool scan_any_other(struct store *store, enum kind kind, int64_t limit, struct shard *own)
{
	return any_shard(store, kind, limit, is_another, own);
}

static bool has_pending(struct shard *shard, void *kind)
{
	return counts_pending(&shard->counts, *(enum kind *)kind);
}

bool scan_has_pending(struct store *store, enum kind kind)
{
	uint64_t begun = deferred_begin_look(&store->deferred);

	return any_shard(store, kind, TIME_LAST, has_pending, &kind) ||
	       (kind == KIND_TIMER ? deferred_was_missed(&store->deferred, begun)
				   : store_has_completions(store));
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
		.queued = store_has_completions(store) ||
			  scan_any(store, KIND_QUEUED, 0, is_in_scope, &scope),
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

int64_t scan_next_deadline_after(struct store *store, int64_t now)
{
	int64_t next = CHIME_FOREVER;

	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1) {
		struct ranking ranking = { true, next, next, .refill_at = CHIME_FOREVER };

		level_rank(store, &store->levels[lowest_bit(levels)], &ranking);
		if (ranking.first > now)
			next = ranking.first;
	}
	return next;
}
