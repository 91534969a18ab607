/* SPDX-License-Identifier: MIT */
/* USDT probes: one no-op instruction each, until a tracer attaches. */
#ifndef CHIME_SYS_PROBE_H
#define CHIME_SYS_PROBE_H

#ifdef CHIME_USDT
#include <sys/sdt.h>
#endif

#pragma GCC visibility push(hidden)

#ifdef CHIME_USDT
#define PROBE1(name, a) DTRACE_PROBE1(chime, name, a)
#define PROBE2(name, a, b) DTRACE_PROBE2(chime, name, a, b)
#define PROBE3(name, a, b, c) DTRACE_PROBE3(chime, name, a, b, c)
#define PROBE4(name, a, b, c, d) DTRACE_PROBE4(chime, name, a, b, c, d)
#else
#define PROBE1(name, a) ((void)(a))
#define PROBE2(name, a, b) ((void)(a), (void)(b))
#define PROBE3(name, a, b, c) ((void)(a), (void)(b), (void)(c))
#define PROBE4(name, a, b, c, d) ((void)(a), (void)(b), (void)(c), (void)(d))
#endif

#pragma GCC visibility pop

#endif /* CHIME_SYS_PROBE_H */
