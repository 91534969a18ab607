/* SPDX-License-Identifier: MIT */
/* What the core calls in this layer. */
#ifndef CHIME_GROUPS_OPS_H
#define CHIME_GROUPS_OPS_H

#include "core/group_ops.h"

#pragma GCC visibility push(hidden)

extern const struct group_ops group_ops;

#pragma GCC visibility pop

#endif /* CHIME_GROUPS_OPS_H */
