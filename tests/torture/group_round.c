/* SPDX-License-Identifier: MIT */
/* A round of groups: a storm, and then they are closed, or shut down or destroyed in another. */
#include "groups.h"

#define MAX_CALLERS 6
#define MOVES_A_STORM 400

struct chime_pool *group_home;

void groups_adapt_config(struct chime_config *config)
{
	config->decorate = one_in(4) ? member_decorate : NULL;
	config->before_run = NULL;
	config->after_run = NULL;
	config->worker_start = member_worker_start;
	config->worker_stop = config->terminated = NULL;
	config->block_timeout = 100 * CHIME_US;
	config->flags |= one_in(4) ? CHIME_MEASURE : 0;
}

static void *call_at_random(void *moves)
{
	for (int left = *(int *)moves; left > 0; left--) {
		if (one_in(8))
			dawdle();
		group_move(true);
	}
	return NULL;
}

static void storm(void)
{
	int count = 1 + (int)below(MAX_CALLERS), moves = 1 + (int)below(MOVES_A_STORM / count);
	pthread_t callers[MAX_CALLERS];

	group_moves_start();
	for (int i = 0; i < count; i++)
		callers[i] = spawn(call_at_random, &moves);
	for (int i = 0; i < count; i++)
		join(callers[i]);
	group_moves_stop();
}

/* ---- Settling ------------------------------------------------------------ */

/* The first from @member on that was not refused, or NULL. */
static struct member *accepted(struct member *member)
{
	for (; member < members + member_total(); member++)
		if (member_id(member) > 0)
			return member;
	return NULL;
}

static void await_idleness(void)
{
	int64_t since = chime_now(this_round.pool);

	check_equal(chime_wait_idle(this_round.pool, CHIME_FOREVER), 0, NULL);
	for (struct member *member = accepted(members); member; member = accepted(member + 1))
		member_check_idle(member, since);
}

/* The others must end by themselves, so a turn that was lost shows as a hang. */
static void cancel_far_tasks(void)
{
	for (struct member *member = accepted(members); member; member = accepted(member + 1))
		if (peek(member->is_far))
			member_cancel(member, false);
	if (clock_is_manual())
		check_equal(chime_advance(this_round.pool, CHIME_SEC), 0, NULL);
}

static void take_results(struct member *group)
{
	chime_id id;

	while ((id = chime_group_next(this_round.pool, member_id(group), CHIME_FOREVER)) > 0)
		group_note_next(group, id);
	expect(id == -ENOENT, group);
	expect(chime_wait(this_round.pool, member_id(group), CHIME_FOREVER, NULL) > 0, group);
	member_seal(group);
}

static void settle(void)
{
	watchdog_enter("a pool with groups goes idle");
	await_idleness();
	watchdog_enter("groups are closed, and end");
	for (struct member *member = accepted(members); member; member = accepted(member + 1))
		if (member->is_group) {
			poke(member->close_asked, true);
			chime_group_close(this_round.pool, member_id(member));
		}
	cancel_far_tasks();
	for (struct member *member = accepted(members); member; member = accepted(member + 1))
		if (member->is_group && member->spec.flags & CHIME_KEEP &&
		    !peek(member->is_released))
			take_results(member);
	group_audit_results(true);
}

/* ---- The end ------------------------------------------------------------- */

static void shut_down_in_storm(struct chime_stats *stats)
{
	watchdog_enter("a storm of groups shuts the pool down");
	poke(this_round.closing, true);
	storm();
	group_move_shutdown();
	watchdog_enter("a pool with groups terminates");
	cancel_far_tasks();
	check_equal(chime_await_termination(this_round.pool, CHIME_FOREVER), 0, NULL);
	check_equal(chime_get_stats(this_round.pool, stats), 0, NULL);
	runners_join();
}

static void destroy_both(void)
{
	watchdog_enter("a pool with groups is destroyed, and then their home");
	poke(this_round.shut, true);
	poke(this_round.stopping, true);
	check_equal(chime_destroy(this_round.pool), 0, NULL);
	this_round.pool = NULL;
	if (group_home && one_in(2)) {
		check_equal(chime_shutdown(group_home, 0), 0, NULL);
		check_equal(chime_await_termination(group_home, CHIME_FOREVER), 0, NULL);
	}
	check_equal(chime_destroy(group_home), 0, NULL);
	group_home = NULL;
}

int64_t groups_play(void)
{
	const struct chime_config home = { .max_workers = 1 + (int32_t)below(3) };
	bool terminates = !has_workers() || !one_in(5);
	struct chime_stats stats;
	int64_t total;

	if (one_in(3))
		check_equal(chime_create(&home, &group_home), 0, NULL);
	if (has_workers() && one_in(5))
		check_equal(chime_set_keep_alive(this_round.pool, 0, true), 0, NULL);
	watchdog_enter("a storm of groups blows");
	if (!this_round.is_brief || !terminates)
		storm();
	if (!this_round.is_brief && !one_in(4))
		settle();
	if (terminates)
		shut_down_in_storm(&stats);
	destroy_both();
	group_audit_results(false);
	group_audit(terminates ? &stats : NULL);
	total = member_total();
	members_clear();
	return total;
}
