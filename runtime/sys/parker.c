/* SPDX-License-Identifier: MIT */
/* See parker.h. syscall() stands in for the C library's wrappers that are cancellation points. */
#include "sys/parker.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "sys/futex.h"
#include "sys/ring.h"
#include "sys/thread.h"

/* ---- Alarms ---- */

/* Through the C library, as it was opened, or ThreadSanitizer would think it still open. */
void alarm_close_descriptor(int fd)
{
	cancellation_hold();
	close(fd);
	cancellation_release();
}

static int close_after_failure(int fd)
{
	int err = -errno;

	alarm_close_descriptor(fd);
	return err;
}

int alarm_open(struct alarm *alarm, clockid_t clock)
{
	alarm->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (alarm->event < 0)
		return -errno;
	alarm->timer = timerfd_create(clock, TFD_CLOEXEC | TFD_NONBLOCK);
	return alarm->timer < 0 ? close_after_failure(alarm->event) : 0;
}

void alarm_close(struct alarm *alarm)
{
	alarm_close_descriptor(alarm->event);
	alarm_close_descriptor(alarm->timer);
}

void alarm_signal(struct alarm *alarm)
{
	const uint64_t one = 1;

	syscall(SYS_write, alarm->event, &one, sizeof(one));
}

static bool read_signals(struct alarm *alarm, uint64_t *signals)
{
	return syscall(SYS_read, alarm->event, signals, sizeof(*signals)) > 0 || errno == EAGAIN;
}

uint64_t alarm_clear(struct alarm *alarm)
{
	uint64_t signals = 0;

	read_signals(alarm, &signals);
	return signals;
}

bool alarm_set(struct alarm *alarm, int64_t deadline)
{
	/* To the kernel a time of zero means "never". */
	struct itimerspec setting = {
		.it_value = to_timespec(deadline == CHIME_FOREVER ? 0 : time_max(deadline, 1)),
	};

	return !timerfd_settime(alarm->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

/* Sleeps until either descriptor is readable, but not past @until. Returns false if it cannot. */
static bool alarm_wait(struct alarm *alarm, int64_t until)
{
	struct timespec left = to_timespec(time_max(until - clock_read(CLOCK_MONOTONIC), 0));
	struct pollfd both[] = {
		{ .fd = alarm->event, .events = POLLIN },
		{ .fd = alarm->timer, .events = POLLIN },
	};

	/* After a failure, a poll that does not sleep tells a signal from a refusal. */
	return syscall(SYS_ppoll, both, 2UL, until == CHIME_FOREVER ? NULL : &left, NULL, 0UL) >=
		       0 ||
	       syscall(SYS_ppoll, both, 2UL, &(struct timespec){ 0 }, NULL, 0UL) >= 0;
}

int alarm_join(struct alarm *alarm)
{
	struct epoll_event readable = { .events = EPOLLIN };
	int fd = epoll_create1(EPOLL_CLOEXEC);

	if (fd < 0)
		return -errno;
	if (epoll_ctl(fd, EPOLL_CTL_ADD, alarm->event, &readable) ||
	    epoll_ctl(fd, EPOLL_CTL_ADD, alarm->timer, &readable))
		return close_after_failure(fd);
	return fd;
}

/* ---- Parkers ---- */

/* NULL if all are taken, or if there is no descriptor to be had. */
static struct parker_alarm *take_alarm(struct parker_alarms *alarms, clockid_t clock)
{
	for (int i = 0; i < PARKER_ALARMS; i++) {
		struct parker_alarm *shared = &alarms->all[i];

		if (atomic_exchange(&shared->is_taken, true))
			continue;
		shared->is_open = shared->is_open || !alarm_open(&shared->alarm, clock);
		if (shared->is_open)
			return shared;
		atomic_store(&shared->is_taken, false);
	}
	return NULL;
}

/*
 * A futex cannot follow a suspend, nor watch two clocks at once. A timerfd can. A slow waker may
 * signal an alarm that has passed to another sleeper, who then wakes for no reason. Returns false
 * if any call is refused, as a sandbox may start to do at any time: the caller must not spin.
 */
static bool wait_on_alarm(struct parker *parker, uint32_t seen, clockid_t clock, int64_t deadline,
			  int64_t until)
{
	struct parker_alarm *shared = take_alarm(parker->alarms, clock);
	bool works;

	if (!shared)
		return false;
	works = read_signals(&shared->alarm, &(uint64_t){ 0 }) &&
		alarm_set(&shared->alarm, deadline);
	/* Pairs with parker_wake(): it sees the alarm, or we see the new word. */
	atomic_store(&parker->alarm, &shared->alarm);
	if (works && atomic_load(&parker->word) == seen)
		works = alarm_wait(&shared->alarm, until);
	atomic_store(&parker->alarm, NULL);
	atomic_store(&shared->is_taken, false);
	return works;
}

static bool wait_in_ring(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
			 int64_t deadline, int64_t until)
{
	if (deadline == CHIME_FOREVER)
		return ring_wait(ring, &parker->word, seen, CLOCK_MONOTONIC, until);
	/* If the clock steps back, @until is overslept. That only lengthens a keep-alive. */
	deadline = time_min(deadline, time_convert(until, CLOCK_MONOTONIC, clock));
	return ring_wait(ring, &parker->word, seen, clock, deadline);
}

void parker_wait(struct parker *parker, struct ring *ring, uint32_t seen, clockid_t clock,
		 int64_t deadline, int64_t until)
{
	if (ring && wait_in_ring(parker, ring, seen, clock, deadline, until))
		return;
	if (clock != CLOCK_MONOTONIC && deadline != CHIME_FOREVER &&
	    wait_on_alarm(parker, seen, clock, deadline, until))
		return;
	futex_wait(&parker->word, seen,
		   time_min(until, time_convert(deadline, clock, CLOCK_MONOTONIC)));
}

void parker_wake(struct parker *parker)
{
	/* Pairs with wait_on_alarm(). */
	struct alarm *alarm = atomic_load(&parker->alarm);

	/* Wake all: a ring leaves its wait in place, so an earlier worker's may be there too. */
	futex_wake(&parker->word, INT_MAX);
	if (alarm)
		alarm_signal(alarm);
}

void parker_alarms_close(struct parker_alarms *alarms)
{
	for (int i = 0; i < PARKER_ALARMS; i++)
		if (alarms->all[i].is_open)
			alarm_close(&alarms->all[i].alarm);
}
