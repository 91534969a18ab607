/* SPDX-License-Identifier: MIT */
/* See search.h. */
#include "shards/search.h"

/* A node of a tree, by its row and its place in the row. */
struct position {
	struct level *level;
	enum kind kind;
	uint32_t count; /* of the level's shards */
	uint32_t row, at;
};

static struct position root_of(struct level *level, enum kind kind)
{
	return (struct position){ level, kind, atomic_load(&level->count), level->trees[kind].top,
				  0 };
}

static struct event_node *node_at(struct position position)
{
	return &position.level->trees[position.kind].rows[position.row][position.at];
}

static struct position child_of(struct position position, uint32_t child)
{
	position.row--;
	position.at = position.at * EVENT_FAN + child;
	return position;
}

/* The first shard under the node's @child. */
static uint32_t first_shard_of(struct position position, uint32_t child)
{
	return (position.at * EVENT_FAN + child) << position.row * EVENT_FAN_BITS;
}

static bool has_child(struct position position, uint32_t child)
{
	return child < EVENT_FAN && first_shard_of(position, child) < position.count;
}

static int64_t child_time(struct position position, uint32_t child)
{
	if (position.row)
		return event_node_time(node_at(child_of(position, child)));
	return shard_next_event(position.level->shards[first_shard_of(position, child)],
				position.kind);
}

static void raise_node(struct position position)
{
	struct event_node *node = node_at(position);
	int64_t time = CHIME_FOREVER;

	if (atomic_exchange(&node->is_raising, true))
		return;
	earliest_fold(&node->incoming, &node->settled);
	/* Count again: a shard made since may have had its time in the word just cleared. */
	position.count = atomic_load(&position.level->count);
	for (uint32_t child = 0; has_child(position, child); child++)
		time = time_min(time, child_time(position, child));
	racy_point();
	atomic_store_explicit(&node->settled, time, memory_order_release);
	atomic_store_explicit(&node->is_raising, false, memory_order_release);
}

/* NOLINTNEXTLINE(misc-no-recursion): EVENT_ROWS deep at most */
static uint32_t search(struct position position, uint32_t from, int64_t due_by)
{
	for (uint32_t child = 0; has_child(position, child); child++) {
		uint32_t found = first_shard_of(position, child);

		if (first_shard_of(position, child + 1) <= from ||
		    child_time(position, child) > due_by)
			continue;
		if (position.row)
			found = search(child_of(position, child), from, due_by);
		if (found != UINT32_MAX)
			return found;
	}
	if (from <= first_shard_of(position, 0))
		raise_node(position);
	return UINT32_MAX;
}

uint32_t level_search_tree(struct level_iterator iterator)
{
	struct position root = root_of(iterator.level, iterator.kind);

	if (event_node_time(node_at(root)) > iterator.due_by)
		return UINT32_MAX;
	return search(root, iterator.next, iterator.due_by);
}

/* ---- The earliest two deadlines ---- */

/*
 * @not_before is the time of the nodes above. If the shard's is earlier, a producer is still on its
 * way up the tree, and will wake a runner itself. A runner that took that time for due would spin,
 * as its search of the tree would not find the shard.
 */
static int64_t note_shard(struct shard *shard, int64_t not_before, struct earliest_two *found)
{
	int64_t earliest = time_max(shard_earliest(shard), not_before);
	int64_t refill_at = time_max(atomic_load(&shard->refill_at), not_before);

	if (found->skips_missed && shard_was_missed(shard))
		return time_min(earliest, refill_at);
	if (earliest < found->first) {
		found->second = found->first;
		found->first = earliest;
		found->earliest = shard;
	} else {
		found->second = time_min(found->second, earliest);
	}
	if (refill_at < found->refill_at) {
		found->refill_at = refill_at;
		found->to_refill = shard;
	}
	return time_min(earliest, refill_at);
}

static int64_t note_shards(struct position position, int64_t not_before, struct earliest_two *found)
{
	int64_t time = CHIME_FOREVER;

	for (uint32_t child = 0; has_child(position, child); child++)
		time = time_min(time,
				note_shard(position.level->shards[first_shard_of(position, child)],
					   not_before, found));
	return time;
}

static uint32_t earliest_of(const int64_t *times, uint32_t candidates)
{
	uint32_t earliest = lowest_bit(candidates);

	for (; candidates; candidates &= candidates - 1)
		if (times[lowest_bit(candidates)] < times[earliest])
			earliest = lowest_bit(candidates);
	return earliest;
}

/* Takes the children earliest first, while they can still matter. Returns the time beneath. */
/* NOLINTNEXTLINE(misc-no-recursion): EVENT_ROWS deep at most */
static int64_t note_node(struct position position, int64_t not_before, struct earliest_two *found)
{
	int64_t times[EVENT_FAN], time = CHIME_FOREVER;
	uint32_t count = 0, left, stale = 0;

	if (!position.row)
		return note_shards(position, not_before, found);
	for (; has_child(position, count); count++)
		times[count] = time_max(child_time(position, count), not_before);
	for (left = (1U << count) - 1; left;) {
		uint32_t child = earliest_of(times, left);
		int64_t before = times[child];

		if (before >= found->second)
			break;
		left ^= 1U << child;
		times[child] = note_node(child_of(position, child), before, found);
		stale |= (uint32_t)(times[child] > before) << child;
	}
	/* Do not raise the path to the earliest deadline, as that timer is claimed next. */
	for (uint32_t child = 0; child < count; child++) {
		if (stale & 1U << child && (times[child] > found->first || !found->earliest))
			raise_node(child_of(position, child));
		time = time_min(time, times[child]);
	}
	return time;
}

void level_find_earliest(struct store *store, struct level *level, struct earliest_two *found)
{
	struct position root = root_of(level, KIND_TIMER);
	int64_t before, after;

	if (likely(store_is_narrow(store))) {
		for (uint32_t i = 0; i < root.count; i++)
			note_shard(level->shards[i], 0, found);
		return;
	}
	before = event_node_time(node_at(root));
	if (before >= found->second)
		return;
	after = note_node(root, before, found);
	if (after > before && (after > found->first || !found->earliest))
		raise_node(root);
}

/* ---- Scanning every level ---- */

bool scan_any(struct store *store, enum kind kind, int64_t due_by,
	      bool (*visit)(struct shard *shard, void *arg), void *arg)
{
	uint32_t count = atomic_load(&store->count);

	if (likely(count <= NARROW_SHARDS)) {
		for (uint32_t i = 0; i < count; i++)
			if (shard_next_event(store->shards[i], kind) <= due_by &&
			    visit(store->shards[i], arg))
				return true;
		return false;
	}
	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1) {
		struct level_iterator shards =
			level_iterate(store, lowest_bit(levels), kind, due_by, 0);
		struct shard *shard;

		while ((shard = level_next(&shards)))
			if (visit(shard, arg))
				return true;
	}
	return false;
}

/* A root stands for @except too, so its level is searched, for timers but not for refills. */
static int64_t level_bound(struct store *store, uint32_t level, enum kind kind,
			   struct shard *except)
{
	struct earliest_two found = { false, CHIME_FOREVER, CHIME_FOREVER,
				      .refill_at = CHIME_FOREVER };
	struct level_iterator shards = level_iterate(store, level, kind, 0, 0);
	struct shard *shard;

	if (!except || level_of(except->priority) != level)
		return event_node_time(event_tree_root(&shards.level->trees[kind]));
	if (kind == KIND_TIMER) {
		level_find_earliest(store, shards.level, &found);
		return found.earliest == except ? found.second : found.first;
	}
	while ((shard = level_next(&shards)) == except)
		;
	return shard ? 0 : CHIME_FOREVER;
}

int64_t scan_bound_in_trees(struct store *store, struct scope scope)
{
	int64_t bound = CHIME_FOREVER;

	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1) {
		uint32_t level = lowest_bit(levels);

		if (level >= level_of(scope.queued))
			bound = time_min(bound,
					 level_bound(store, level, KIND_QUEUED, scope.except));
		if (level >= level_of(scope.timers))
			bound = time_min(bound,
					 level_bound(store, level, KIND_TIMER, scope.except));
	}
	return bound;
}

static bool has_pending(struct shard *shard, void *kind)
{
	return counts_pending(&shard->counts, *(enum kind *)kind);
}

bool scan_has_pending(struct store *store, enum kind kind)
{
	uint64_t begun = deferred_begin_scan(&store->deferred);

	return scan_any(store, kind, TIME_LAST, has_pending, &kind) ||
	       (kind == KIND_TIMER ? deferred_was_missed(&store->deferred, begun)
				   : store_has_completions(store));
}

static bool is_in_scope(struct shard *shard, void *scope)
{
	return *(enum scan_scope *)scope == SCAN_ALL || !shard_was_missed(shard);
}

struct next_event scan_next_event(struct store *store, enum scan_scope scope)
{
	struct earliest_two found = { scope == SCAN_UNMISSED, CHIME_FOREVER, CHIME_FOREVER,
				      .refill_at = CHIME_FOREVER };
	uint64_t begun = deferred_begin_scan(&store->deferred);
	struct next_event next;

	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1)
		level_find_earliest(store, &store->levels[lowest_bit(levels)], &found);
	next = (struct next_event){
		.queued = store_has_completions(store) ||
			  scan_any(store, KIND_QUEUED, 0, is_in_scope, &scope),
		.first = deferred_was_missed(&store->deferred, begun) ? 0 : found.first,
		.second = found.second,
		.earliest = found.earliest,
	};
	if (next.earliest)
		next.second = time_min(next.second, atomic_load(&next.earliest->second));
	next.wake_at = time_min(next.first, found.refill_at);
	if (next.wake_at < next.first)
		next.second = next.first;
	return next;
}

int64_t scan_next_deadline_after(struct store *store, int64_t now)
{
	int64_t next = CHIME_FOREVER;

	for (uint32_t levels = atomic_load(&store->in_use); levels; levels &= levels - 1) {
		struct earliest_two found = { true, next, next, .refill_at = CHIME_FOREVER };

		level_find_earliest(store, &store->levels[lowest_bit(levels)], &found);
		if (found.first > now)
			next = found.first;
	}
	return next;
}
