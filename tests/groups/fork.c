/* SPDX-License-Identifier: MIT */
/* A child of fork() may not use the groups or the settings of an inherited pool. */
#include "groups.h"
#include "support/process.h"

SUITE(fork);

static struct chime_pool *inherited;
static chime_id inherited_group;

static void use_inherited_pool(void)
{
	struct chime_config config;

	ASSERT_EQ(chime_group_open(inherited, NULL), -ECHILD);
	ASSERT_EQ(chime_group_close(inherited, inherited_group), -ECHILD);
	ASSERT_EQ(chime_group_next(inherited, inherited_group, 0), -ECHILD);
	ASSERT_EQ(chime_cancel(inherited, inherited_group), -ECHILD);
	ASSERT_EQ(chime_try_cancel(inherited, inherited_group), -ECHILD);
	ASSERT_EQ(chime_wait_idle(inherited, 0), -ECHILD);
	ASSERT_EQ(chime_prestart(inherited, 1), -ECHILD);
	ASSERT_EQ(chime_set_on_full(inherited, CHIME_FULL_REJECT, 0), -ECHILD);
	ASSERT_EQ(chime_get_config(inherited, &config), -ECHILD);
}

Test(fork, a_child_of_fork_is_refused)
{
	inherited = bare_pool();
	inherited_group = GROUP(inherited, .flags = CHIME_KEEP);
	in_child(use_inherited_pool);
	finish_groups(inherited);
}
