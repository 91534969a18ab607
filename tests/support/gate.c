/* SPDX-License-Identifier: MIT */
#include "support.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

void gate_pass(struct gate *gate)
{
	gate->arrived++;
	while (!gate->open)
		syscall(SYS_futex, &gate->open, FUTEX_WAIT_PRIVATE, 0, NULL);
}

void gate_open(struct gate *gate)
{
	gate->open = 1;
	syscall(SYS_futex, &gate->open, FUTEX_WAKE_PRIVATE, INT_MAX);
}

int gate_task(void *arg)
{
	gate_pass(arg);
	return 0;
}

int busy_gate_task(void *arg)
{
	struct gate *gate = arg;

	gate->arrived++;
	while (!gate->open)
		sched_yield();
	return 0;
}

void occupy_workers(struct chime_pool *pool, struct gate *gate, int count)
{
	const int before = gate->arrived;

	for (int i = 1; i <= count; i++) {
		accepted(chime_submit(pool, gate_task, gate));
		EVENTUALLY(gate->arrived == before + i);
	}
}
