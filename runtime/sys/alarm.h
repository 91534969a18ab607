/* SPDX-License-Identifier: MIT */
/* Two descriptors to poll: one that any thread can signal, and one that is ready at a set time. */
#ifndef CHIME_SYS_ALARM_H
#define CHIME_SYS_ALARM_H

#include "sys/clock.h"

#pragma GCC visibility push(hidden)

struct alarm {
	int event; /* [fixed] an eventfd */
	int timer; /* [fixed] a timerfd */
};

int alarm_open(struct alarm *alarm, clockid_t clock);
void alarm_close(struct alarm *alarm);

void alarm_signal(struct alarm *alarm);

/* Takes the signals that were sent since the last call, and returns how many there were. */
uint64_t alarm_clear(struct alarm *alarm);

/* Also forgets that the last time has passed. */
void alarm_set(struct alarm *alarm, int64_t deadline);

/* Sleeps until either is readable, or until @limit on the monotonic clock. */
void alarm_wait(struct alarm *alarm, int64_t limit);

/* One new descriptor that is readable while either is, or a negative errno. */
int alarm_join(struct alarm *alarm);
void alarm_close_descriptor(int fd);

#pragma GCC visibility pop

#endif /* CHIME_SYS_ALARM_H */
