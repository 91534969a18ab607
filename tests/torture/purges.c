/* SPDX-License-Identifier: MIT */
/*
 * A group's cancel or a shutdown ends tasks whose callbacks wait for later ones. No wait is for an
 * earlier task, so there is no cycle but through the thread that has yet to reach the later one.
 */
#include "scene.h"

#define MAX_LINKS 12

/* [fixed] once the chain is made, but for .dones, which is [any] */
static struct link {
	chime_id task, group; /* both kept; the group has only that task, and may be zero */
	bool is_waiter;	      /* it runs before the end, and waits there */
	bool waits_at_end;
	atomic_int dones;
} links[MAX_LINKS];
static int link_count; /* [fixed] likewise */
static chime_id root;  /* [fixed] likewise */

static int wait_for_later(void *arg)
{
	const int64_t next = (struct link *)arg - links + 1;
	struct link *later;

	if (next == link_count)
		return 0;
	later = &links[next + below(link_count - next)];
	check(chime_wait(this_round.pool, later->group && one_in(2) ? later->group : later->task,
			 CHIME_FOREVER, NULL) >= CHIME_COMPLETED,
	      NULL);
	check_equal(peek(later->dones), 1, NULL);
	return 0;
}

static void end_link(void *arg, chime_id id, enum chime_state end, int result)
{
	struct link *link = arg;

	(void)id;
	(void)end;
	check_equal(result, 0, NULL);
	if (link->waits_at_end)
		wait_for_later(link);
	check_equal(bump(link->dones), 0, NULL);
}

/* Any waiter may run a stopped task that is suspended, so those wait for nothing themselves. */
static void add_link(struct link *link, bool has_waiters, bool has_suspended)
{
	const bool is_suspended = has_suspended && one_in(4);

	link->is_waiter = has_waiters && !is_suspended && one_in(3);
	link->waits_at_end = !is_suspended && one_in(2);
	poke(link->dones, 0);
	link->group = one_in(2) ? OPEN_GROUP(.group = root, .flags = CHIME_KEEP,
					     .max_running = (int32_t)below(3))
				: 0;
	link->task = SCHEDULE(link->is_waiter ? wait_for_later : do_nothing, link, end_link,
			      CHIME_FOREVER, .group = link->group ? link->group : root,
			      .flags = CHIME_KEEP | (is_suspended ? CHIME_SUSPENDED : 0));
}

/* Without waiting in chime, which would run stopped tasks, and so could hide a hang. */
static void await_chain(void)
{
	for (int i = 0; i < link_count; i++)
		while (!peek(links[i].dones))
			nap(20 * CHIME_US);
}

static void make_chain(bool has_waiters, bool has_suspended)
{
	link_count = 2 + (int)below(MAX_LINKS - 1);
	root = OPEN_GROUP(.flags = CHIME_KEEP);
	for (int i = 0; i < link_count; i++)
		add_link(&links[i], has_waiters, has_suspended);
	for (int i = 0; i < link_count; i++)
		if (links[i].is_waiter)
			check_equal(chime_reset(this_round.pool, links[i].task, 0), 0, NULL);
	nap(below(200 * CHIME_US));
}

static int cancel_root(void *unused)
{
	(void)unused;
	chime_cancel(this_round.pool, root);
	return 0;
}

/* Waiters can fill a pool that has a size, and the canceller cannot run a task in their place. */
static void cancel_chain(void)
{
	const bool has_waiters = !one_in(4);

	make_chain(has_waiters, pool_grows() || !has_waiters);
	if (pool_grows() && one_in(2))
		SCHEDULE(.run = cancel_root);
	else
		cancel_root(NULL);
	await_chain();
	check_equal(await_and_release(root, NULL), CHIME_CANCELLED, NULL);
}

/* Nor can a graceful shutdown. */
static void shut_chain_down(void)
{
	const bool is_graceful = one_in(2);

	make_chain(pool_grows() || !is_graceful, true);
	poke(this_round.shut, true);
	if (is_graceful)
		check_equal(chime_shutdown(this_round.pool, 0), 0, NULL);
	else
		check(chime_shutdown_now(this_round.pool, NULL, NULL) >= 0, NULL);
	await_chain();
}

int64_t purges_play(void)
{
	for (int64_t left = below(4); left > 0; left--)
		scene_play("a cancel ends tasks that wait for later ones", cancel_chain, 1);
	scene_play("a shutdown ends tasks that wait for later ones", shut_chain_down, 1);
	return scene_end_round();
}
