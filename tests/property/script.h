/* SPDX-License-Identifier: MIT */
/* The bytes that decide every choice of a test, from a seed or from the fuzzer. */
#ifndef SCRIPT_H
#define SCRIPT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SCRIPT_PICK(array) ((array)[script_below(COUNT_OF(array))])

void script_open(const uint8_t *data, size_t size);
bool script_over(void);

/* Each takes one byte. A zero byte gives zero or false, and so does the end of the script. */
unsigned int script_below(size_t limit);
bool script_one_in(unsigned int odds);

/* Takes @size bytes as they are, and makes up any that are missing with zeros. */
void script_read(void *to, size_t size);

#endif
