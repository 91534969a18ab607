/* SPDX-License-Identifier: MIT */
/*
 * Groups are a layer above the core, which calls up to them only through this table, and only for
 * a task whose state word asks for it. groups/group.c fills it in, and says where each is
 * described.
 */
#ifndef CHIME_TASKS_MEMBERS_H
#define CHIME_TASKS_MEMBERS_H

#include "shards/shard.h"

#pragma GCC visibility push(hidden)

struct ending;
struct held_task;
struct run;
struct submission;

struct group_ops {
	/* A member's way in, on a pool with limits or hooks. */
	bool (*must_wait)(struct slot *group, chime_id id);
	int (*join)(struct chime_pool *pool, struct submission *submission,
		    const struct chime_task *task, bool runs_here);
	void (*unjoin)(struct chime_pool *pool, const struct submission *submission);
	void (*committed)(struct chime_pool *pool, struct slot *slot, chime_id id);

	/* Its runs, and its end. */
	bool (*is_cancelled)(struct slot *member);
	bool (*start)(struct chime_pool *pool, struct claim *claim);
	bool (*claim_in_batch)(struct chime_pool *pool, struct slot *slot, uint64_t *seen);
	bool (*rearm)(struct run *run, struct snapshot seen, int64_t deadline, int64_t due);
	void (*notify)(struct chime_pool *pool, struct slot *slot, chime_id id);
	bool (*end)(struct chime_pool *pool, struct held_task *task, struct ending ending);

	/* A group's timeout, and a shutdown. */
	void (*expire)(struct chime_pool *pool, struct slot *group, chime_id id);
	void (*close)(struct chime_pool *pool, struct slot *group, chime_id id);
};

/* What the core calls in this layer. */

extern const struct group_ops group_ops;

#pragma GCC visibility pop

#endif /* CHIME_TASKS_MEMBERS_H */
