/*
 * An empty chunk changes shard: store/{slab,bounds}.c.
 *
 * A mover, which has all the chunk's slots, takes it from the old shard's group to the new one's,
 * or gives up. A timer is then armed in it. Each shard's holder refills all the while, and a
 * producer whose timer is long gone lowers the chunk's bound and that of either group. The timer
 * must end up in the heap of the chunk's shard, or under bounds that are early enough. One bound
 * stands for all those inside the chunk, and a bound is only "set" or "never". Roots and store
 * buffers are left out: see bounds.pml.
 *
 *   WAITS  1: the mover waits for the old shard's holder, rather than give up
 */
#ifndef WAITS
#define WAITS 0
#endif

#define OLD 0
#define NEW 1

bool chunk_bound, group_bound[2];
bool in_mask[2] = { 1, 0 };
bool locked[2];
byte home = OLD;
bool is_far, has_returned;
bool awaits_unlock;

#define is_reachable (chunk_bound && group_bound[home] && in_mask[home])

active [2] proctype holder() {
	bool collected, was_in_mask, is_left;

end:	do
	:: d_step { group_bound[_pid]; locked[_pid] = true };
		was_in_mask = in_mask[_pid];
		collected = was_in_mask && chunk_bound;
		group_bound[_pid] = false;
		if
		:: collected ->
			chunk_bound = false;
			if
			:: d_step { is_far; assert(home == _pid); is_far = false } /* promoted */
			:: is_far -> chunk_bound = true				   /* too far off */
			:: else
			fi
		:: else
		fi;
#ifndef BROKEN_MASK_REREAD
		was_in_mask = in_mask[_pid];
#endif
		is_left = was_in_mask && chunk_bound;
		group_bound[_pid] = group_bound[_pid] || is_left;
		d_step {
			locked[_pid] = false;
			awaits_unlock = awaits_unlock && _pid != OLD;
			collected = false; was_in_mask = false; is_left = false
		}
	od
}

active proctype stalled_producer() {
	chunk_bound = true;
	group_bound[OLD] = true;
	group_bound[NEW] = true
}

active proctype mover() {
#ifdef BROKEN_LOOK_FIRST
	!locked[OLD];
#endif
	in_mask[OLD] = false;
#if !defined(BROKEN_NO_LOOK) && !defined(BROKEN_LOOK_FIRST)
	if
	:: !locked[OLD]
	:: d_step { locked[OLD] && WAITS; awaits_unlock = true }; !awaits_unlock
	:: locked[OLD] && !WAITS -> in_mask[OLD] = true; goto arm
	fi;
#endif
	home = NEW;
	in_mask[NEW] = true;

arm:	is_far = true;
	chunk_bound = true;
	group_bound[home] = true;
	has_returned = true
}

active proctype judge() {
end:	atomic { has_returned && is_far && !locked[home] -> assert(is_reachable) }
}
