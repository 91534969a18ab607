/* SPDX-License-Identifier: MIT */
/*
 * The layout of a task's state word, and the table of its legal changes. Only slots/state.h makes
 * them, and test builds check each against the table.
 */
#pragma once

#include "sys/clock.h"
#include "sys/trylock.h"

/* A slot's number, the low part of an id, is its chunk's number and its place in that chunk. */
#define SLOT_NUMBER_BITS 26
#define SLOT_NUMBER_MASK ((uint32_t)BIT(SLOT_NUMBER_BITS) - 1)
#define SLOT_NONE ((uint32_t)BIT(SLOT_NUMBER_BITS))

#ifndef CHIME_GENERATION_BITS
#define CHIME_GENERATION_BITS 32
#endif
#define GENERATION_MAX ((uint32_t)(BIT(CHIME_GENERATION_BITS) - 1))

enum stage {
	STAGE_GONE,	 /* no task; the slot is free, once it has no link */
	STAGE_CACHED,	 /* no task, but still counted in: see shards/slab.h */
	STAGE_PREPARING, /* accepted, but still with the scheduling thread */
	STAGE_PENDING,
	STAGE_WAITING, /* pending, but for its group's turn rather than for a runner */
	STAGE_RUNNING, /* for a group: its timeout has been claimed */
	STAGE_ENDING,  /* its .done is in progress */
	STAGE_ENDED,   /* and kept */
};

#define TASK_STAGE UINT64_C(7)

/* Links: what else refers to the slot. They can outlast its task, and delay its reuse. */
#define TASK_IN_HEAP BIT(3)  /* a near timer, whose heap entry is exact */
#define TASK_IN_QUEUE BIT(4) /* or among the arrivals, or on its way there */
#define TASK_IN_INBOX BIT(5) /* or on its way there, pushed by whoever set this */
#define TASK_DEFERRED BIT(6) /* see shards/store.h */
#define TASK_LINKS (TASK_IN_HEAP | TASK_IN_QUEUE | TASK_IN_INBOX | TASK_DEFERRED)

#define TASK_QUEUED BIT(7)  /* not a timer */
#define TASK_AT_ONCE BIT(8) /* a timer with no delay, which must not pass older queued tasks */
#define TASK_DONE BIT(9)    /* has a .done */
#define TASK_EXTRA BIT(10)  /* its struct extra is in use */
#define TASK_SPREAD BIT(11) /* and has slack or jitter, so it is due after its deadline */
#define TASK_KEEP BIT(12)
#define TASK_STOP BIT(13)     /* cancelled while preparing or running, or a cancelled group */
#define TASK_WAITED BIT(14)   /* someone sleeps until this word changes */
#define TASK_AGAIN BIT(15)    /* reset during this run; the deadline is the next run's */
#define TASK_DONE_ON BIT(16)  /* its .done is for another pool, and in a struct completion */
#define TASK_SOONER BIT(17)   /* with TASK_AGAIN: only expedited, so a fixed delay may come first */
#define TASK_TURN TASK_SOONER /* before a run: a timer that has waited, and now has its turn */

#define TASK_HOOKED BIT(18)	  /* a run has called chime_on_stop() */
#define TASK_SLEPT_IN TASK_HOOKED /* of a group: some member sleeps by its timeout */
#define TASK_WATCHED BIT(19)	  /* a worker waits to run it, or its members: see groups/help.c */

#define TASK_GROUP BIT(20)   /* no task, but a group, whose timeout is this timer */
#define TASK_MEMBER BIT(21)  /* of a group */
#define TASK_LIMITED BIT(22) /* a task under some .max_running */
#define TASK_GROUPED (TASK_GROUP | TASK_MEMBER)

/* Some call, other than the one that made it, may have yet to lower the bounds to its deadline. */
#define TASK_MOVED BIT(23)

/* Only its own run ends it. With TASK_GROUP it marks a gate's timer: see groups/gate.c. */
#define TASK_SUSPENDED BIT(24)
/* Resumed, or first asked to stop, since its last run began. If it is suspended, it is due. */
#define TASK_RESUMED BIT(25)
#define TASK_HAS_HISTORY (TASK_EXTRA | TASK_SUSPENDED)

/* Then come the top of its sequence number, and its generation. */
#define TASK_SEQUENCE_SHIFT 26
#define TASK_SEQUENCE (UINT64_C(0x3f) << TASK_SEQUENCE_SHIFT)
#define TASK_GENERATION_SHIFT 32

static inline enum stage stage_of(uint64_t state)
{
	return (enum stage)(state & TASK_STAGE);
}

static inline uint32_t generation_of(uint64_t state)
{
	return (uint32_t)(state >> TASK_GENERATION_SHIFT);
}

static inline chime_id id_from(uint64_t state, uint32_t number)
{
	return (chime_id)generation_of(state) << SLOT_NUMBER_BITS | number;
}

/* Whether the task that @id names is in this state, and so not gone. No negative id is. */
static inline bool state_holds(uint64_t state, chime_id id)
{
	return generation_of(state) == (uint64_t)id >> SLOT_NUMBER_BITS &&
	       stage_of(state) >= STAGE_PREPARING;
}

/* Whether any thread may seize it, to cancel or drop it. */
static inline bool state_is_pending(uint64_t state)
{
	return stage_of(state) == STAGE_PENDING || stage_of(state) == STAGE_WAITING;
}

static inline bool state_is_queued(uint64_t state)
{
	return (state & (TASK_STAGE | TASK_QUEUED)) == (STAGE_PENDING | TASK_QUEUED);
}

/* A pending timer that only the tree of bounds leads to. */
static inline bool state_is_far(uint64_t state)
{
	return (state & (TASK_STAGE | TASK_QUEUED | TASK_IN_HEAP | TASK_DEFERRED)) == STAGE_PENDING;
}

/* Whoever brings a slot to this state gives it back to the slab. */
static inline bool state_is_free(uint64_t state)
{
	return (state & (TASK_STAGE | TASK_LINKS)) == STAGE_GONE;
}

/* Whoever made this change pushes the slot to the inbox. */
static inline bool state_enters_inbox(uint64_t from, uint64_t to)
{
	return to & ~from & TASK_IN_INBOX;
}

struct outcome {
	int32_t result; /* of the last run */
	uint8_t end;	/* enum chime_state */
	bool ran;
};

/* From STAGE_ENDING on, this takes the deadline's place in the slot. */
static inline int64_t outcome_pack(struct outcome outcome)
{
	return (int64_t)outcome.ran << 40 | (int64_t)outcome.end << 32 | (uint32_t)outcome.result;
}

static inline struct outcome outcome_unpack(int64_t packed)
{
	return (struct outcome){ (int32_t)packed, (uint8_t)(packed >> 32), packed >> 40 & 1 };
}

/* ---- The table ---- */

enum transition {
	ON_PUBLISH,
	ON_REUSE,
	ON_REVOKE,
	ON_COMMIT,
	ON_PROMOTE,
	ON_DEFER,
	ON_CLAIM,
	ON_CLAIM_IN_BATCH,
	ON_CLAIM_LONE,
	ON_STEAL,
	ON_START,
	ON_REQUEUE,
	ON_RESET,
	ON_REARM,
	ON_REQUEST_STOP,
	ON_MARK,
	ON_SEIZE,
	ON_FINISH,
	ON_RELEASE,
	ON_UNLINK,
};

/* Sets of stages. */
enum {
	AT_GONE = 1 << STAGE_GONE,
	AT_CACHED = 1 << STAGE_CACHED,
	AT_PREPARING = 1 << STAGE_PREPARING,
	AT_PENDING = 1 << STAGE_PENDING,
	AT_WAITING = 1 << STAGE_WAITING,
	AT_RUNNING = 1 << STAGE_RUNNING,
	AT_ENDING = 1 << STAGE_ENDING,
	AT_ENDED = 1 << STAGE_ENDED,
	AT_LIVE = AT_PREPARING | AT_PENDING | AT_WAITING | AT_RUNNING,
	AT_SAME = 0,
};

static const struct transition_rule {
	unsigned int from, to;
	uint64_t sets, clears; /* the links that it may */
	bool needs_lock;
} transition_rules[] = {
	[ON_PUBLISH] = { AT_GONE, AT_PREPARING | AT_PENDING | AT_WAITING, TASK_IN_QUEUE, 0, false },
	[ON_REUSE] = { AT_CACHED, AT_PENDING | AT_WAITING, TASK_IN_QUEUE, 0, false },
	[ON_REVOKE] = { AT_CACHED, AT_GONE, 0, 0, false },
	[ON_COMMIT] = { AT_PREPARING, AT_PENDING | AT_WAITING | AT_RUNNING | AT_ENDING,
			TASK_IN_QUEUE, 0, false },
	[ON_PROMOTE] = { AT_PENDING, AT_SAME, TASK_IN_HEAP, 0, true },
	[ON_DEFER] = { AT_PENDING, AT_SAME, TASK_DEFERRED, TASK_IN_HEAP, true },
	[ON_CLAIM] = { AT_PENDING, AT_WAITING | AT_RUNNING, 0, TASK_IN_HEAP | TASK_IN_QUEUE, true },
	[ON_CLAIM_IN_BATCH] = { AT_PENDING, AT_RUNNING, 0, TASK_IN_HEAP, false },
	[ON_CLAIM_LONE] = { AT_PENDING, AT_RUNNING, 0, TASK_IN_QUEUE, false },
	[ON_STEAL] = { AT_PENDING, AT_WAITING | AT_RUNNING, TASK_IN_INBOX, TASK_IN_HEAP, false },
	[ON_START] = { AT_WAITING, AT_RUNNING, 0, 0, false },
	[ON_REQUEUE] = { AT_WAITING, AT_PENDING, TASK_IN_QUEUE, 0, false },
	[ON_RESET] = { AT_LIVE, AT_SAME, TASK_IN_INBOX, TASK_IN_HEAP, false },
	[ON_REARM] = { AT_RUNNING, AT_PENDING, 0, 0, false },
	[ON_REQUEST_STOP] = { AT_LIVE, AT_SAME, 0, 0, false },
	[ON_MARK] = { AT_LIVE | AT_ENDING, AT_SAME, 0, 0, false },
	[ON_SEIZE] = { AT_PENDING | AT_WAITING | AT_RUNNING, AT_ENDING, TASK_IN_INBOX, TASK_IN_HEAP,
		       false },
	[ON_FINISH] = { AT_PENDING | AT_RUNNING | AT_ENDING, AT_ENDED | AT_GONE | AT_CACHED,
			TASK_IN_INBOX, TASK_IN_HEAP, false },
	[ON_RELEASE] = { AT_LIVE | AT_ENDING | AT_ENDED, AT_LIVE | AT_ENDING | AT_GONE, 0, 0,
			 false },
	[ON_UNLINK] = { AT_LIVE | AT_ENDING | AT_ENDED | AT_GONE, AT_SAME, 0,
			TASK_IN_QUEUE | TASK_IN_INBOX | TASK_DEFERRED, false },
};

static inline bool transition_is_allowed(enum transition transition, uint64_t from, uint64_t to)
{
	const struct transition_rule *rule = &transition_rules[transition];
	bool is_new_task = transition == ON_PUBLISH || transition == ON_REUSE;

	return rule->from & BIT(stage_of(from)) &&
	       (rule->to == AT_SAME ? stage_of(to) == stage_of(from)
				    : rule->to & BIT(stage_of(to))) &&
	       !(to & ~from & TASK_LINKS & ~rule->sets) &&
	       !(from & ~to & TASK_LINKS & ~rule->clears) &&
	       (is_new_task ? generation_of(to) > generation_of(from)
			    : generation_of(to) == generation_of(from)) &&
	       (!rule->needs_lock || trylock_holds_any());
}
