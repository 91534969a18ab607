/* SPDX-License-Identifier: MIT */
#include "sys/fence.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Quick, since liburcu has registered the process as it was loaded. */
bool fence_register(void)
{
	return !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
}

/* A program must not take the call away from a pool: see "What liburcu brings" in the guide. */
void fence_heavy(void)
{
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}
