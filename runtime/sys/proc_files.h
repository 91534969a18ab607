/* SPDX-License-Identifier: MIT */
/* Reading the small files of /proc and /sys. */
#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* By syscall(), which takes no lock and is no cancellation point. A failure leaves @text empty. */
static inline void read_start_of(const char *path, char *text, size_t size)
{
	long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), length = 0;

	if (fd >= 0) {
		length = syscall(SYS_read, fd, text, size - 1);
		syscall(SYS_close, fd);
	}
	text[length > 0 ? length : 0] = '\0';
}
