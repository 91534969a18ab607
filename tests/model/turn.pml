/*
 * .max_running: groups/{limit,end}.c, and reset_due_member() in api/reset.c.
 *
 * Member 0 is a timer that is due, and the others are queued by a producer. Two runners claim them,
 * while other threads cancel any of them or reset the timer. A run may cancel another member. No
 * limit is exceeded, no two threads are in a serial group's callbacks, each .done is called once,
 * and no member or turn is left behind. A hold of the lock is one step, but for the swaps that
 * others can see before it is over: see group.pml. Runners notice work by themselves.
 *
 *   MEMBERS  how many; the lowest has the lowest rank, so the timer can overtake the others
 *   OUTER    the limit of the group that all are in
 *   INNER    the limit of a group inside it, with members 0 and 1; or zero
 *   CANCELS  how many threads cancel a member
 *   NESTS    whether a run may cancel one
 *   RESETS   whether a thread resets the timer
 *   REPEATS  how often the timer runs again
 *   KEEPS    whether a runner may keep a serial group's next member
 */
#ifndef MEMBERS
#define MEMBERS 3
#endif
#ifndef OUTER
#define OUTER 1
#endif
#ifndef INNER
#define INNER 0
#endif
#ifndef CANCELS
#define CANCELS 1
#endif
#ifndef NESTS
#define NESTS 0
#endif
#ifndef RESETS
#define RESETS 0
#endif
#ifndef REPEATS
#define REPEATS 0
#endif
#ifndef KEEPS
#define KEEPS 0
#endif

#define TIMER 0

/* Members are numbered from zero, and referred to by their number plus one. */
#define ref(m) ((m) + 1)
#define bit(m) (1 << (m))
#define lowest(set) ((set) & 1 -> 0 : ((set) & 2 -> 1 : ((set) & 4 -> 2 : 3)))

/* The groups, and the other values of .waits_in. Each comes after the one before. */
#define IN 1
#define OUT 2
#define HAS_TURN 3

#define limit(g) ((g) == IN -> INNER : OUTER)
#define innermost(m) (INNER && (m) < 2 -> IN : OUT)
#define SERIAL (OUTER == 1 -> OUT : (INNER == 1 -> IN : 0))
#define is_serial(m) (SERIAL >= innermost(m))

mtype = { PENDING, WAITING, RUNNING, ENDING, ENDED };

mtype stage[MEMBERS];
bool is_announced[MEMBERS]; /* in a queue, or under a bound */
bool was_let_go;	    /* TASK_TURN */
byte waits_in[MEMBERS];

bool locked;
byte running[OUT + 1], waiters[OUT + 1], holder, deferred;

byte repeats = REPEATS, runs[OUT + 1], dones[MEMBERS];
bool is_in_callback;

#define is_pending(m) (stage[m] == PENDING || stage[m] == WAITING)
#define has_holder(m) (is_serial(m) && holder)
#define has_room(g) (running[g] < limit(g) && !((g) == SERIAL && holder))

/* The steps below leave these zero. .next_holder is a wake list's .deferred. */
#define LOCALS byte m, other, next_holder, g, h, next, lacking, kept, asker; bool yes, may_keep

inline occupy(group, member) {
	running[group] = (limit(group) == 1 -> ref(member) : running[group] + 1)
}

inline take_turns(member, from) {
	h = from;
	do
	:: h == HAS_TURN -> break
	:: h != HAS_TURN && (waiters[h] || !has_room(h)) ->
		waiters[h] = waiters[h] | bit(member);
		break
	:: else -> occupy(h, member); h++
	od;
	waits_in[member] = h;
	h = 0
}

inline turn_let_go(member) {
	if
	:: stage[member] == WAITING ->
		stage[member] = PENDING;
		is_announced[member] = true;
		was_let_go = was_let_go || member == TIMER
	:: else
	fi
}

#define can_keep (may_keep && !kept && is_serial(next) && stage[next] == WAITING && !holder)

inline pass_turn(group) {
	if
	:: waiters[group] && has_room(group) ->
		next = lowest(waiters[group]);
		waiters[group] = waiters[group] & ~bit(next);
		occupy(group, next);
		take_turns(next, group + 1);
		if
		:: waits_in[next] == HAS_TURN && can_keep ->
			stage[next] = RUNNING;
			was_let_go = was_let_go && next != TIMER;
#ifndef BROKEN_KEEP
			holder = ref(next);
#endif
			kept = ref(next)
		:: waits_in[next] == HAS_TURN && !can_keep && asker != ref(next) -> turn_let_go(next)
		:: else
		fi;
		next = 0
	:: else
	fi
}

inline turn_give_up(member) {
	lacking = waits_in[member];
	waits_in[member] = 0;
	if
	:: lacking == IN || lacking == OUT -> waiters[lacking] = waiters[lacking] & ~bit(member)
	:: else
	fi;
#ifdef BROKEN_INNER_TURN
	lacking = (lacking == HAS_TURN -> lacking : 0);
#endif
	g = innermost(member);
	do
	:: g < lacking ->
		running[g] = (limit(g) == 1 -> 0 : running[g] - 1);
		pass_turn(g);
		g++
	:: else -> break
	od;
	g = 0;
	lacking = 0
}

inline stop_holding() {
	yes = running[SERIAL] != holder;
	next_holder = (deferred -> ref(lowest(deferred)) : 0);
	deferred = deferred & (deferred - 1);
	holder = next_holder;
#ifndef BROKEN_LET_GO
	if
	:: yes && !holder && running[SERIAL] && waits_in[running[SERIAL] - 1] == HAS_TURN ->
		next = running[SERIAL] - 1;
		turn_let_go(next);
		next = 0
	:: else
	fi
#endif
}

inline turn_leave(member) {
	if
	:: holder == ref(member) -> stop_holding(); yes = true
	:: else
	fi;
	turn_give_up(member);
#ifndef BROKEN_PASS
	if
	:: yes -> pass_turn(SERIAL)
	:: else
	fi;
#endif
	yes = false
}

inline enter(member) {
	assert(!is_serial(member) || !is_in_callback);
	is_in_callback = is_in_callback || is_serial(member)
}

#define exit(member) is_in_callback = is_in_callback && !is_serial(member)

inline leave(member) {
	d_step {
		!locked;
		turn_leave(member);
		may_keep = false;
		dones[member]++;
		stage[member] = ENDED
	}
}

/* conclude() for @m, and member_end_deferred() */
inline conclude() {
	do
	:: d_step { enter(m) };
		exit(m);
		leave(m);
#ifdef BROKEN_DEFERRED
		next_holder = 0;
#endif
		if
		:: d_step { next_holder; m = next_holder - 1; next_holder = 0 }
		:: d_step { !next_holder; m = 0 }; break
		fi
	od
}

inline seize_any(member) {
	atomic {
		select(member : 0 .. MEMBERS - 1);
		yes = is_pending(member);
		stage[member] = (yes -> ENDING : stage[member]);
		member = (yes -> member : 0)
	}
}

#define may_overtake \
	(waits_in[m] != HAS_TURN && limit(waits_in[m]) == 1 && \
	 lowest(waiters[waits_in[m]]) == m && \
	 running[waits_in[m]] > ref(m) && running[waits_in[m]] != holder && \
	 is_pending(running[waits_in[m]] - 1))

/* The other member stays in its shard, if it is there. */
inline overtake() {
	other = running[waits_in[m]] - 1;
	asker = ref(m);
	turn_give_up(other);
	asker = 0;
	take_turns(other, innermost(other));
	if
	:: waits_in[other] == HAS_TURN -> turn_let_go(other)
	:: else
	fi;
	other = 0
}

inline start_waiting() {
	if
	:: stage[m] == WAITING && !waits_in[m] ->
		take_turns(m, innermost(m));
		if
		:: may_overtake -> overtake()
		:: else
		fi
	:: else
	fi;
	yes = stage[m] == WAITING && waits_in[m] == HAS_TURN;
#ifndef BROKEN_START
	yes = yes && !has_holder(m);
#endif
	if
	:: yes ->
		stage[m] = RUNNING;
		was_let_go = was_let_go && m != TIMER;
		holder = (is_serial(m) -> ref(m) : holder)
	:: else -> m = 0
	fi
}

inline run_member() {
	d_step {
		yes = false;
		enter(m);
		runs[IN] = runs[IN] + (innermost(m) == IN);
		runs[OUT]++;
		assert(runs[IN] <= INNER && runs[OUT] <= OUTER)
	};
#if NESTS
	/* The thread that has the turn calls that .done at once. */
	seize_any(other);
	if
	:: d_step { yes; yes = false; assert(holder == ref(m)) }; leave(other); other = 0
	:: else
	fi;
#endif
	d_step { exit(m); runs[IN] = runs[IN] - (innermost(m) == IN); runs[OUT]-- }
}

#define may_claim(member) \
	(member < MEMBERS && stage[member % MEMBERS] == PENDING && is_announced[member % MEMBERS])

#ifdef BROKEN_BATCH
#define may_start_queued (m != TIMER && !locked && waits_in[m] == HAS_TURN)
#elif defined(BROKEN_OVERTAKEN)
#define may_start_queued (m != TIMER && !locked && !has_holder(m))
#else
#define may_start_queued (m != TIMER && !locked && waits_in[m] == HAS_TURN && !has_holder(m))
#endif

/* turn_claim(). A batch takes a queued member straight from its shard, with the lock held. */
active [2] proctype runner() {
	LOCALS;

end:	atomic {
		if
		:: may_claim(0) -> m = 0
		:: may_claim(1) -> m = 1
		:: may_claim(2) -> m = 2
		:: may_claim(3) -> m = 3
		fi;
		is_announced[m] = false;
		if
		:: may_start_queued ->
			assert(waits_in[m] == HAS_TURN);
			stage[m] = RUNNING;
			holder = (is_serial(m) -> ref(m) : holder);
			yes = true
		:: stage[m] = WAITING
		fi
	};
	if
	:: yes
	:: d_step { !yes && !locked; start_waiting() }
	fi;
	if
	:: yes
	:: else -> goto end
	fi;
runs_it:
	skip;
	run_member();
	if
	:: d_step { m == TIMER && repeats && !locked; repeats--; locked = true; stage[m] = PENDING };
		d_step { turn_leave(m); locked = false }; /* turn_rearm() */
		is_announced[TIMER] = true;
		if
		:: d_step { next_holder; m = next_holder - 1; next_holder = 0 }
		:: else -> goto end
		fi
	:: d_step { m != TIMER || !repeats; stage[m] = ENDING };
		if
		:: may_keep = KEEPS
		:: skip
		fi
	fi;
	conclude();
	if /* runner_finish_slice() */
	:: d_step { kept; m = kept - 1; kept = 0 }; goto runs_it
	:: else -> goto end
	fi
}

active [CANCELS] proctype canceller() {
	LOCALS;

	seize_any(m);
	if
	:: d_step { yes; yes = false }
	:: else -> goto over
	fi;
#ifndef BROKEN_HOLD
	d_step { /* hold_or_defer() */
		!locked;
		if
		:: has_holder(m) ->
			turn_give_up(m);
			deferred = deferred | bit(m);
			m = 0;
			yes = true
		:: else -> holder = (is_serial(m) -> ref(m) : holder)
		fi
	};
#endif
	if
	:: d_step { yes; yes = false }
	:: else -> conclude()
	fi;
over:	skip
}

/* To a time that has passed, so that the timer must ask again, and hold nothing until it does. */
active [RESETS] proctype resetter() {
	LOCALS;

#ifdef BROKEN_RESET_LET_GO
#define is_due (stage[TIMER] == WAITING)
#else
#define is_due (stage[TIMER] == WAITING || (stage[TIMER] == PENDING && was_let_go))
#endif
end:	if
	:: d_step { is_due && !locked; locked = true; stage[TIMER] = PENDING; was_let_go = false };
		d_step { turn_give_up(TIMER); locked = false };
		is_announced[TIMER] = true
	:: d_step { !is_due && stage[TIMER] == PENDING && !locked; assert(!waits_in[TIMER]) }
	fi
}

active proctype producer() {
	LOCALS;

	d_step { stage[TIMER] = PENDING; is_announced[TIMER] = true; m = 1 };
	do
	:: d_step { /* member_link() and task_publish() */
			m < MEMBERS && !locked;
			take_turns(m, innermost(m));
			yes = waits_in[m] == HAS_TURN;
			stage[m] = (yes -> PENDING : WAITING)
		};
		d_step { is_announced[m] = is_announced[m] || yes; yes = false; m++ }
	:: m == MEMBERS -> break
	od;
	timeout;
	d_step {
		for (m : 0 .. MEMBERS - 1) {
			assert(stage[m] == ENDED && dones[m] == 1)
		};
		assert(!running[IN] && !running[OUT] && !waiters[IN] && !waiters[OUT]);
		assert(!holder && !deferred)
	}
}
