/* SPDX-License-Identifier: MIT */
/*
 * The calls from the core up to groups/, which defines them. The core makes one only for a task
 * whose state word says that it is a member, a group or TASK_WATCHED.
 */
#pragma once

#include "shards/shard.h"
#include "workers/pool.h"

struct ending;
struct held_task;

/* What a change under a group's lock leaves to do after it, however many members it has let go. */
struct wake_list {
	bool queued;	      /* a queued member needs a runner */
	int64_t due;	      /* a timer does by then; or CHIME_FOREVER */
	struct slot *watched; /* with its id, a group whose helpers must hear of them; or NULL */
	chime_id watched_id;
	bool may_keep;	       /* the caller is ending a run, and could run the next member */
	struct slot *asker;    /* is not let go: turn_ask() tells its caller instead */
	struct slot *deferred; /* a member whose .done this thread must now call; or NULL */
};

#define WAKE_LIST_EMPTY ((struct wake_list){ .due = CHIME_FOREVER })

void wake_list_flush(struct chime_pool *pool, const struct wake_list *list);

/* ---- The way in. The group's @id may be stale. ---- */

/* -ENOENT or -ECANCELED if the group takes no more members; or zero. Takes no lock. */
int member_refusal(struct slot *group, chime_id id);

enum prospect {
	PROSPECT_STARTS,
	PROSPECT_LACKS_TURN,
	PROSPECT_GATED,
};

/* That error; or what would become of a queued member that joined now. */
int member_prospect(struct chime_pool *pool, struct slot *group, chime_id id);

/* A group that is being opened; or with no .group, a gate's timer. */
struct opening {
	const struct chime_group *group;
	struct gate *gate; /* or NULL */
};

/* A filled slot that is a member, a group or both. */
struct link {
	struct slot *slot;
	struct slot *group; /* that had .group_id a moment ago; or NULL */
	chime_id group_id;
	const struct opening *opens; /* if it is no task, but this group */
	const struct completion *completion;
	int64_t rank;
	chime_id id; /* that it will have, if it .opens */
	bool is_kept;
	bool asks_to_start; /* at its group's gate: it is queued, with a place or to run here */
	bool asks_now;	    /* for its turn */
	bool runs_here;	    /* so it must have its turn at once */

	bool waits;	/* it has asked, and lacks its turn */
	uint32_t flags; /* for its state word */
	struct wake_list list;
	struct node *lock;
};

/* Sets up its node, and lists it in its group, which then stays locked until member_unlock(). */
int member_link(struct chime_pool *pool, struct link *link);
void member_unlock(struct chime_pool *pool, const struct link *link);

/* For one that is refused after both, and was never published. */
void member_unlink(struct chime_pool *pool, const struct link *link);

/* For a member or a watched task that has left STAGE_PREPARING. */
void member_committed(struct chime_pool *pool, struct slot *slot, chime_id id);

/* ---- Its runs, and its end ---- */

/* Whether any group that it is in has been stopped. It is in this thread's hands. */
bool member_is_stopped(struct slot *member);

/*
 * The same, but it also stops a group whose timeout has passed, and returns why: -ETIMEDOUT or
 * -ECANCELED. Otherwise it returns zero, and lowers *@timeout to the earliest.
 */
int member_should_stop(struct chime_pool *pool, struct slot *member, int64_t *timeout);

/*
 * Makes a member under a limit RUNNING, if it has its turn and no other member's callback is in the
 * way. It was @seen WAITING, after a claim in its shard; or queued, by a batch or a helper that
 * @steals. The caller flushes the @list, which only a WAITING one needs.
 */
bool turn_claim(struct chime_pool *pool, struct slot *member, struct snapshot *seen, bool steals,
		struct wake_list *list);

/* In place of task_rearm(), for such a member. Passes its turn on. */
bool turn_rearm(struct chime_pool *pool, struct slot *member, struct snapshot seen,
		struct snapshot next, struct wake_list *list);

/* Tells the threads that wait to run this task that they may be able to. The @id may be stale. */
void help_notify(struct chime_pool *pool, struct slot *slot, chime_id id);

/*
 * Asked once, by whoever takes a queued member from its shard. True if it waits at a gate, which
 * has counted it as removed and freed its place already, and now will not undo that. Takes the
 * lock.
 */
bool gate_has_removed(struct chime_pool *pool, struct slot *member);

/* Lets a suspended member that has been asked to stop past its group's gate, if it waits there. */
void gate_let_through(struct chime_pool *pool, struct slot *member, chime_id id);

/* Whether it cannot start until some group is no longer paused. The @id may be stale. */
bool gate_is_paused_for(struct slot *member, chime_id id);

/* The rest of end_task(), for a member. */
bool member_end(struct chime_pool *pool, struct held_task *task, const struct ending *ending);

/* ---- A group ---- */

/* For whoever has claimed its timeout, or its gate's timer. */
void group_expire(struct chime_pool *pool, struct slot *group, chime_id id);

/* Does nothing unless the slot has a group with that @id. */
void group_close(struct chime_pool *pool, struct slot *group, chime_id id);
