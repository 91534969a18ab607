/* SPDX-License-Identifier: MIT */
/* Holding another thread at one of its racy points (stalls.c). */
#ifndef STALLS_H
#define STALLS_H

#include "behaviour/behaviour.h"

/* The slot that brings an inbox to this length has its producer take the lock, to drain it. */
#define INBOX_LIMIT 64

/* Holds the other thread that comes to the @point-th racy point from now. */
void stall_at(int point);

/* Returns once a thread is held, or all have come to rest short of the point. */
void await_stall(void);

/* Lets the others do what they can without the held thread first. */
void resume(void);

/* The same steps for a call on a new thread. The second returns its result. */
void start_stalled(struct call *call, int point);
int64_t finish_stalled(struct call *call);

/* As start_stalled(), but only the points of the call's own thread count. */
void start_stalled_alone(struct call *call, int point);

/* Has the other threads call @watcher at each of their points from now on, or nothing if NULL. */
void watch_points(void (*watcher)(void));

/* Plays @scene for point 1, 2 and so on, until one holds no thread. */
void at_each_point(void (*scene)(int point));

#define STALL_TEST(suite, name)                                                                    \
	static void name(int point);                                                               \
	Test(suite, name)                                                                          \
	{                                                                                          \
		at_each_point(name);                                                               \
	}                                                                                          \
	static void name(int point)

#endif
