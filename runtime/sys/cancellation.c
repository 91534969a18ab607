/* SPDX-License-Identifier: MIT */
#include "sys/cancellation.h"

THREAD_LOCAL struct cancellation cancellation;
