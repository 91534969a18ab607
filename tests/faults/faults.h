/* SPDX-License-Identifier: MIT */
/* Fault injection: the runtime's requests to the system are counted, and made to fail in turn. */
#ifndef FAULTS_H
#define FAULTS_H

#include "support/process.h"

/* ---- Deciding what fails (injector.c) ------------------------------------ */

/*
 * Plays @scenario in a child with its first request failing, then with its second, and so on to
 * its last. Then again, with all requests from that one on failing. Each time it asserts that the
 * scenario left nothing behind.
 */
void fail_each_request(void (*scenario)(void));

/* After a failed test, prints which request it had made to fail. */
void name_the_fault(void);

/* For the wrappers: counts a request for @name, and if that must fail sets errno to @error. */
bool must_fail(const char *name, int error);

/* Whether a request has failed: until then no call has an excuse. */
bool fault_has_struck(void);

/* How many there have been, while faults were on. */
int count_requests(void);

/* From now on every request succeeds. */
void stop_faults(void);

/* ---- What the runtime holds (wrappers.c) --------------------------------- */

/* The test's own mappings come before this. */
void start_accounts(void);
void assert_all_is_returned(void);

#endif
