/* SPDX-License-Identifier: MIT */
/* What the pools are doing. chime_dump() writes to a descriptor, so it gets a file in memory. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "server.h"

static bool dump_pools(const struct server *server, int fd)
{
	if (chime_dump(server->work, fd))
		return false;
	for (const struct loop *loop = server->loops; loop; loop = loop->next)
		if (write(fd, "\n", 1) != 1 || chime_dump(loop->timers, fd))
			return false;
	return true;
}

static char *read_back(int fd)
{
	off_t size = lseek(fd, 0, SEEK_CUR);
	char *text = size < 0 ? NULL : calloc(size + 1, 1);

	if (text && pread(fd, text, size, 0) == size)
		return text;
	free(text);
	return NULL;
}

char *dump_text(const struct server *server)
{
	int fd = memfd_create("dump", MFD_CLOEXEC);
	char *text;

	if (fd < 0)
		return NULL;
	text = dump_pools(server, fd) ? read_back(fd) : NULL;
	close(fd);
	return text;
}
