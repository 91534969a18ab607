/*
 * One slot: cancel against reset against expiry against reuse. Each atomic block is one
 * compare-and-swap of the state and the deadline together.
 */
mtype = { FREE, ORPHAN, PENDING, RUNNING };
mtype stage = PENDING;
byte generation = 1, deadline = 1, key = 1, now;
bool linked = true, inbox, stale, pushed;
byte ends[3], frees, promised;

inline let_go() {
	if
	:: linked || inbox -> stage = ORPHAN; push = !inbox; inbox = true
	:: else -> stage = FREE; frees++
	fi
}

active proctype canceller() {
	bool push;
	if
	:: atomic { generation == 1 && stage == PENDING -> stage = FREE; ends[1]++ };
	   if
	   :: atomic { let_go() }
	   :: atomic {	/* the spare is armed again */
		generation = 2; stage = PENDING; promised = 2;
		if :: linked && !inbox && deadline <= 2 -> stale = true
		   :: else -> push = !inbox; inbox = true fi;
		deadline = 2 }
	   fi;
	   if :: push -> pushed = true :: else fi
	:: else
	fi
}

active [2] proctype resetter() {
	bool push;
	byte to;
	if :: to = 0 :: to = 3 fi;
	atomic {
		if
		:: generation == 1 && stage == PENDING ->
		   if :: linked && !inbox && deadline <= to -> stale = true
		      :: else -> push = !inbox; inbox = true fi;
		   deadline = to; promised = to
		:: else
		fi
	}
	if :: push -> pushed = true :: else fi
}

active proctype holder() {
	bool push;
	byte seen;
end:	do
	:: atomic { pushed -> pushed = false };
	   atomic {
		inbox = false; stale = false; linked = stage == PENDING; seen = deadline;
		if :: stage == ORPHAN -> stage = FREE; frees++ :: else fi }
	   key = seen
	:: linked && key <= now ->
	   atomic {
		if
		:: inbox || stage != PENDING -> linked = false
		:: !inbox && stage == PENDING && stale -> stale = false; key = deadline
		:: else -> assert(now >= promised); stage = RUNNING; linked = false
		fi }
	   if :: stage == RUNNING -> atomic { ends[generation]++; let_go() } :: else fi
	od
}

active proctype clock() {
	now = 1; now = 2; now = 3;
	timeout;
	assert(ends[1] == 1 && ends[generation] == 1 && frees == 1 && !linked && !inbox)
}
