/* SPDX-License-Identifier: MIT */
/*
 * chime_on_stop(). A hook is on its run's stack, and on the pool's list until it is called. The run
 * lists it and then checks for a request; whoever asks then looks in the list.
 */
#pragma once

#include "workers/callback.h"
#include "workers/pool.h"

/* [lock]: that of the pool's list. */
struct stop_hook {
	struct stop_hook *next, **link; /* [lock] .link is NULL unless it is listed */
	void (*stop)(void *arg);	/* [fixed] */
	void *arg;			/* [fixed] */
	struct in_flight callers;	/* the other threads that are in .stop */
};

/* What a struct callback of a run is part of. The hook is set only with .is_hooked. */
struct run_context {
	struct callback callback;
	struct stop_hook hook;
	int64_t resumes_at; /* only with .suspends */
};

/* These two are for the run's own thread. They wait for a call that another thread is making. */
void stop_hook_set(struct run_context *context, void (*stop)(void *arg), void *arg);
void stop_hook_remove(struct run_context *context);

/* Calls the hook of that task, if it is listed; or with an @id of zero, all of them. */
void stop_hook_call(struct chime_pool *pool, chime_id id);

/* Calls each hook whose run @is_chosen, which is asked with the list's lock held. */
void stop_hook_call_if(struct chime_pool *pool,
		       bool (*is_chosen)(const struct callback *run, void *arg), void *arg);
