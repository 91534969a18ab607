/* SPDX-License-Identifier: MIT */
/* Starting threads, and numbering the ones that schedule. */
#ifndef CHIME_SYS_THREAD_H
#define CHIME_SYS_THREAD_H

#include <pthread.h>
#include <sys/select.h> /* sigset_t, without all the names that <signal.h> brings */

#include "sys/base.h"

#pragma GCC visibility push(hidden)

/* Numbers up to this one are reused when their threads exit. Higher ones may be shared. */
#define THREAD_NUMBERS 1024U

/* This thread's number; zero until thread_number() is first called. */
extern THREAD_LOCAL uint32_t thread_number_if_any;

uint32_t thread_take_number(void);

/* The lowest number, from 1, that no other live thread had when this one first asked. */
static inline uint32_t thread_number(void)
{
	return likely(thread_number_if_any) ? thread_number_if_any : thread_take_number();
}

/* Every signal but those of faults, for which the program's crash handler must get through. */
void thread_fill_asynchronous(sigset_t *signals);

/*
 * With asynchronous signals blocked. A @stack_size of zero means the default. The program's
 * thread-local data comes on top, unless it is a small part of the default.
 */
int thread_start(pthread_t *thread, size_t stack_size, void *(*body)(void *arg), void *arg);

/* No cancellation point. */
void thread_join(pthread_t thread);

#pragma GCC visibility pop

#endif /* CHIME_SYS_THREAD_H */
