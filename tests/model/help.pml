/*
 * Workers that wait for a group, and run its members: groups/help.c, member_unlock() in
 * groups/group.c, turn_let_go() in groups/limit.c, and channel_wait() in sys/futex.c.
 *
 * The awaited group holds an inner one, which two members join. Each is runnable at once, or waits
 * until another thread gives it its turn. Only the helpers run them, so a lost wake-up is a hang.
 * With two helpers, the first run lasts until the second has begun. Deadlines are not modelled, and
 * a hold of a lock is one step. For the members ahead and for lending, see resort.pml.
 *
 *   HELPERS  how many
 */
#ifndef HELPERS
#define HELPERS 1
#endif

/* Members are 0 and 1. */
#define INNER 2
#define OUTER 3
#define bit(n) (1 << (n))
#define group_of(n) ((n) == INNER -> OUTER : INNER)

mtype = { PENDING, WAITING, RUNNING };

mtype stage[2];
bool watched[OUTER + 1];
byte unseen = bit(INNER); /* the fronts of both lists */
byte begun;

/* The awaited group's channel. Nobody waits on the others'. */
byte waiters, signalled;

inline channel_signal() {
	if
	:: waiters -> signalled = bit(HELPERS) - 1
	:: else
	fi
}

/* For @slot, which it leaves zero. */
inline help_notify() {
	do
	:: atomic { slot == OUTER; slot = 0 }; channel_signal(); break
	:: atomic {
			slot != OUTER;
#ifndef BROKEN_UNSEE
			unseen = unseen | bit(slot);
#endif
			slot = group_of(slot);
			yes = watched[slot]
		};
		if
		:: atomic { yes; yes = false }
		:: atomic { !yes; slot = 0 }; break
		fi
	od
}

inline look_at_task() {
	do
	:: atomic { stage[m] == PENDING; stage[m] = RUNNING; has_stolen = true }; break
	:: stage[m] != PENDING && watched[m] -> break
	:: stage[m] != PENDING && !watched[m] ->
#ifdef BROKEN_SECOND_LOOK
		watched[m] = true;
		break
#else
		watched[m] = watched[m] || stage[m] != PENDING /* the swap may fail */
#endif
	od;
	m = 0
}

inline look_at_inner() {
#ifndef BROKEN_MARK_LATE
	watched[INNER] = true;
#endif
	do
	:: atomic { !has_stolen && unseen & bit(0); unseen = unseen & ~bit(0) }; look_at_task()
	:: atomic { !has_stolen && unseen & bit(1); unseen = unseen & ~bit(1); m = 1 };
		look_at_task()
	:: has_stolen || !(unseen & (bit(0) | bit(1))) -> break
	od;
#ifdef BROKEN_MARK_LATE
	watched[INNER] = true;
#endif
#ifndef BROKEN_REST
	if
	:: atomic { has_stolen; slot = INNER }; help_notify()
	:: else
	fi
#endif
}

inline look_at_outer() {
	watched[OUTER] = true;
	do
	:: atomic { !has_stolen && unseen & bit(INNER); unseen = unseen & ~bit(INNER) };
		look_at_inner()
	:: has_stolen || !(unseen & bit(INNER)) -> break
	od
}

active [HELPERS] proctype helper() {
	byte m, slot;
	bool has_stolen, yes;

	do
	:: begun == 2 -> break
	:: else ->
#ifndef BROKEN_WAITERS
		waiters++;
#endif
		signalled = signalled & ~bit(_pid);
		look_at_outer();
#ifdef BROKEN_WAITERS
		waiters++;
#endif
		has_stolen || signalled & bit(_pid) || begun == 2;
		waiters--;
		if
		:: atomic { has_stolen; has_stolen = false; begun++ }; HELPERS == 1 || begun == 2
		:: else
		fi
	od
}

active [2] proctype producer() {
	byte slot;
	bool yes;

#define OWN (_pid - HELPERS)
	atomic {
		if
		:: stage[OWN] = PENDING
		:: stage[OWN] = WAITING
		fi;
		unseen = unseen | bit(OWN);
		yes = watched[INNER]
	};
	if
	:: atomic { yes; yes = false; slot = INNER }; help_notify()
	:: else
	fi;
	atomic { /* turn_let_go() and help_notify_locked() */
		yes = stage[OWN] == WAITING && watched[OWN];
		stage[OWN] = (stage[OWN] == WAITING -> PENDING : stage[OWN]);
#ifndef BROKEN_UNSEE
		unseen = unseen | yes << OWN;
#endif
		yes = yes && watched[INNER]
	};
	if
	:: atomic { yes; yes = false; slot = INNER }; help_notify()
	:: else
	fi
}
