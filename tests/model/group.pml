/*
 * A group's life: groups/{group,stop,end}.c, and the lock in groups/node.h.
 *
 * A group has one member, which is running. Other threads join it, close or cancel it, fire its
 * timeout or take that away, and once it has ended, open a second group in its slot. Its .done is
 * called once, after its members have ended. No member joins after the end, escapes a cancel, or
 * lands in the second group. A member that is told of the timeout is in a group that ends as
 * cancelled, and no timeout follows a reset. Nobody sleeps for ever on a lock that has died.
 *
 *   CANCELS   whether the group is cancelled; if not, it is closed
 *   TIMEOUT   whether its timeout is due, and a thread resets it to never
 *   JOINS     1: published with the lock held; 2: after it is released, by prepare()
 *   REUSES    whether the second group is opened
 *   FUTEX     whether the lock's sleeps and wake-ups are steps of their own
 */
#ifndef CANCELS
#define CANCELS 1
#endif
#ifndef TIMEOUT
#define TIMEOUT 0
#endif
#ifndef JOINS
#define JOINS 1
#endif
#ifndef REUSES
#define REUSES 1
#endif
#ifndef FUTEX
#define FUTEX 0
#endif

#define FIRST 0
#define JOINER 1
#define bit(n) (1 << (n))

#define CLOSED 1
#define CANCELLED 2 /* and GROUP_SWEEPING */
#define ENDED 4
#define TIMED_OUT 8

mtype = { GONE, PREPARING, PENDING, RUNNING, ENDING, DEAD, FREE, HELD, CONTENDED };

/* The group's slot. Every id in this model is of generation 1. */
byte generation = 1;
mtype stage = PENDING;
bool is_stopped, is_due = TIMEOUT;

/* Its node. The lists are sets. */
mtype lock = FREE;
byte sleepers, flags, members = bit(FIRST), swept;

mtype member_stage[2] = GONE;
bool member_is_stopped[2];

byte dones;
bool was_told, was_reset;

#define holds_id (generation == 1 && stage != GONE)
#define LOCALS byte batch, m; bool has_it, slept, ends, yes

#if FUTEX
inline group_lock_any() {
	do
	:: d_step { lock == FREE; lock = (slept -> CONTENDED : HELD); has_it = true; slept = false };
		break
	:: d_step { lock == HELD || lock == CONTENDED; lock = CONTENDED; slept = true };
		sleepers = sleepers | (lock == CONTENDED) << _pid;
		!(sleepers & bit(_pid))
	:: lock == DEAD ->
#ifndef BROKEN_LAST_WAKE
		sleepers = (slept -> 0 : sleepers);
#endif
		slept = false;
		break
	od;
	skip /* nothing may jump into a d_step */
}
#else
inline group_lock_any() {
	d_step { lock != HELD; has_it = lock == FREE; lock = (has_it -> HELD : DEAD) }
}
#endif

#ifdef BROKEN_DEATH
#define dies false
#else
#define dies (flags & ENDED)
#endif

inline group_unlock() {
	d_step { slept = lock == CONTENDED; lock = (dies -> DEAD : FREE); has_it = false };
#if FUTEX
	atomic {
		if
		:: slept && sleepers & 1 -> sleepers = sleepers - 1
		:: slept && sleepers & 2 -> sleepers = sleepers - 2
		:: slept && sleepers & 4 -> sleepers = sleepers - 4
		:: slept && sleepers & 8 -> sleepers = sleepers - 8
		:: slept && sleepers & 16 -> sleepers = sleepers - 16
		:: else
		fi;
		slept = false
	}
#endif
}

inline group_lock() {
	group_lock_any();
#ifndef BROKEN_ID
	if
	:: has_it && !holds_id -> group_unlock()
	:: else
	fi
#endif
}

/* With seize_group() and end_group(). */
inline group_unlock_and_end() {
	d_step {
		ends = (flags & (CLOSED | ENDED)) == CLOSED && !members;
		if
		:: ends ->
			assert(generation == 1 && (stage == PENDING || stage == RUNNING));
			assert((!was_told || flags & CANCELLED) && !(was_reset && flags & TIMED_OUT));
			stage = ENDING;
			flags = flags | ENDED
		:: else
		fi
	};
	group_unlock();
	if
	:: d_step {
			ends;
			assert(!dones && member_stage[FIRST] == GONE && member_stage[JOINER] == GONE);
			dones++;
			ends = false
		};
		stage = GONE
	:: else
	fi
}

inline leave(member) {
	group_lock_any();
	d_step {
		assert(has_it && holds_id && members & bit(member));
		members = members & ~bit(member);
		swept = swept & members;
		member_stage[member] = GONE;
		member_is_stopped[member] = false
	};
	group_unlock_and_end()
}

/* A sweep's one batch. A member that has yet to be published is left out. */
#define published ((member_stage[FIRST] != GONE) | (member_stage[JOINER] != GONE) << 1)

inline cancel_group(more) {
	group_lock();
	if
	:: has_it ->
		is_stopped = true;
		flags = flags | (flags & CANCELLED -> 0 : CLOSED | CANCELLED | more);
		d_step { batch = members & ~swept & published; swept = members };
		group_unlock_and_end()
	:: else
	fi;
	do
	:: d_step { /* cancel_task() */
			batch;
			m = (batch & 1 -> FIRST : JOINER);
			batch = batch & (batch - 1);
			yes = member_stage[m] == PENDING;
			member_is_stopped[m] = member_stage[m] != GONE;
			member_stage[m] = (yes -> ENDING : member_stage[m])
		};
		if
		:: d_step { yes; yes = false }; leave(m)
		:: else
		fi;
		m = 0
	:: else -> break
	od
}

/* With stop_and_close(). */
inline member_should_stop() {
	group_lock_any();
#ifdef BROKEN_TIMEOUT_SWAP
	yes = is_due;
	is_stopped = is_stopped || yes;
#else
	d_step { yes = is_due; is_stopped = is_stopped || yes };
#endif
#ifndef BROKEN_MARK
	flags = flags | (yes && !(flags & CANCELLED) -> CLOSED | CANCELLED | TIMED_OUT : 0);
#endif
	d_step { was_told = yes; yes = false };
	group_unlock()
}

active proctype member() {
	LOCALS;

	member_stage[FIRST] = RUNNING;
	if
	:: is_due -> member_should_stop()
	:: skip
	fi;
	leave(FIRST);
	timeout;
	assert(dones == 1 && !sleepers && (generation == 2 || lock == DEAD));
	assert(generation == 1 || (lock == FREE && !flags && !members))
}

#define has_begun (member_stage[FIRST] != GONE || !(members & bit(FIRST)))

active proctype closer() {
	LOCALS;

	has_begun;
#if CANCELS
	cancel_group(0);
	assert(dones || (holds_id && flags & (CANCELLED | ENDED))) /* 0 or -ENOENT, or -EBUSY */
#else
	group_lock();
	if
	:: has_it -> flags = flags | CLOSED; group_unlock_and_end()
	:: else
	fi
#endif
}

/* Its member is parked, so that only a cancel ends it; or if none is to come, it runs. */
active proctype joiner() {
	LOCALS;

	has_begun;
	group_lock();
	if
	:: !has_it -> goto over
#ifndef BROKEN_JOIN
	:: has_it && flags & CANCELLED -> group_unlock(); goto over
#endif
	:: else
	fi;
	d_step {
		assert(generation == 1 && !dones);
		members = members | bit(JOINER);
		member_stage[JOINER] = (JOINS == 1 -> PENDING : GONE)
	};
	group_unlock();
#if JOINS == 2
#ifdef BROKEN_PREPARE
	yes = (flags & CANCELLED) > 0;
	member_stage[JOINER] = PREPARING;
#else
	member_stage[JOINER] = PREPARING;
	yes = (flags & CANCELLED) > 0;
#endif
	d_step {
		yes = yes || member_is_stopped[JOINER];
		member_stage[JOINER] = (yes -> ENDING : PENDING)
	};
#endif
	if
	:: d_step { yes; yes = false }; leave(JOINER)
	:: d_step { !yes && !CANCELS && member_stage[JOINER] == PENDING; member_stage[JOINER] = RUNNING };
		leave(JOINER)
	:: else
	fi;
over:	skip
}

/* A runner claims the timeout, and calls group_expire(). */
active [TIMEOUT] proctype timer() {
	LOCALS;

end:	d_step { has_begun && holds_id && stage == PENDING && is_due; stage = RUNNING };
	cancel_group(TIMED_OUT)
}

active [TIMEOUT] proctype resetter() {
end:	d_step { holds_id && stage == PENDING && !is_stopped; is_due = false; was_reset = true }
}

/* init_group() and task_publish() */
active [REUSES] proctype opener() {
	d_step { stage == GONE; assert(lock == DEAD); flags = 0; is_due = false };
	lock = FREE;
	d_step { generation = 2; stage = PENDING; is_stopped = false }
}
