/* SPDX-License-Identifier: MIT */
/*
 * Variables in place of the runtime's constants, so that one build of it can be tested at several
 * settings. The build forces this header on the runtime, and defines the constant as the variable.
 * Change them only while there is no pool. They are weak, so that no other file need define them.
 */
#ifndef KNOBS_H
#define KNOBS_H

/* More chunks than a pool can have. */
#define NO_LATCHES (1UL << 15)

/* CHIME_UNLATCHED_CHUNKS. At zero, the smallest pool has latches. */
__attribute__((weak)) unsigned long unlatched_chunks = NO_LATCHES;

/* CHIME_GENERATION_BITS. */
__attribute__((weak)) unsigned int generation_bits = 32;

#endif
