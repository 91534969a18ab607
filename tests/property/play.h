/* SPDX-License-Identifier: MIT */
/* Plays a script of calls on a real pool and on the model, and aborts where they differ. */
#ifndef PLAY_H
#define PLAY_H

#include <stddef.h>
#include <stdint.h>

/* Returns how many runs it checked, or -EOPNOTSUPP if $CHIME_BACKEND cannot be had. */
int play(const uint8_t *script, size_t size);

#endif
