/* SPDX-License-Identifier: MIT */
/*
 * A variable in place of one of the runtime's constants, so that one build can be tested at several
 * settings. The build forces this header on the runtime, and defines the constant as the variable.
 * Change it only while there is no pool. It is weak, so that no other file need define it.
 */
#ifndef KNOBS_H
#define KNOBS_H

/* CHIME_GENERATION_BITS. */
__attribute__((weak)) unsigned int generation_bits = 32;

#endif
