/* SPDX-License-Identifier: MIT */
/* Stands in for libFuzzer: gives a harness each file in a folder, once. */
#include <ftw.h>
#include <stdio.h>

#include "fuzz.h"

static int replayed;

static int replay(const char *path, const struct stat *info, int type)
{
	static uint8_t data[1 << 16];
	FILE *file;
	size_t size;

	if (type != FTW_F)
		return 0;
	file = fopen(path, "rb");
	require(file, "cannot open %s", path);
	size = fread(data, 1, sizeof(data), file);
	require(fclose(file) == 0 && size == (size_t)info->st_size, "cannot read all of %s", path);
	(void)fprintf(stderr, "%s\n", path);
	replayed++;
	return LLVMFuzzerTestOneInput(data, size);
}

int main(int argc, char **argv)
{
	require(argc == 2, "usage: %s FOLDER", argv[0]);
	require(ftw(argv[1], replay, 4) == 0 && replayed > 0, "no inputs in %s", argv[1]);
	return 0;
}
