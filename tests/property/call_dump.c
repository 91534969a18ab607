/* SPDX-License-Identifier: MIT */
/* Names, and chime_dump(). Of its text, only what a person would look for is checked. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "calls.h"

static const struct {
	const char *given, *shown;
} names[] = {
	{ "fetch", "\"fetch\"" },
	{ "%s%n", "\"%s%n\"" },
	{ "a\n\033[2J\"", "\"a\\x0a\\x1b[2J\\\"\"" },
	{ "", "\"\"" },
};

const char *pick_name(void)
{
	unsigned int choice = script_below(3 * COUNT_OF(names));

	return choice < 2 * COUNT_OF(names) ? NULL : names[choice % COUNT_OF(names)].given;
}

static const char *read_dump(void)
{
	static char text[1 << 16];
	int fd = memfd_create("dump", MFD_CLOEXEC);
	ssize_t length;

	require_equal(chime_dump(pool, fd), 0);
	length = pread(fd, text, sizeof(text) - 1, 0);
	require(length > 0 && !close(fd), "the dump cannot be read");
	text[length] = '\0';
	for (const char *at = text; *at; at++)
		require((unsigned char)*at >= ' ' || *at == '\n', "it has a control character");
	return text;
}

/* With @name, or else all. */
static int count_pending(const char *name)
{
	int count = 0;

	for_each_task(task)
		count += task->stage == PENDING && (!name || task->spec.name == name);
	return count;
}

void call_dump(void)
{
	const char *text;
	char want[64];

	trace("dump");
	require_equal(chime_dump(pool, -1), -EBADF);
	text = read_dump();
	(void)snprintf(want, sizeof(want), "pending tasks: %d,", count_pending(NULL));
	require(strstr(text, want), "it lacks '%s':\n%s", want, text);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		int count = count_pending(names[i].given);

		(void)snprintf(want, sizeof(want), " %d %s", count, names[i].shown);
		require(!count || strstr(text, want), "it lacks '%s':\n%s", want, text);
	}
}
