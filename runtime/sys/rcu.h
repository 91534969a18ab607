/* SPDX-License-Identifier: MIT */
#include "sys/thread.h"
