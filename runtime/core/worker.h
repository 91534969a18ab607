/* SPDX-License-Identifier: MIT */
/* A worker's life: run tasks, sleep, and retire. */
#ifndef CHIME_CORE_WORKER_H
#define CHIME_CORE_WORKER_H

#include "core/pool.h"

#pragma GCC visibility push(hidden)

void worker_main(struct worker_set *set, struct worker_slot *slot);

#pragma GCC visibility pop

#endif /* CHIME_CORE_WORKER_H */
