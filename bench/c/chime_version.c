/* SPDX-License-Identifier: MIT */
/* Prints the library's version, and the back end that a pool gets here. */
#include <chime.h>
#include <stdio.h>

int main(void)
{
	struct chime_pool *pool;
	struct chime_stats stats;

	if (chime_create(NULL, &pool) || chime_get_stats(pool, &stats))
		return 1;
	printf("%s on %s\n", chime_version(),
	       stats.backend == CHIME_BACKEND_URING ? "io_uring" : "futex");
	return chime_destroy(pool);
}
