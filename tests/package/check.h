/* SPDX-License-Identifier: MIT */
/* An assertion for programs that use nothing but the installed library. */
#ifndef CHIME_TESTS_PACKAGE_CHECK_H
#define CHIME_TESTS_PACKAGE_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static void check_failed(const char *file, int line, const char *text)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, text);
	exit(1);
}

#endif /* CHIME_TESTS_PACKAGE_CHECK_H */
