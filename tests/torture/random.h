/* SPDX-License-Identifier: MIT */
/* Each thread's own random numbers, and the pauses that move races about. */
#ifndef RANDOM_H
#define RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#define PICK(array) ((array)[below(sizeof(array) / sizeof((array)[0]))])

/* Seeds this thread. Others that draw a number are seeded from this seed, in turn. */
void random_seed(unsigned int seed);
int64_t below(int64_t limit);
bool one_in(int odds);

/* Spins, yields or sleeps, briefly. */
void dawdle(void);
void nap(int64_t duration);

/* A runtime built with -DCHIME_CHAOS calls this at its racy points. It dawdles once in @odds. */
void chime_chaos(void);
void chaos_set_odds(int odds);

/* If set, it is called at each of this thread's racy points. */
extern _Thread_local void (*chaos_watcher)(void);

#endif
