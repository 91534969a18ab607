/* SPDX-License-Identifier: MIT */
/* The calls within this layer, and from api/. See also tasks/members.h. */
#pragma once

#include "groups/node.h"
#include "tasks/members.h"
#include "workers/wake.h"

/* ---- groups/waiters.c ---- */

/* A heap of members, by rank and then in order. Adding is O(1); removing, O(log n) amortised. */
void waiters_add(struct chime_pool *pool, slot_ref *first, struct slot *member);
void waiters_remove(struct chime_pool *pool, slot_ref *first, struct slot *member);

/* ---- groups/limit.c. With the lock, unless it says otherwise. ---- */

/* Whether a new member of @group would have its turn at once. */
bool turn_is_available(struct slot *group);

/* For a bounded pool, where a queued member that lacks its turn takes up some of the capacity. */
void member_set_lacks_turn(struct chime_pool *pool, struct slot *member, bool lacks);

/* For a task that has started, and not yet asked. True if it has its turn; else it waits. */
bool turn_ask(struct chime_pool *pool, struct slot *member, struct node *lock,
	      struct wake_list *list);

/* Takes the turn, and becomes the holder, only if that needs no waiting. */
bool turn_take_at_once(struct chime_pool *pool, struct slot *member, struct node *lock);

/* For a task that is WAITING and has not asked yet: asks at its gate, and then for its turn. */
void turn_seek(struct chime_pool *pool, struct slot *member, struct node *lock,
	       struct wake_list *list);

/* For one that has its turn. Gives it back to its shard, if it is waiting. */
void turn_let_go(struct chime_pool *pool, struct slot *member, struct wake_list *list);

/* For a task: gives up its turn, or its place among the waiters. */
void turn_give_up(struct chime_pool *pool, struct slot *member, struct wake_list *list);

/* Takes the lock to do that, for one that is dropped: its callback may wait for those behind it. */
void turn_forfeit(struct chime_pool *pool, struct slot *member);

/* turn_give_up() for any member of a limited group, which also stops being the holder. */
void turn_leave(struct chime_pool *pool, struct slot *member, uint64_t state,
		struct wake_list *list);

/* The outermost serial group that @member is in, or NULL. */
struct slot *turn_serial_group(struct slot *member);

/* Whether @callback, or one outside it, is for that group's holder. */
bool turn_is_held_by(struct chime_pool *pool, struct slot *serial, const struct callback *callback);

/* Makes @member the holder, if there is none. Returns whether this thread may call its .done. */
bool turn_try_hold(struct chime_pool *pool, struct slot *serial, struct slot *member);

/* After that has failed: leaves its .done to the holder's thread. */
void turn_defer(struct chime_pool *pool, struct slot *serial, struct slot *member);

/* ---- For a task that waits for the @awaited task or group. These take the lock. ---- */

/* A member that has its turn and no runner, under a limit that holds @awaited back; or NULL. */
struct slot *turn_find_ahead(struct chime_pool *pool, struct slot *awaited, chime_id id,
			     chime_id *found);

enum loan {
	LOAN_NONE,
	LOAN_STARTED, /* the *@borrower is RUNNING, as *@seen, and the lender must run it */
	LOAN_LET_GO,  /* @awaited has the turn, and will get a runner */
	LOAN_REFUSED, /* one needs the turn, and the lender cannot run it */
};

/* Lends the turn of the running member @lender to a member that @awaited needs. */
enum loan turn_lend(struct chime_pool *pool, struct slot *lender, bool can_run,
		    struct slot *awaited, chime_id id, struct held_task *borrower,
		    struct snapshot *seen);

/* For take_back: the task that is first in the line that this one waits in; or else this one. */
struct slot *turn_first_waiter(struct chime_pool *pool, struct slot *member, chime_id id);

/* ---- groups/gate.c ---- */

/* For a group with these @limits, which may be none. -ENOMEM, or as from submit(). */
int gate_make(struct chime_pool *pool, const struct chime_group *limits, struct gate **gate);
void gate_free(struct chime_pool *pool, struct gate *gate);

int gate_set_limits(struct chime_pool *pool, struct slot *group, chime_id id,
		    const struct chime_group *limits);
void gate_read(struct slot *group, chime_id id, struct chime_status *status);

/* For whoever has claimed a gate's @timer. */
void gate_expire(struct chime_pool *pool, struct slot *timer, chime_id id);

/* The outermost group whose gate that member, or a group that it is in, waits at; or NULL. */
struct slot *gate_holding_back(struct slot *member, chime_id id, chime_id *group_id);

/* Whether it waits for the .max_active of a group whose active member this thread is running. */
bool gate_would_deadlock(struct chime_pool *pool, struct slot *member, chime_id id);

/* The rest need the lock. */

/* For a group that is being opened, in a slot that will have this @id. */
void gate_attach(struct slot *group, chime_id id, struct gate *gate);

/* Whether a member that asked now would start at once: zero if not, -EAGAIN if it may not wait. */
int gate_prospect(struct chime_pool *pool, struct slot *group);

/*
 * For a member of a group with a gate, in this @state. Returns whether it has started; if not, it
 * waits, and *@due comes down to when the gate needs a runner.
 */
bool gate_ask(struct chime_pool *pool, struct slot *member, uint64_t state, struct node *lock,
	      int64_t *due);

/* In a stopping pool, for a gate at which a task waits. Sends inner groups to the back. */
struct slot *gate_first_task(struct chime_pool *pool, struct slot *group, struct node *lock);

/* For a member that waits at the gate, and no longer is to. */
void gate_withdraw(struct chime_pool *pool, struct slot *member);

/* For a member with MARK_STARTED, as it leaves its group. */
void gate_leave(struct chime_pool *pool, struct slot *member, struct wake_list *list);

/* ---- groups/end.c ---- */

/* With the group's lock: task_rearm_group(), which takes the timer from @before to @after. */
void group_rearm(struct slot *timer, int64_t deadline, uint64_t stop, uint64_t *before,
		 struct snapshot *after);

/* For the thread that has just made this member the holder. */
void member_end_deferred(struct chime_pool *pool, struct slot *member);

/* chime_try_cancel() for a task under a limit. */
int member_try_cancel(struct chime_pool *pool, struct slot *member, chime_id id);

/* Releases the @lock, and ends the group if it is closed and empty. */
void group_unlock_and_end(struct chime_pool *pool, struct slot *group, struct node *lock);

/* For a pool that is stopping: if the slot has a group, takes its timeout out of the heap. */
void group_disarm(struct chime_pool *pool, struct slot *slot);

/* The first kept member to have ended; -ENOENT if none is left; or zero, and a signal follows. */
chime_id group_take_ended(struct chime_pool *pool, struct slot *group, chime_id id);

/* Comes before the state word loses TASK_KEEP. Fails if the group has been released already. */
bool group_release(struct chime_pool *pool, struct slot *group, chime_id id);

/* In place of task_release(). */
bool member_release(struct chime_pool *pool, struct slot *member, chime_id id, uint64_t *state);

/* ---- groups/stop.c ---- */

/* chime_cancel(), for any task or group. */
int cancel_task_or_group(struct chime_pool *pool, struct slot *slot, chime_id id);

/* With the lock, as a member in this @state ends. Returns whether the caller must sweep. */
bool group_note_outcome(struct chime_pool *pool, struct slot *group, uint64_t state,
			struct outcome outcome);

/* With the lock. Stops the group if its own timeout has passed. */
void group_check_timeout(struct chime_pool *pool, struct slot *group);

/* With the lock, as the group ends. */
struct outcome group_outcome(struct chime_pool *pool, struct slot *group);

/* For whoever has set GROUP_SWEEPING. Several threads may share a sweep. */
void group_sweep(struct chime_pool *pool, struct slot *group, chime_id id);

/* ---- groups/wait.c ---- */

struct wait {
	struct blocking blocking; /* the pool, the call, and the id of the task or group */
	struct slot *slot;
	bool (*is_over)(void *arg); /* asked after each signal on its channel */
	void *arg;
	bool has_cancelled; /* the task, so any thread may run it in a pool with no workers */
	/* It waits for any one member, so must not be inside a slow one when another ends. */
	bool wants_first;
};

/* Returns zero, -ETIMEDOUT, -EDEADLK or -ECHILD. */
int wait_for(const struct wait *wait, int64_t timeout);

/* Before this thread sleeps: it may be holding up a shutdown's purge, or a group's sweep. */
void wait_excuse_purges(void);

/* Whether a sweep has yet to come to it. */
bool wait_is_unswept(const struct wait *wait);

/* All that is left of it is to be stopped, so running it calls nothing that was to run later. */
bool wait_is_for_stopped(const struct wait *wait);

/* Whether the last chime_run() was another thread's. */
static inline bool loop_is_elsewhere(struct chime_pool *pool)
{
	void *loop = atomic_load_explicit(&pool->loop.thread, memory_order_relaxed);

	return loop && loop != &callback_innermost;
}

/* Returns false at @until. */
bool wait_for_termination(struct chime_pool *pool, int64_t until);

/* Whether it cannot end before this thread has returned from the callbacks that it is in. */
bool wait_would_deadlock(struct chime_pool *pool, struct slot *slot, chime_id id);

/* Whether this thread is in a callback of one of that group's members, or of their members. */
bool is_in_member_of(struct chime_pool *pool, struct slot *group, chime_id id);

/* ---- groups/help.c ---- */

/* wait_for(), for one of the pool's runners, which has this @record. */
int help(const struct wait *wait, struct runner_record *record);

/*
 * For any other thread: runs what the @wait needs until nothing is ready, or with no .slot, every
 * suspended task that has been stopped. Unless it @may_run, it only drops what a purge has left.
 * Returns when to come again, on the pool's clock.
 */
int64_t help_from_outside(const struct wait *wait, bool may_run);

/* Whether this thread is helping in a wait, for something that does not include this @group. */
bool wait_excludes(struct chime_pool *pool, struct slot *group);

/* With the lock: help_notify() as far as that lock goes. The rest is left on the @list. */
void help_notify_locked(struct chime_pool *pool, struct slot *member, struct wake_list *list);

static inline bool help_has_seen(struct slot *group, struct slot *member)
{
	return !(group_flags(group) & GROUP_PARITY) == !(node_of(member)->marks & MARK_PARITY);
}

/* With the lock. Puts a member on the group's list, where helpers have yet to look. */
ALWAYS_INLINE void help_list_new(struct chime_pool *pool, struct slot *group, struct slot *member)
{
	struct node *outer = node_of(group), *node = node_of(member);
	slot_ref *first = &outer->as_group.members;
	bool goes_first = unlikely(task_state(group) & TASK_WATCHED) && *first &&
			  help_has_seen(group, list_last(pool, *first));

	node->marks = (node->marks & ~MARK_PARITY) |
		      (atomic_load(&outer->flags) & GROUP_PARITY ? 0 : MARK_PARITY);
	if (goes_first)
		list_prepend(pool, first, member);
	else
		list_append(pool, first, member);
}
