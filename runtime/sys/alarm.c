/* SPDX-License-Identifier: MIT */
/* syscall() stands in for the C library's wrappers where those are cancellation points. */
#include "sys/alarm.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "sys/cancellation.h"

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

uint64_t alarm_clear(struct alarm *alarm)
{
	uint64_t signals = 0;

	syscall(SYS_read, alarm->event, &signals, sizeof(signals));
	return signals;
}

void alarm_set(struct alarm *alarm, int64_t deadline)
{
	/* To the kernel a time of zero means "never". */
	struct itimerspec setting = {
		.it_value = to_timespec(deadline == CHIME_FOREVER ? 0 : time_max(deadline, 1)),
	};

	timerfd_settime(alarm->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

void alarm_wait(struct alarm *alarm, int64_t limit)
{
	struct timespec left = to_timespec(time_max(limit - clock_read(CLOCK_MONOTONIC), 0));
	struct pollfd both[] = {
		{ .fd = alarm->event, .events = POLLIN },
		{ .fd = alarm->timer, .events = POLLIN },
	};

	syscall(SYS_ppoll, both, 2UL, limit == CHIME_FOREVER ? NULL : &left, NULL, 0UL);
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
