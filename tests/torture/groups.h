/* SPDX-License-Identifier: MIT */
/* The rounds that play with groups. Their atomics are relaxed too, for torture.h's reason. */
#ifndef GROUPS_H
#define GROUPS_H

#include "torture.h"

#define MAX_MEMBERS 2048

#define expect(condition, member)                                                                  \
	((condition) ? (void)0 : member_fail(member, __func__, #condition))

/*
 * A task or a group, usually in a group.
 * [fixed] set before it is scheduled   [own] its callbacks write; whoever saw it end reads
 * [turn] the callbacks of all that is inside it, if its limit is 1   [any] any thread
 */
struct member {
	bool is_group;		/* [fixed] */
	struct member *outer;	/* [fixed] or NULL */
	struct chime_task spec; /* [fixed] a group's has the fields that both have */
	enum kind kind;		/* [fixed] */
	int planned;		/* [fixed] the run in which it ends itself */
	int32_t max_running;	/* [fixed] */
	bool has_gate,
		has_max_waiting; /* [fixed] limits on starting, and whether those may refuse */
	bool fails;		 /* [fixed] */
	bool stays_near;	 /* [fixed] no reset makes it FAR_OFF */
	bool has_silent_members; /* [fixed] that have no .done, so that their ends are unknown */

	int runs, end, result; /* [own] .end stays zero if it has no .done */
	bool is_enlisted;      /* [own] */
	bool is_too_late;      /* [own] its group had stopped by the end of its last callback */
	int stops;	       /* [own] and its stop hook, since that was set */
	int shared;	       /* [turn] */

	_Atomic chime_id id;		   /* [any] released once known; an errno if refused */
	_Atomic(struct member *) enlisted; /* [any] its members that have had a callback */
	_Atomic(struct member *) next;	   /* [any] on that list */
	_Atomic(const void *) holder;	   /* [any] the thread that is in a [turn] callback */
	_Atomic int64_t least_timeout;	   /* [any] lowered before the call */
	atomic_int running;		   /* [any] its runs, or those inside it */
	atomic_int dones_begun, dones;	   /* [any] */
	atomic_int nexts;		   /* [any] times that chime_group_next() gave it */
	atomic_bool is_hooked;		   /* [any] whether its stop hook may be called */

	atomic_bool cancel_asked, close_asked, is_reset, is_far, is_released; /* [any] before */
	atomic_bool is_scheduled, is_cancelling, was_cancelled, is_sealed;    /* [any] after */
};

extern struct member members[MAX_MEMBERS];

/* member.c */
__attribute__((noreturn)) void member_fail(const struct member *member, const char *where,
					   const char *what);
void members_clear(void);
int member_total(void);
chime_id member_id(const struct member *member);
struct member *member_add_task(struct member *outer, enum kind kind);
struct member *member_add_group(struct member *outer, int64_t timeout);
struct member *member_recent(bool is_group);
void member_pick_limits(const struct member *group, struct chime_group *limits);
bool member_may_wait_to_start(const struct member *member);
void member_lower_timeout(struct member *group, int64_t delay);
void member_seal(struct member *member);

/* member_callbacks.c */
int member_run(void *arg);
void member_done(void *arg, chime_id id, enum chime_state end, int result);
void member_take_back(void *context, const struct chime_task *task);
void member_worker_start(void *context);
void member_decorate(void *context, chime_id id, struct chime_task *task);

/* group_audit.c */
bool member_may_be_cancelled(const struct member *member);
bool members_may_be_dropped(void);
void group_check_outcome(const struct member *group);
void group_note_next(struct member *group, chime_id id);
void group_audit_results(bool all_were_taken);
void group_audit(const struct chime_stats *stats);

/* group_moves.c */
void group_moves_start(void);
void group_moves_stop(void);
void group_move(bool may_block);
void group_move_fork_and_join(void);
void group_move_shutdown(void);
void member_cancel(struct member *member, bool sync);
void member_check_idle(const struct member *member, int64_t since);

/* group_round.c. The target of every .done_on, or NULL. [main] writes before the threads start. */
extern struct chime_pool *group_home;

#endif
