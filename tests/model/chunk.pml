/*
 * An empty chunk changes shard: detach() and adopt() in shards/slab.c, and shards/far.c.
 *
 * A mover, which has all the chunk's slots, takes it from the old shard's group to the new one's,
 * or gives up. A timer is then armed in it. Each shard's holder refills all the while, and
 * producers whose timers are long gone lower the chunk's bounds and those of either group. The
 * timer must end up in the heap of the chunk's shard, or under bounds that are early enough. One
 * bound stands for all those inside the chunk, and a bound is only "set" or "never". Roots and
 * store buffers are left out: see bounds.pml.
 *
 *   WAITS  1: the mover waits for the old shard's holder, rather than give up
 */
#ifndef WAITS
#define WAITS 0
#endif

#define OLD 0
#define NEW 1

bool chunk_bound;
bool member_bound[2], group_bound[2]; /* each group's for the chunk, and for itself */
bool is_member[2] = { 1, 0 };
bool locked[2];
byte home = OLD;
bool is_far, has_returned;
bool awaits_unlock;

#define is_reachable (chunk_bound && member_bound[home] && group_bound[home] && is_member[home])

active [2] proctype holder() {
	bool collected, was_member, is_left;

end:	do
	:: d_step { group_bound[_pid]; locked[_pid] = true };
		was_member = is_member[_pid];
		collected = was_member && member_bound[_pid];
		group_bound[_pid] = false;
		if
		:: collected ->
			member_bound[_pid] = false;
			chunk_bound = false;
			if
			:: d_step { is_far; assert(home == _pid); is_far = false } /* promoted */
			:: is_far -> chunk_bound = true				   /* too far off */
			:: else
			fi;
			is_left = chunk_bound;
			member_bound[_pid] = member_bound[_pid] || is_left
		:: else
		fi;
#ifndef BROKEN_MEMBERS_REREAD
		was_member = is_member[_pid];
#endif
		is_left = was_member && member_bound[_pid];
		group_bound[_pid] = group_bound[_pid] || is_left;
		d_step {
			locked[_pid] = false;
			awaits_unlock = awaits_unlock && _pid != OLD;
			collected = false; was_member = false; is_left = false
		}
	od
}

inline bounds_lower() {
	group = home;
	chunk_bound = true;
	member_bound[group] = true;
	group_bound[group] = true
}

active [2] proctype stalled_producer() {
	byte group;

	bounds_lower()
}

active proctype mover() {
	byte group;

#ifdef BROKEN_LOOK_FIRST
	!locked[OLD];
#endif
	is_member[OLD] = false;
#if !defined(BROKEN_NO_LOOK) && !defined(BROKEN_LOOK_FIRST)
	if
	:: !locked[OLD]
	:: d_step { locked[OLD] && WAITS; awaits_unlock = true }; !awaits_unlock
	:: locked[OLD] && !WAITS -> is_member[OLD] = true; goto arm
	fi;
#endif
	home = NEW;
	is_member[NEW] = true;

arm:	is_far = true;
	bounds_lower();
	has_returned = true
}

active proctype judge() {
end:	atomic { has_returned && is_far && !locked[home] -> assert(is_reachable) }
}
