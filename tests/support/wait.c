/* SPDX-License-Identifier: MIT */
#include "support.h"

#include <time.h>

int64_t real_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * CHIME_SEC + now.tv_nsec;
}

void pause_for(int64_t duration)
{
	struct timespec left = { duration / CHIME_SEC, duration % CHIME_SEC };

	while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
		continue;
}

void linger(void)
{
	pause_for(20 * CHIME_MS);
}

void keep_waiting(int64_t since, const char *text, const char *file, int line)
{
	const int64_t waited = real_now() - since;

	if (waited > PATIENCE)
		cr_assert_fail("%s:%d: never came true: %s", file, line, text);
	pause_for(waited < 5 * CHIME_MS ? 10 * CHIME_US : CHIME_MS);
}

pthread_t start_thread(void *(*body)(void *), void *arg)
{
	pthread_t thread;

	ASSERT_EQ(pthread_create(&thread, NULL, body, arg), 0);
	return thread;
}

void join_thread(pthread_t thread)
{
	ASSERT_EQ(pthread_join(thread, NULL), 0);
}
