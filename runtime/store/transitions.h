/* SPDX-License-Identifier: MIT */
/* The table of the transitions in store/task.h. Test builds check every change against it. */
#ifndef CHIME_STORE_TRANSITIONS_H
#define CHIME_STORE_TRANSITIONS_H

#include "store/state.h"
#include "store/trylock.h"

#pragma GCC visibility push(hidden)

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
	ON_RESUME,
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
	[ON_REUSE] = { AT_CACHED, AT_PENDING, TASK_IN_QUEUE, 0, false },
	[ON_REVOKE] = { AT_CACHED, AT_GONE, 0, 0, false },
	[ON_COMMIT] = { AT_PREPARING, AT_PENDING | AT_WAITING | AT_RUNNING | AT_ENDING,
			TASK_IN_QUEUE, 0, false },
	[ON_PROMOTE] = { AT_PENDING, AT_SAME, TASK_IN_HEAP, 0, true },
	[ON_DEFER] = { AT_PENDING, AT_SAME, TASK_DEFERRED, TASK_IN_HEAP, true },
	[ON_CLAIM] = { AT_PENDING, AT_WAITING | AT_RUNNING, 0, TASK_IN_HEAP | TASK_IN_QUEUE, true },
	[ON_CLAIM_IN_BATCH] = { AT_PENDING, AT_RUNNING, 0, 0, false },
	[ON_CLAIM_LONE] = { AT_PENDING, AT_RUNNING, 0, TASK_IN_QUEUE, false },
	[ON_STEAL] = { AT_PENDING, AT_WAITING | AT_RUNNING, TASK_IN_INBOX, TASK_IN_HEAP, false },
	[ON_START] = { AT_WAITING, AT_RUNNING, 0, 0, false },
	[ON_RESUME] = { AT_WAITING, AT_PENDING, TASK_IN_QUEUE, 0, false },
	[ON_RESET] = { AT_LIVE, AT_SAME, TASK_IN_INBOX, TASK_IN_HEAP, false },
	[ON_REARM] = { AT_RUNNING, AT_PENDING, 0, 0, false },
	[ON_REQUEST_STOP] = { AT_PREPARING | AT_PENDING | AT_RUNNING, AT_SAME, 0, 0, false },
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

#pragma GCC visibility pop

#endif /* CHIME_STORE_TRANSITIONS_H */
