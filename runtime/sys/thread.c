/* SPDX-License-Identifier: MIT */
#include "sys/thread.h"

#include <signal.h>

THREAD_LOCAL uint32_t thread_number_if_any;

/* [any] A bit for each number in use. It hands what a number owns from one thread to the next. */
static _Atomic uint64_t taken[THREAD_NUMBERS / 64];
static _Atomic uint32_t overflow; /* [any] spreads the threads that get no number of their own */

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t exit_key; /* written under once */
static bool has_exit_key;      /* written under once */

static void give_number_back(void *unused)
{
	uint32_t bit = thread_number_if_any - 1;

	(void)unused;
	thread_number_if_any = 0;
	atomic_fetch_and(&taken[bit / 64], ~BIT(bit % 64));
}

static void make_exit_key(void)
{
	has_exit_key = !pthread_key_create(&exit_key, give_number_back);
}

uint32_t thread_take_number(void)
{
	uint32_t number = (uint32_t)(bitmap_take_lowest(taken, THREAD_NUMBERS / 64) + 1);

	pthread_once(&once, make_exit_key);
	if (!number)
		number = THREAD_NUMBERS + 1 + atomic_fetch_add(&overflow, 1) % THREAD_NUMBERS;
	else if (has_exit_key) /* If this fails, the number is merely never reused. */
		pthread_setspecific(exit_key, taken);
	thread_number_if_any = number;
	return number;
}

/* A fault's signal must get through, or the program's crash handler would be skipped. */
static void fill_asynchronous(sigset_t *signals)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };

	sigfillset(signals);
	for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
		sigdelset(signals, faults[i]);
}

int thread_start(pthread_t *thread, size_t stack_size, void *(*body)(void *arg), void *arg)
{
	sigset_t blocked, before;
	pthread_attr_t attributes;
	int err = pthread_attr_init(&attributes);

	if (err)
		return -err;
	if (stack_size)
		err = pthread_attr_setstacksize(&attributes, stack_size);
	if (!err) {
		fill_asynchronous(&blocked);
		pthread_sigmask(SIG_SETMASK, &blocked, &before);
		err = pthread_create(thread, &attributes, body, arg);
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	}
	pthread_attr_destroy(&attributes);
	return -err;
}
