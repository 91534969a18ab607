/* SPDX-License-Identifier: MIT */
/* Any text in $CHIME_BACKEND. */
#include <chime.h>
#include <errno.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

#define ONLY(word) "^[ \t\r\n]*" word "[ \t\r\n]*$"

static bool matches(const char *text, const char *pattern)
{
	regex_t regex;
	bool found;

	require_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB), 0);
	found = regexec(&regex, text, 0, NULL, 0) == 0;
	regfree(&regex);
	return found;
}

static void check_pool(struct chime_pool *pool, const char *text)
{
	struct chime_stats stats;

	require(matches(text, ONLY("(auto|(io_)?uring|futex)?")), "'%s' was accepted", text);
	require_equal(chime_get_stats(pool, &stats), 0);
	if (matches(text, ONLY("(io_)?uring")))
		require_equal(stats.backend, CHIME_BACKEND_URING);
	if (matches(text, ONLY("futex")))
		require_equal(stats.backend, CHIME_BACKEND_FUTEX);
	require_equal(chime_destroy(pool), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Not setenv(), which keeps every value that it has been given. */
	static char setting[64] = "CHIME_BACKEND=";
	char *text = strchr(setting, '=') + 1;
	size_t room = sizeof(setting) - (text - setting) - 1;
	struct chime_pool *pool;
	int err;

	script_open(data, size);
	script_read(text, room);
	require_equal(putenv(setting), 0);
	err = chime_create(NULL, &pool);
	if (!err)
		check_pool(pool, text);
	else if (matches(text, ONLY("(io_)?uring")))
		require_equal(err, -EOPNOTSUPP);
	else
		require(err == -EINVAL && !matches(text, ONLY("(auto|futex)?")), "'%s' got %d",
			text, err);
	return 0;
}
