/*
 * Sleeping and waking: a producer arms timers while two workers search, sleep, watch and hand
 * over. The first task to run never returns, and the second must start all the same.
 */
#define NEVER 9
#define AWAKE 0
#define ASLEEP 1
#define CALLED 2
#define first (pending[1] -> 1 : (pending[2] -> 2 : NEVER))
#define covered (until[0] < until[1] -> until[0] : until[1])

bool pending[3];
byte now, ran;
byte word[2];
byte until[2] = NEVER;
short searching = 2;

inline call(seat) {
	if
	:: atomic { word[seat] == ASLEEP -> word[seat] = CALLED }; searching++; called = true
	:: else
	fi
}

inline summon() {
	called = searching > 0;
	if :: !called -> call(0) :: else fi;
	if :: !called -> call(1) :: else fi
}

proctype worker(byte me) {
	byte t;
	bool called;
	do
	:: atomic { first <= now -> t = first; pending[t] = false; ran++ };
	   searching--;
	   t = first;
	   if :: t < covered -> summon() :: else fi;
	   break
	:: else ->
	   t = first;
	   word[me] = ASLEEP;
	   if :: t < covered -> until[me] = t :: else fi;
	   searching--;
	   t = first;
	   if
	   :: t < covered
	   :: else -> word[me] != ASLEEP || until[me] <= now
	   fi;
	   if
	   :: atomic { word[me] == ASLEEP -> word[me] = AWAKE }; searching++
	   :: else -> word[me] = AWAKE
	   fi;
	   until[me] = NEVER
	od
}

proctype producer(byte t) {
	bool called;
	pending[t] = true;
	if :: t < covered -> summon() :: else fi
}

init {
	atomic { run worker(0); run worker(1); run producer(1); run producer(2) }
	now = 1;
	now = 2;
	ran == 2
}
