/* SPDX-License-Identifier: MIT */
/*
 * A task's .done on another pool, the target: from taking room in its mailbox to making the call.
 *
 * Once the target has stopped, the calls still share its data, so those that begin from then
 * on must not overlap each other. A thread that ends a task cannot wait for the call in progress,
 * which may be waiting for that task. It leaves its call to the thread that is making them, and
 * its pool is not freed until that is done.
 */
#pragma once

#include "workers/pool.h"

/* ---- For the task's own pool ---- */

/* -ESHUTDOWN, -ENOMEM, or -EAGAIN if the target has no worker and cannot start one. */
int done_on_reserve(struct chime_pool *target, struct completion **completion);

/* For a task that is refused, or taken back. */
void done_on_release(struct completion *completion);

/* Before either is handed over: the @group's call is to come after the @member's has returned. */
void done_on_precede(struct completion *member, struct completion *group);

/* In the context of the task's .done. If the target has stopped, it may make calls itself. */
void done_on_hand_over(struct completion *completion, void *arg, chime_id id,
		       struct outcome outcome);

/* ---- For the target ---- */

/* Follows mailbox_take(). */
void done_on_call(struct chime_pool *pool, struct completion *completion);

/* For chime_shutdown_now(): takes no more calls, and makes those that it has. */
void done_on_close(struct chime_pool *pool);

/* Afterwards no other pool's thread touches this one. */
void done_on_await_in_flight(struct chime_pool *pool);
void done_on_destroy(struct chime_pool *pool);
