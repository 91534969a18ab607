/* SPDX-License-Identifier: MIT */
#include "host.h"

void load_filter(scmp_filter_ctx filter)
{
	const int err = seccomp_load(filter);

	seccomp_release(filter);
	if (err)
		skip_without("seccomp filters");
}

void filter_one_call(const char *name, uint32_t action)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	ASSERT_EQ(seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0), 0);
	load_filter(filter);
}
