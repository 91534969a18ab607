/* SPDX-License-Identifier: MIT */
/*
 * chime_dump(). It takes no lock that is held in a callback, so it works while every worker is
 * stuck. It is no snapshot. Each section keeps only its largest few rows.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/api.h"
#include "groups/group.h"

#define MOST_THREADS 32
#define MOST_FRAMES 4 /* of one thread, the innermost */
#define MOST_KINDS 30
#define MOST_GROUPS 15
#define KINDS_TALLIED 256
#define LONGEST_NAME 80

struct dump {
	struct chime_pool *pool;
	int fd;
	int err;
	size_t length;
	char text[2048];
};

/* ---- Writing ---- */

static void flush(struct dump *dump)
{
	for (size_t at = 0; at < dump->length && !dump->err;) {
		ssize_t written = write(dump->fd, dump->text + at, dump->length - at);

		if (written >= 0)
			at += (size_t)written;
		else if (errno != EINTR)
			dump->err = -errno;
	}
	dump->length = 0;
}

/* For short pieces only. */
__attribute__((format(printf, 2, 3))) static void say(struct dump *dump, const char *format, ...)
{
	const size_t room = sizeof(dump->text) / 4;
	va_list arguments;

	if (sizeof(dump->text) - dump->length < room)
		flush(dump);
	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it has just been started */
	dump->length += (size_t)time_min(
		vsnprintf(dump->text + dump->length, room, format, arguments), (int64_t)room - 1);
	va_end(arguments);
}

/* A program's text. Control characters are escaped, those that UTF-8 has after 0xc2 too. */
static void say_text(struct dump *dump, const char *text, size_t most)
{
	const unsigned char *bytes = (const unsigned char *)text;
	size_t i;

	for (i = 0; bytes[i] && i < most; i++) {
		bool is_c1 = (bytes[i] == 0xc2 && bytes[i + 1] >= 0x80 && bytes[i + 1] < 0xa0) ||
			     (bytes[i] >= 0x80 && bytes[i] < 0xa0 &&
			      (!i || bytes[i - 1] < 0x80 || bytes[i - 1] == 0xc2));

		if (bytes[i] < ' ' || bytes[i] == 0x7f || is_c1)
			say(dump, "\\x%02x", bytes[i]);
		else
			say(dump, bytes[i] == '"' || bytes[i] == '\\' ? "\\%c" : "%c", bytes[i]);
	}
	if (bytes[i])
		say(dump, "...");
}

static void say_name(struct dump *dump, const char *name)
{
	if (!name)
		return;
	say(dump, " \"");
	say_text(dump, name, LONGEST_NAME);
	say(dump, "\"");
}

/* Its symbol; or for addr2line, its offset in a module that can move, or else its address. */
static void say_function(struct dump *dump, uintptr_t function)
{
	void *address = (void *)function; /* NOLINT(performance-no-int-to-ptr) */
	Dl_info info;

	say(dump, " ");
	if (!dladdr(address, &info) || !info.dli_fbase || !info.dli_fname) {
		say(dump, "%#" PRIxPTR, function);
	} else if (info.dli_sname && info.dli_saddr == address) {
		say_text(dump, info.dli_sname, 4 * LONGEST_NAME);
	} else {
		if (((const ElfW(Ehdr) *)info.dli_fbase)->e_type == ET_DYN)
			function -= (uintptr_t)info.dli_fbase;
		say_text(dump, info.dli_fname, PATH_MAX);
		say(dump, "+%#" PRIxPTR, function);
	}
}

static void say_time(struct dump *dump, const char *before, int64_t time)
{
	if (time == CHIME_FOREVER)
		say(dump, "%s for ever", before);
	else
		say(dump, "%s %" PRId64 ".%03d s", before, time / CHIME_SEC,
		    (int)(time % CHIME_SEC / CHIME_MS));
}

/* ---- Settings and counts ---- */

static void say_limit(struct dump *dump, const char *name, int64_t value)
{
	if (value)
		say(dump, ", %s %" PRId64, name, time_max(value, 0));
}

static void say_pool(struct dump *dump)
{
	static const char *const phases[] = { "", "accepting", "draining", "stopping",
					      "terminated" };
	static const char *const clocks[] = { "monotonic", "boot-time", "wall", "manual" };
	static const char *const policies[] = { "reject", "block", "run here", "drop new",
						"drop oldest" };
	struct chime_config config;
	struct chime_stats stats;

	chime_get_config(dump->pool, &config);
	chime_get_stats(dump->pool, &stats);
	say(dump, "chime " CHIME_VERSION " pool");
	say_name(dump, config.name);
	say(dump, ": %s, %s, %s clock\n", phases[stats.phase],
	    stats.backend == CHIME_BACKEND_URING ? "io_uring" : "futex", clocks[config.clock]);
	say(dump, "workers: %u, peak %u", stats.workers, stats.peak_workers);
	say_limit(dump, "core", config.core_workers);
	say_limit(dump, "max", config.max_workers);
	say(dump, "%s\nsettings: flags %#x, when full %s",
	    config.flags & CHIME_GROW_ON_BLOCK ? ", replaced when blocked" : "", config.flags,
	    policies[config.on_full]);
	say_limit(dump, "queue capacity", config.queue_capacity);
	say_limit(dump, "max tasks", config.max_tasks);
	say_limit(dump, "slack in ns", config.slack);
	say_time(dump, ", keep-alive", time_max(config.keep_alive, 0));
	say(dump,
	    "\nnow: %" PRIu64 " pending (%" PRIu64 " queued), %" PRIu64 " running, %" PRIu64
	    " groups, %" PRIu64 " bytes\n",
	    stats.pending, stats.queued, stats.running, stats.groups, stats.bytes);
	say(dump,
	    "ever: %" PRIu64 " accepted, %" PRIu64 " rejected, %" PRIu64 " completed, %" PRIu64
	    " failed, %" PRIu64 " cancelled, %" PRIu64 " dropped\n",
	    stats.accepted, stats.rejected, stats.completed, stats.failed, stats.cancelled,
	    stats.dropped);
}

/* ---- The largest few ---- */

struct row {
	uint64_t size;
	void *subject;
	chime_id id;
	uint64_t counts[2]; /* a group's members, and those of them that lack a turn */
	struct gate gate;
};

/* @rows are in falling order of size, and the unused ones have none. */
static void keep_if_large(struct row *rows, uint32_t count, struct row row)
{
	uint32_t at = count - 1;

	if (row.size <= rows[at].size)
		return;
	for (; at && rows[at - 1].size < row.size; at--)
		rows[at] = rows[at - 1];
	rows[at] = row;
}

/* ---- Threads ---- */

/* With the groups that it is in, as far as it is still there. */
static void say_task(struct dump *dump, chime_id id, bool with_groups)
{
	struct slot *slot;
	uint64_t state;

	if (find_task(dump->pool, id, &slot, &state)) {
		say(dump, " task %" PRId64, id);
		return;
	}
	for (int depth = 0; slot && depth <= CHIME_GROUP_DEPTH_MAX; depth++) {
		say(dump, "%s %s %" PRId64, depth ? " in" : "",
		    state & TASK_GROUP ? "group" : "task", slot_id(slot, state));
		say_name(dump, slot_name(slot, state));
		slot = with_groups && state & TASK_MEMBER ? group_of(slot) : NULL;
		state = slot ? task_state(slot) : 0;
	}
}

static void say_thread(struct dump *dump, struct runner_record *record)
{
	static const char *const kinds[FRAME_KINDS] = {
		[IN_RUN] = "run", [IN_DONE] = "done", [IN_HOOK] = "hook", [IN_PIECE] = "piece"
	};
	uint32_t depth = atomic_load(&record->depth),
		 shown = (uint32_t)time_min(depth, RECORD_FRAMES);
	const char *waits_in = atomic_load(&record->waits_in);
	chime_id waits_for = atomic_load(&record->waits_for);
	struct frame_copy frame;

	say(dump, "  thread %d", thread_id_of(atomic_load(&record->thread)));
	if (depth > MOST_FRAMES)
		say(dump, ", %u callbacks deep", depth);
	if (waits_in)
		say(dump, ", waiting in %s%s", waits_in, waits_for ? " for" : "");
	if (waits_in && waits_for)
		say_task(dump, waits_for, true);
	say(dump, "\n");
	for (uint32_t i = 0; i < shown; i++) {
		if ((i && i + MOST_FRAMES <= shown) || !record_read_frame(record, i, &frame))
			continue;
		say(dump, "    %s", kinds[frame.serial % FRAME_KINDS]);
		say_function(dump, frame.function);
		say_time(dump, " for", frame.elapsed);
		if (frame.id) {
			say(dump, ":");
			say_task(dump, frame.id, true);
		}
		say(dump, "\n");
	}
}

static void say_threads(struct dump *dump)
{
	struct row rows[MOST_THREADS] = { 0 };
	struct runner_record *record;
	struct frame_copy frame;
	uint32_t busy = 0;

	for (uint32_t i = 0; (record = records_next(&dump->pool->records, &i));) {
		if (!record_read_frame(record, 0, &frame))
			continue;
		keep_if_large(rows, MOST_THREADS,
			      (struct row){ (uint64_t)frame.elapsed, .subject = record });
		busy++;
	}
	say(dump, "\nbusy threads: %u, the longest first\n", busy);
	for (uint32_t i = 0; i < MOST_THREADS && rows[i].size; i++)
		say_thread(dump, rows[i].subject);
}

/* ---- Pending tasks, and groups ---- */

struct task_kind {
	const char *name;
	uintptr_t function;
	uint64_t count, queued, overdue, waiting, suspended;
};

struct census {
	struct chime_pool *pool;
	int64_t now;
	struct task_kind kinds[KINDS_TALLIED]; /* a hash table */
	uint64_t others;
	struct row groups[MOST_GROUPS];
};

static bool is_same_name(const char *a, const char *b)
{
	return a == b || (a && b && !strncmp(a, b, LONGEST_NAME));
}

/*
 * By name, or else by function. Where the table is crowded, the smallest kind makes way and is
 * summed as others, so that many small ones cannot hide a large one.
 */
static struct task_kind *kind_of(struct census *census, const char *name, uintptr_t function)
{
	uint64_t hash = name ? 0 : function;
	struct task_kind *smallest = NULL;

	for (size_t i = 0; name && name[i] && i < LONGEST_NAME; i++)
		hash = hash * 31 + (unsigned char)name[i];
	hash = scramble(hash);
	for (uint32_t step = 0; step < 16; step++) {
		struct task_kind *kind = &census->kinds[(hash + step) % KINDS_TALLIED];

		if (is_same_name(kind->name, name) && (name || kind->function == function))
			return kind;
		if (!smallest || kind->count < smallest->count)
			smallest = kind;
	}
	census->others += smallest->count;
	*smallest = (struct task_kind){ name, .function = function };
	return smallest;
}

static void count_members(struct census *census, struct slot *group, chime_id id)
{
	struct node *lock = group_lock(group, id);
	struct row row = { .subject = group, .id = id };
	slot_ref first, ref;

	if (!lock)
		return;
	/* Once it has ended, that field may be its .next_deferred. */
	first = group_flags(group) & GROUP_ENDED ? 0 : as_group(group)->members;
	for (ref = first; ref; ref = node_at(census->pool, ref)->next) {
		if (row.counts[0] && ref == first)
			break;
		row.counts[0]++;
		if (stage_of(task_state(slot_at(census->pool, ref))) == STAGE_WAITING)
			row.counts[1] += node_at(census->pool, ref)->as_task.waits_in != AT_GATE;
	}
	if (group_has_gate(group) && !(group_flags(group) & GROUP_ENDED))
		row.gate = *gate_of(group);
	group_unlock(lock);
	row.size = (row.counts[1] + row.gate.waiting) * CHIME_TASKS_MAX + row.counts[0];
	keep_if_large(census->groups, MOST_GROUPS, row);
}

static int count_slot(struct slot *slot, void *arg)
{
	struct census *census = arg;
	struct snapshot seen = task_read(slot);
	const char *name = slot_name(slot, seen.state);
	uintptr_t function = (uintptr_t)task_get(slot->run);
	int64_t due = task_due(slot, seen);
	struct task_kind *kind;

	if (seen.state & TASK_GROUP && state_holds(seen.state, slot_id(slot, seen.state)))
		count_members(census, slot, slot_id(slot, seen.state));
	if (seen.state & TASK_GROUP || !state_is_pending(seen.state) ||
	    generation_of(task_state(slot)) != generation_of(seen.state))
		return 0;
	kind = kind_of(census, name, function);
	kind->count++;
	if (stage_of(seen.state) == STAGE_WAITING)
		kind->waiting++;
	else if (seen.state & TASK_QUEUED)
		kind->queued++;
	else if (time_has_come(due, census->now))
		kind->overdue++;
	else
		kind->suspended += !!(seen.state & TASK_SUSPENDED);
	return 0;
}

static void say_count(struct dump *dump, uint64_t count, const char *what)
{
	if (count)
		say(dump, ", %" PRIu64 " %s", count, what);
}

static void say_pending(struct dump *dump, struct census *census)
{
	struct row rows[MOST_KINDS] = { 0 };
	uint64_t left = census->others;

	for (uint32_t i = 0; i < KINDS_TALLIED; i++) {
		keep_if_large(rows, MOST_KINDS,
			      (struct row){ census->kinds[i].count, .subject = &census->kinds[i] });
		left += census->kinds[i].count;
	}
	say(dump, "\npending tasks: %" PRIu64 ", by name or function\n", left);
	for (uint32_t i = 0; i < MOST_KINDS && rows[i].size; i++) {
		const struct task_kind *kind = rows[i].subject;

		say(dump, "  %8" PRIu64, kind->count);
		say_name(dump, kind->name);
		say_function(dump, kind->function);
		say_count(dump, kind->queued, "queued");
		say_count(dump, kind->suspended, "suspended");
		say_count(dump, kind->overdue, "overdue");
		say_count(dump, kind->waiting, "held by a limit");
		say(dump, "\n");
		left -= kind->count;
	}
	if (left)
		say(dump, "  %8" PRIu64 " others\n", left);
}

static void say_gate(struct dump *dump, const struct gate *gate)
{
	say_count(dump, gate->active, "active");
	say_count(dump, gate->waiting, "waiting to start");
	if (!gate->waiting)
		return;
	if (gate->is_shut)
		say(dump, " until this group does");
	else if (!gate->max_active)
		say(dump, " while it is paused");
	else if (gate->active >= gate->max_active)
		say(dump, " under a .max_active of %u", gate->max_active);
	else
		say(dump, " at an .interval of %" PRId64 " ns", gate->interval);
}

static void say_groups(struct dump *dump, const struct row *rows)
{
	say(dump, "\ngroups, the most members waiting first\n");
	for (uint32_t i = 0; i < MOST_GROUPS && rows[i].size; i++) {
		say(dump, " ");
		say_task(dump, rows[i].id, true);
		say(dump, ": %" PRIu64 " members", rows[i].counts[0]);
		say_count(dump, rows[i].counts[1], "waiting for a turn under .max_running");
		say_gate(dump, &rows[i].gate);
		say(dump, "\n");
	}
}

int chime_dump(struct chime_pool *pool, int fd)
{
	struct dump dump = { .pool = pool, .fd = fd, .err = pool_check(pool) };
	struct census *census;

	if (dump.err)
		return dump.err;
	cancellation_hold();
	say_pool(&dump);
	say_threads(&dump);
	flush(&dump);
	/* Too large for the smallest stacks. The threads, which matter most, are out already. */
	census = dump.err ? NULL : calloc(1, sizeof(*census));
	if (census) {
		census->pool = pool;
		census->now = pool_now(pool);
		index_for_each(&pool->store.index, count_slot, census);
		say_pending(&dump, census);
		say_groups(&dump, census->groups);
		flush(&dump);
	}
	cancellation_release();
	if (!census && !dump.err)
		dump.err = -ENOMEM;
	free(census);
	return dump.err;
}
