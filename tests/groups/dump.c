/* SPDX-License-Identifier: MIT */
/* chime_dump(): that it names what is stuck, stays short, and is safe with any name. */
#include "groups.h"
#include "support/process.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

SUITE(dump);

#define MOST_LINES 400

static char text[1 << 18];

static void read_dump(int fd)
{
	const ssize_t length = pread(fd, text, sizeof(text), 0);
	int lines = 0;

	close(fd);
	ASSERT_THAT(length, >, 0);
	ASSERT_THAT(length, <, sizeof(text));
	text[length] = '\0';
	ASSERT_EQ(text[length - 1], '\n');
	for (ssize_t i = 0; i < length; i++) {
		lines += text[i] == '\n';
		ASSERT_EQ(text[i] == '\n' || ((unsigned char)text[i] >= ' ' && text[i] != 0x7f),
			  true);
	}
	ASSERT_THAT(lines, <=, MOST_LINES);
}

static void take_dump(struct chime_pool *pool)
{
	const int fd = memfd_create("dump", MFD_CLOEXEC);

	ASSERT_EQ(chime_dump(pool, fd), 0);
	read_dump(fd);
}

/* Returns what follows it. */
__attribute__((format(printf, 1, 2))) static const char *assert_shown(const char *format, ...)
{
	char wanted[256];
	const char *found;
	va_list arguments;

	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it has just been started */
	vsnprintf(wanted, sizeof(wanted), format, arguments);
	va_end(arguments);
	found = strstr(text, wanted);
	if (!found)
		cr_assert_fail("there is no '%s' in:\n%s", wanted, text);
	return found ? found + strlen(wanted) : "";
}

Test(dump, it_says_what_each_thread_is_in_and_what_is_held_up)
{
	struct chime_pool *pool = POOL(.name = "billing", .core_workers = 3);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, ending = { .done_gate = &gate };
	const chime_id outer = GROUP(pool, .name = "tenant");
	const chime_id serial = GROUP(pool, .name = "log", .max_running = 1, .group = outer);
	const chime_id held =
		HOLD_RUN(pool, &holder, .name = "flush", .group = serial, .flags = CHIME_KEEP);
	const chime_id ended = SCHEDULE(pool, RECORDED(&ending), .name = "free");
	struct call wait = CALL(CALL_WAIT, .pool = pool, .id = held, .time = CHIME_FOREVER);
	struct record waiter = { CALLS_IN_RUN(&wait) };

	SCHEDULE(pool, RECORDED(&waiter), .name = "request");
	EVENTUALLY(gate.arrived == 2 && wait.begun);
	for (int i = 0; i < 5; i++)
		SCHEDULE(pool, do_nothing, .name = "append", .group = serial);
	for (int i = 0; i < 7; i++)
		SCHEDULE(pool, do_nothing, .name = "timeout", .delay = i < 2 ? 1 : HOUR);
	await_quiet();
	take_dump(pool);
	assert_shown("pool \"billing\": accepting");
	assert_shown("workers: 3, peak 3, core 3, max 3");
	assert_shown("12 pending (5 queued), 3 running, 2 groups");
	assert_shown("thread %d\n    run ", status_of(pool, held).thread);
	assert_shown("thread %d\n    done ", status_of(pool, ended).thread);
	assert_shown(": task %lld \"flush\" in group %lld \"log\" in group %lld \"tenant\"\n",
		     (long long)held, (long long)serial, (long long)outer);
	assert_shown(": task %lld \"free\"\n", (long long)ended);
	assert_shown("waiting in chime_wait for task %lld \"flush\"", (long long)held);
	assert_shown(" 7 \"timeout\"");
	assert_shown(", 2 overdue\n");
	assert_shown(" 5 \"append\"");
	assert_shown(": 6 members, 5 waiting");
	gate_open(&gate);
	finish_groups(pool);
}

Test(dump, a_group_whose_done_waits_for_a_turn_has_no_members)
{
	struct chime_pool *pool = WORKERS(1);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate }, inner = { 0 }, cancelled = { 0 };
	const chime_id serial = GROUP(pool, .name = "log", .max_running = 1);

	HOLD_RUN(pool, &holder, .group = serial);
	close_group(pool, GROUP(pool, WATCHED(&inner), .name = "over", .group = serial,
				.flags = CHIME_KEEP));
	ASSERT_EQ(chime_cancel(pool, SCHEDULE(pool, RECORDED(&cancelled), .group = serial)),
		  -EBUSY);
	take_dump(pool);
	assert_shown("\"log\": 3 members");
	ASSERT_EQ(strstr(text, "\"over\"") == NULL, true);
	ASSERT_EQ(inner.ends, 0);
	gate_open(&gate);
	AWAIT_OUTCOME(&inner, CHIME_COMPLETED, 0);
	finish_groups(pool);
}

Test(dump, names_are_text_and_nothing_else)
{
	static const char name[] = "%s%n\n\x1b[2J\x7f\"\\\xc2\x9b caf\xc3\xa9 \xe2\x82\xac";
	static const char shown[] =
		"\"%s%n\\x0a\\x1b[2J\\x7f\\\"\\\\\\xc2\\x9b caf\xc3\xa9 \xe2\x82\xac\"";
	static char endless[1 << 20];
	struct chime_pool *pool = POOL(.name = "%n\r", .max_workers = 1);
	struct gate gate = { 0 };
	struct record holder = { .run_gate = &gate };
	const chime_id group = GROUP(pool, .name = name);
	const chime_id id = HOLD_RUN(pool, &holder, .name = name, .group = group);

	memset(endless, '\n', sizeof(endless) - 1);
	SCHEDULE(pool, do_nothing, .name = name);
	SCHEDULE(pool, do_nothing, .name = endless);
	SCHEDULE(pool, do_nothing, .name = "");
	take_dump(pool);
	assert_shown("pool \"%%n\\x0d\"");
	assert_shown("task %lld %s in group %lld %s\n", (long long)id, shown, (long long)group,
		     shown);
	assert_shown(" 1 %s ", shown);
	assert_shown("\\x0a...\"");
	assert_shown(" 1 \"\" ");
	gate_open(&gate);
	finish_groups(pool);
}

static int known_to_no_loader(void *arg)
{
	return arg != NULL;
}

Test(dump, a_function_is_shown_by_its_symbol_or_as_addr2line_takes_it)
{
	struct chime_pool *pool = bare_pool();
	char command[128], answer[128] = "";
	const char *offset;
	FILE *tool;

	SCHEDULE(pool, (chime_fn)(void (*)(void))chime_self_group, .name = "exported");
	SCHEDULE(pool, known_to_no_loader, .name = "static");
	take_dump(pool);
	finish_groups(pool);
	assert_shown("\"exported\" chime_self_group");
	offset = strstr(assert_shown("\"static\" "), "+0x");
	ASSERT_EQ(!offset, false);
	snprintf(command, sizeof(command), "addr2line -f -e /proc/%d/exe %#lx", getpid(),
		 strtoul(offset ? offset : "", NULL, 16));
	tool = popen(command, "re"); /* NOLINT(cert-env33-c): only numbers go into it */
	ASSERT_EQ(tool && fgets(answer, sizeof(answer), tool), true);
	pclose(tool);
	cr_assert_str_eq(answer, "known_to_no_loader\n");
}

Test(dump, it_is_short_with_a_million_tasks_and_misses_no_large_kind)
{
	static char names[2000][8];
	struct chime_pool *pool = bare_pool();

	for (int i = 0; i < COUNT_OF(names); i++) {
		snprintf(names[i], sizeof(names[i]), "n%d", i);
		SCHEDULE(pool, do_nothing, .name = names[i], .delay = HOUR,
			 .group = GROUP(pool, .name = names[i]));
	}
	for (int i = COUNT_OF(names); i < 1000000; i++)
		accepted(chime_after(pool, HOUR, do_nothing, NULL));
	for (int i = 0; i < 5000; i++)
		SCHEDULE(pool, do_nothing, .name = "the leak", .delay = HOUR);
	take_dump(pool);
	assert_shown("pending tasks: 1005000");
	assert_shown(" 998000 ");
	assert_shown(" 5000 \"the leak\"");
	finish_groups(pool);
}

struct descent {
	struct chime_pool *pool; /* [fixed] */
	struct gate gate;
};

static _Thread_local int depth;

static int descend_and_stay(void *arg)
{
	struct descent *descent = arg;

	if (++depth == 40)
		return gate_task(&descent->gate);
	return chime_wait(descent->pool,
			  TRY_SCHEDULE(descent->pool, descend_and_stay, arg, .flags = CHIME_KEEP),
			  CHIME_FOREVER, NULL);
}

Test(dump, and_with_many_threads_that_are_deep_in_waits)
{
	struct descent descent = { .pool = POOL(.max_workers = CHIME_ZERO) };
	static struct call runs[120];

	for (int i = 0; i < COUNT_OF(runs); i++) {
		SCHEDULE(descent.pool, descend_and_stay, .arg = &descent);
		runs[i] = CALL(CALL_RUN, .pool = descent.pool, .number = 1);
		start_call(&runs[i]);
		EVENTUALLY(descent.gate.arrived == i + 1);
	}
	take_dump(descent.pool);
	assert_shown("busy threads: %d", COUNT_OF(runs));
	assert_shown("40 callbacks deep");
	gate_open(&descent.gate);
	for (int i = 0; i < COUNT_OF(runs); i++)
		finish_call(&runs[i]);
	finish_groups(descent.pool);
}

Test(dump, it_returns_the_error_of_the_write)
{
	struct chime_pool *pool = bare_pool();
	const int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
	const int read_only = open("/dev/null", O_RDONLY | O_CLOEXEC);

	ASSERT_EQ(chime_dump(NULL, full), -EINVAL);
	ASSERT_EQ(chime_dump(pool, -1), -EBADF);
	ASSERT_EQ(chime_dump(pool, read_only), -EBADF);
	ASSERT_EQ(chime_dump(pool, full), -ENOSPC);
	ASSERT_EQ(chime_shutdown(pool, 0), 0);
	take_dump(pool);
	assert_shown(": terminated");
	close(full);
	close(read_only);
	finish_groups(pool);
}

static void dump_on_stall(void *context, chime_id id)
{
	struct call *call = context;

	(void)id;
	call->result = chime_dump(call->pool, call->number);
	call->returned = true;
}

Test(dump, it_works_from_on_stall_on_the_smallest_stack, .init = skip_if_sanitized)
{
	struct call call = { .number = memfd_create("dump", MFD_CLOEXEC) };
	struct gate gate = { 0 };

	call.pool = POOL(.max_workers = 1, .on_stall = dump_on_stall, .context = &call,
			 .stall_after = 1, .stack_size = PTHREAD_STACK_MIN);
	SCHEDULE(call.pool, gate_task, &gate, .name = "stuck");
	ASSERT_EQ(result_of(&call), 0);
	open_and_finish(&gate, call.pool);
	read_dump(call.number);
	assert_shown("\"stuck\"");
}

static int churn(void *pool)
{
	const chime_id outer = TRY_GROUP(pool, .name = "outer", .flags = CHIME_KEEP);
	const chime_id inner = TRY_GROUP(pool, .name = "inner", .group = outer, .max_running = 1);

	for (int i = 0; i < 5; i++)
		TRY_SCHEDULE(pool, do_nothing, .name = "member", .group = inner);
	chime_group_close(pool, inner);
	chime_group_close(pool, outer);
	chime_wait(pool, outer, CHIME_FOREVER, NULL);
	return chime_release(pool, outer);
}

Test(dump, and_while_tasks_and_groups_come_and_go)
{
	struct chime_pool *pool = WORKERS(2);

	for (int i = 0; i < 2; i++)
		SCHEDULE(pool, churn, pool, .period = 1, .name = "churn");
	for (int dumps = 0; dumps < 100 || stats_of(pool).runs < 10000; dumps++)
		take_dump(pool);
	finish_groups(pool);
}
