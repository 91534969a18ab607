/* SPDX-License-Identifier: MIT */
/* The workloads of the C and C++ drivers. Each reports its own figures. */
#ifndef BENCH_WORKLOADS_H
#define BENCH_WORKLOADS_H

#include "measure.h"

/* main.c: these two run the peer's loop meanwhile, if it is single-threaded. */
void idle(int64_t duration);
void await_more(int64_t callbacks);

/* timers.c */
void arm_far(int64_t count);
void churn(int pending, int threads, bool rearm);
void fire(void);
void one_delay(void);
void submit(void);
void late(void);
void mem(void);

/* tasks.c */
void tree(void);
void chain(void);
void strand(void);

/* resume.c */
void resume(int pairs, int loops);

/* loops.c */
void turn(void);
void offload(void);

#endif
